"""How far a frame lies from each kind of constraint, a block at a time."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from scalesplit.data.constraints.kinds import Bounds, Divergence, Wall
from scalesplit.grid.grid import Grid, Shape
from scalesplit.grid.nodes import wall_weights
from scalesplit.grid.regions import Region, blocks
from scalesplit.grid.resampling import multiply_axes
from scalesplit.grid.schemes import AxisRule, Matrix, Operators, operators

# A box of some channels of one frame.
Read = Callable[[Region], np.ndarray]

BLOCK_CELLS = 2**19
# The divergence of a large frame is taken from so many blocks, which include two opposite corners.
DIVERGENCE_CELLS, DIVERGENCE_BLOCKS = 64**3, 8


def chosen(read: Read, channels: int | slice) -> Read:
    span = slice(channels, channels + 1) if isinstance(channels, int) else channels
    return lambda region: read(region)[span]


class DivergenceSize(NamedTuple):
    """Root sums of squares; NaN if the rules do not suit the grid, or if all terms vanish."""

    divergence: float = math.nan
    terms: float = math.nan

    @property
    def relative(self) -> float:
        """0 for exact data, and 1 if the three terms are unrelated."""
        return self.divergence / self.terms


def divergence_size(
    read: Read,
    grid: Grid,
    rules: Sequence[AxisRule],
    cells: int = DIVERGENCE_CELLS,
    most_blocks: int = DIVERGENCE_BLOCKS,
) -> DivergenceSize:
    axes = [found for axis, rule in enumerate(rules) if (found := operators(grid, axis, rule))]
    if len(axes) < 3:
        return DivergenceSize()
    x, y, z = (len(each.slope) for each in axes)
    regions = blocks((x, y, z), cells)
    left = size = largest = 0.0
    for index in np.unique(np.linspace(0, len(regions) - 1, most_blocks).round().astype(int)):
        terms, peaks = zip(
            *(_term(read, axes, regions[index], own) for own in range(3)), strict=True
        )
        left += np.square(sum(terms)).sum()
        size += sum(np.vdot(term, term) for term in terms)
        largest += terms[0].size * max(peaks) ** 2
    # In a parallel flow the terms are only rounding.
    if size <= 1e-12 * largest:
        return DivergenceSize()
    return DivergenceSize(math.sqrt(left), math.sqrt(size))


def _term(
    read: Read, axes: Sequence[Operators], rows: Region, own: int
) -> tuple[np.ndarray, float]:
    """One component's term in a block of rows, and the size that its rounding scales with."""
    matrices = [each[axis != own][rows[axis]] for axis, each in enumerate(axes)]
    term, peak = 0.0, 0.0
    for x, y, z in itertools.product(*map(_support, matrices)):
        values = read((x, y, z))[own : own + 1].astype(np.float64)
        parts = [matrix[:, span] for matrix, span in zip(matrices, (x, y, z), strict=True)]
        term, peak = term + multiply_axes(values, parts), max(peak, np.abs(values).max())
    return np.asarray(term), peak * np.abs(matrices[own]).max()


def _support(matrix: Matrix) -> list[slice]:
    """The stretches of points that the rows take in."""
    edges = np.flatnonzero(np.diff(matrix.any(0), prepend=False, append=False)).tolist()
    return list(map(slice, edges[::2], edges[1::2]))


def planes(
    read: Read, shape: Shape, axis: int, weights: Matrix
) -> Iterator[Float[np.ndarray, "channel row cell"]]:
    """Weighted sums along an axis, for one part of the plane across it after another."""
    spans = _support(weights)
    x, y, z = (1 if other == axis else size for other, size in enumerate(shape))
    for part in blocks((x, y, z), BLOCK_CELLS // sum(span.stop - span.start for span in spans)):
        total = 0.0
        for span in spans:
            first, second, third = (span if other == axis else part[other] for other in range(3))
            values = np.moveaxis(read((first, second, third)), axis + 1, 1).astype(np.float64)
            total = total + weights[:, span] @ values.reshape(*values.shape[:2], -1)
        yield np.asarray(total)


def departure(
    constraint: Divergence | Wall | Bounds,
    grid: Grid,
    read: Read,
    start: Read,
    solid: Callable[[Region], np.ndarray] | None = None,
) -> float:
    """What a constraint's `level` measures. `read`, and `start` earlier on, give its channels.

    For a wall it is the root mean square error, and for bounds the farthest that a fluid cell lies
    outside them, both over the channel's spread.
    """
    if isinstance(constraint, Divergence):
        return divergence_size(read, grid, constraint.rules).relative
    if isinstance(constraint, Wall):
        weights = wall_weights(grid, constraint.axis, constraint.end, constraint.reach)
        assert weights is not None
        along, value = (grid.shape, constraint.axis, weights[None]), constraint.value
        targets = planes(start, *along) if value is None else itertools.repeat(np.array(value))
        parts = zip(planes(read, *along), targets, strict=False)
        square = sum(np.square(part - target).sum() for part, target in parts)
        return math.sqrt(square * len(weights) / math.prod(grid.shape)) / constraint.scale
    lowest, highest = extremes(read, grid.shape, solid)
    return excess(constraint, lowest[0], highest[0])


def excess(bounds: Bounds, lowest: float, highest: float) -> float:
    below = 0 if bounds.low is None else bounds.low - lowest
    above = 0 if bounds.high is None else highest - bounds.high
    return float(np.max([below, above, 0])) / bounds.scale


def fluid_values(
    read: Read, shape: Shape, solid: Callable[[Region], np.ndarray] | None
) -> Iterator[Float[np.ndarray, "channel cell"]]:
    for region in blocks(shape, BLOCK_CELLS):
        values = read(region)
        values = values.reshape(len(values), -1) if solid is None else values[:, ~solid(region)]
        if values.size:
            yield values


def extremes(
    read: Read, shape: Shape, solid: Callable[[Region], np.ndarray] | None
) -> Float[np.ndarray, "lowest_and_highest channel"]:
    found = np.array([(part.min(1), part.max(1)) for part in fluid_values(read, shape, solid)])
    return np.stack([found[:, 0].min(0), found[:, 1].max(0)]).astype(np.float64)
