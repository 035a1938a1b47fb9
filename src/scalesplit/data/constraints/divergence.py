"""Finding the scheme in which a vector field has no divergence."""

import functools
import itertools
import math

import numpy as np

from scalesplit.data.constraints.kinds import Divergence
from scalesplit.data.constraints.measures import Read, chosen, divergence_size
from scalesplit.data.constraints.samples import Samples
from scalesplit.grid.grid import Grid
from scalesplit.grid.regions import Region, extent
from scalesplit.grid.schemes import SCHEMES, AxisRule

# A projection takes from the data what divergence they have, and no model can put it back. So it
# must be rounding, or under this share of the terms of a step's change, which is well below a
# model's error. Sampling a finer grid, or interpolating, leaves much more.
ROUNDING, HARMLESS = 1e-5, 0.02
# Tau methods leave some in the highest polynomial, whose removal moves the field far less.
HARMLESS_WITH_TAU = 0.2
# More than this share of the field's own terms is physics or numerics, however long the step.
MOST = 0.05
# Schemes are compared on two opposite corners of this many cells.
TRIAL_CELLS = 24**3
REMEMBERED_CELLS = 2**18
WIDEST_MARGIN = 3

Rules = tuple[AxisRule, AxisRule, AxisRule]


def find_divergence(samples: Samples, field: str, channels: slice) -> Divergence | None:
    """In the scheme that fits best; None if no scheme suits the grid or the field is at rest."""
    liveliest = samples.ends[int(samples.summaries[1, :, channels].sum(1).argmax())]
    rules = _best_rules(_remembered(chosen(liveliest.read, channels)), liveliest.grid)
    if rules is None:
        return None
    levels, shares = [], []
    for start, end in zip(samples.starts, samples.ends, strict=True):
        size = divergence_size(chosen(end.read, channels), end.grid, rules)
        levels.append(size.relative)
        if size.relative > ROUNDING:
            change = _difference(chosen(end.read, channels), chosen(start.read, channels))
            shares.append(size.divergence / divergence_size(change, end.grid, rules).terms)
    if np.isnan(level := float(np.fmax.reduce(levels))):
        return None
    grid = liveliest.grid
    tau = any(rules[axis].scheme == "spectral" and grid.is_stretched(axis) for axis in range(3))
    obeyed = level <= MOST and np.less(shares, HARMLESS_WITH_TAU if tau else HARMLESS).all()
    # A projection would move the solid cells too.
    held = bool(obeyed) and not samples.has_solids
    return Divergence(field=field, rules=rules, level=level, held=held)


def _best_rules(read: Read, grid: Grid) -> Rules | None:
    def level(rules: Rules) -> float:
        found = divergence_size(read, grid, rules, TRIAL_CELLS, 2).relative
        if math.isnan(found) and math.prod(grid.shape) <= 128**3:
            # The corners may be at rest.
            found = divergence_size(read, grid, rules).relative
        # Below this, rounding decides, and the first scheme is the likeliest.
        return math.inf if math.isnan(found) else max(found, 1e-6)

    def inner(axis: int, scheme: AxisRule) -> AxisRule:
        # A spectral scheme has no special rows at the ends.
        whole = grid.periodic[axis] or scheme.scheme == "spectral"
        margin = 0 if whole else min(WIDEST_MARGIN, (grid.shape[axis] - 2) // 2)
        return scheme._replace(margins=(margin, margin))

    # Axes of one kind share a scheme at first; then each may take another.
    kinds = [(grid.periodic[axis], grid.is_stretched(axis)) for axis in range(3)]
    trials = []
    for even, special in itertools.product(map(AxisRule, SCHEMES), repeat=2):
        x, y, z = (
            inner(a, even if kinds[a] == min(kinds, key=_rank) else special) for a in range(3)
        )
        trials.append((x, y, z))
    rules = min(dict.fromkeys(trials), key=(level := functools.cache(level)))
    for axis in range(3):
        others = (_with(rules, axis, inner(axis, AxisRule(scheme))) for scheme in SCHEMES)
        # Exact schemes stand out by orders of magnitude; a slight gain is chance.
        if level(better := min(others, key=level)) < level(rules) / 2:
            rules = better
    if math.isinf(inside := level(rules)):
        return None
    for axis, end in itertools.product(range(3), range(2)):
        while (margins := list(rules[axis].margins))[end]:
            margins[end] -= 1
            wider = _with(rules, axis, rules[axis]._replace(margins=(margins[0], margins[1])))
            if level(wider) > 3 * inside + 1e-5:
                break
            rules = wider
    return rules


def _difference(later: Read, earlier: Read) -> Read:
    return lambda region: later(region) - earlier(region)


def _rank(kind: tuple[bool, bool]) -> tuple[bool, bool]:
    """Periodic axes first, then even ones."""
    return not kind[0], kind[1]


def _with(rules: Rules, axis: int, rule: AxisRule) -> Rules:
    x, y, z = (rule if other == axis else rules[other] for other in range(3))
    return x, y, z


def _remembered(read: Read) -> Read:
    """The trials read the same few boxes again and again."""

    @functools.lru_cache(maxsize=64)
    def box(*bounds: tuple[int, int]) -> np.ndarray:
        x, y, z = (slice(*span) for span in bounds)
        return read((x, y, z)).copy()

    def remembered(region: Region) -> np.ndarray:
        if math.prod(extent(region)) > REMEMBERED_CELLS:
            return read(region)
        return box(*((span.start, span.stop) for span in region))

    return remembered
