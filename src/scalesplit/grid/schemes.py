"""The ways in which solvers take a divergence, as two matrices for each axis.

The divergence is the sum over the axes of the slope of that component along its own axis, averaged
along the other two. Only staggered schemes average; the others have the identity there.
"""

import functools
from typing import Literal, NamedTuple, get_args

import numpy as np
from jaxtyping import Float

from scalesplit.grid.grid import Grid
from scalesplit.grid.nodes import barycentric_weights, cell_widths, polynomial_nodes

Matrix = Float[np.ndarray, "_row _point"]
# "staggered" is for face values that were averaged to the centres, which lie midway between the
# faces; in "midfaces" the faces lie midway between the centres. In "forward" and "backward" the
# values were left on the lower or the upper faces.
Scheme = Literal[
    "spectral", "staggered", "midfaces", "central", "central4", "central6", "forward", "backward"
]
SCHEMES: tuple[Scheme, ...] = get_args(Scheme)
# The weights of the points so many cells ahead.
_STENCILS: dict[str, dict[int, float]] = {
    "central": {1: 1 / 2, -1: -1 / 2},
    "central4": {1: 2 / 3, -1: -2 / 3, 2: -1 / 12, -2: 1 / 12},
    "central6": {1: 3 / 4, -1: -3 / 4, 2: -3 / 20, -2: 3 / 20, 3: 1 / 60, -3: -1 / 60},
    "forward": {1: 1, 0: -1},
    "backward": {0: 1, -1: -1},
}
# Each axis has dense matrices, and their eigenvectors take a time that grows with its cube.
LONGEST_AXIS = 4096
SHORTEST_AXIS = 4


class AxisRule(NamedTuple):
    scheme: Scheme
    # So many rows at the first and the last end of an open axis are left free.
    margins: tuple[int, int] = (0, 0)


class Operators(NamedTuple):
    slope: Matrix
    average: Matrix


def operators(grid: Grid, axis: int, rule: AxisRule) -> Operators | None:
    """None if the scheme does not suit the axis. Rows at the ends assume a closed wall."""
    every = _operators(grid, axis, rule.scheme)
    if every is None or sum(rule.margins) >= len(every.slope):
        return None
    rows = slice(rule.margins[0], len(every.slope) - rule.margins[1])
    return Operators(every.slope[rows], every.average[rows])


@functools.lru_cache(maxsize=6)
def _operators(grid: Grid, axis: int, scheme: Scheme) -> Operators | None:
    count, periodic, stretched = grid.shape[axis], grid.periodic[axis], grid.is_stretched(axis)
    if (periodic and stretched) or not SHORTEST_AXIS <= count <= LONGEST_AXIS:
        return None
    if scheme == "midfaces":
        return _staggered(grid.cell_sizes(axis), periodic) if stretched else None
    if scheme == "staggered":
        return _staggered(cell_widths(grid, axis), periodic)
    same = np.eye(count)
    if scheme == "spectral":
        slope = _spectral(grid, axis)
    elif scheme == "central" and not periodic:
        slope = np.asarray(np.gradient(same, np.asarray(grid.coordinates[axis]), axis=0))
    elif scheme.startswith("central") and stretched:
        slope = None
    else:
        slope = np.zeros((count, count))
        for ahead, weight in _STENCILS[scheme].items():
            slope += weight * (np.roll(same, ahead, 1) if periodic else np.eye(count, k=ahead))
        slope /= cell_widths(grid, axis)[:, None]
    return None if slope is None else Operators(slope, same)


def _staggered(widths: np.ndarray, periodic: bool) -> Operators:
    """A row for each face: the divergence of its two cells together, from their centres' values."""
    count = len(widths)
    after = np.eye(count + (not periodic), count)
    before = np.roll(after, 1, 0)
    lengths = ((after + before) @ widths)[:, None]
    return Operators(2 * (after - before) / lengths, (after + before) * widths / lengths)


def _spectral(grid: Grid, axis: int) -> Matrix | None:
    """By Fourier modes if periodic; between walls by polynomials, or by sines on even cells."""
    count, spacing = grid.shape[axis], grid.spacing[axis]
    index = np.arange(count)
    if grid.periodic[axis]:
        column = np.fft.irfft(2j * np.pi * np.fft.rfftfreq(count, spacing), count)
        return column[index[:, None] - index]
    if not grid.is_stretched(axis):
        wavenumbers = np.pi * np.arange(1, count) / count
        phases = np.outer(index + 0.5, wavenumbers)
        return 2 / (count * spacing) * (np.cos(phases) * wavenumbers) @ np.sin(phases).T
    if (polynomial := polynomial_nodes(grid, axis)) is None:
        return None
    nodes, half = polynomial
    weights = barycentric_weights(nodes)
    slope = weights / weights[:, None] / (nodes[:, None] - nodes + np.eye(count))
    return (slope - np.diag(slope.sum(1))) / half
