"""Where the walls of an open axis lie, and the weights that give a field's value there."""

import functools
from typing import Literal, get_args

import numpy as np
from jaxtyping import Float

from scalesplit.grid.grid import Grid

Line = Float[np.ndarray, " _point"]
# The wall is the last point itself. Or it lies beyond, and its value is that of the polynomial
# through all Gauss points, or through the nearest two to four cell centres.
Reach = Literal["point", "polynomial", "linear", "quadratic", "cubic"]
REACHES: tuple[Reach, ...] = get_args(Reach)
_CELLS = {"linear": 2, "quadratic": 3, "cubic": 4}
# Finding Legendre's points takes a time that grows with the cube of their number.
MOST_LEGENDRE_POINTS = 1024


@functools.lru_cache(maxsize=16)
def polynomial_nodes(grid: Grid, axis: int) -> tuple[Line, float] | None:
    """The axis's points on (-1, 1) and half its length, if they are Chebyshev's or Legendre's."""
    points, count = np.asarray(grid.coordinates[axis]), grid.shape[axis]
    if grid.periodic[axis] or count < 5 or not grid.is_stretched(axis):
        return None
    index, centred = np.arange(count), points - (points[0] + points[-1]) / 2
    tolerance = 1e-3 * np.diff(points).min() + 2e-6 * np.abs(points).max()
    families = [-np.cos(np.pi * (index + 0.5) / count), -np.cos(np.pi * index / (count - 1))]
    if count <= MOST_LEGENDRE_POINTS:
        families.append(np.polynomial.legendre.leggauss(count)[0])
    half = [centred[-1] / nodes[-1] for nodes in families]
    misfits = [np.abs(h * nodes - centred).max() for h, nodes in zip(half, families, strict=True)]
    best = int(np.argmin(misfits))
    return (families[best], float(half[best])) if misfits[best] <= tolerance else None


def barycentric_weights(nodes: Line) -> Line:
    gaps = nodes[:, None] - nodes + np.eye(len(nodes))
    sizes = -np.log(np.abs(gaps)).sum(1)
    return np.sign(gaps).prod(1) * np.exp(sizes - sizes.max())


def cell_widths(grid: Grid, axis: int) -> Line:
    """Of cells whose centres lie midway between their faces.

    The centres fix every face but the first; it is put where the widths vary most smoothly.
    """
    count = grid.shape[axis]
    if not grid.is_stretched(axis):
        return np.full(count, grid.spacing[axis])
    signs = (-1.0) ** np.arange(count)
    widths = signs * np.cumsum(signs * np.r_[0, 2 * np.diff(grid.coordinates[axis])])
    rough, zigzag = (np.diff(line, min(6, count - 1)) for line in (widths, signs))
    # The median is not misled by a kink, as where even cells begin to stretch.
    widths -= signs * np.median(rough / zigzag)
    return widths if widths.min() > 0 else grid.cell_sizes(axis)


@functools.lru_cache(maxsize=64)
def wall_weights(grid: Grid, axis: int, end: int, reach: Reach) -> Line | None:
    """Of the points along an axis, for its first (`end` 0) or last (-1) wall; None if unsuited."""
    count, outward = grid.shape[axis], 1 if end else -1
    weights, polynomial = np.zeros(count), polynomial_nodes(grid, axis)
    if reach == "point":
        weights[end] = 1
    elif reach == "polynomial":
        if polynomial is None or polynomial[0][-1] == 1:
            return None
        weights = _extrapolation(polynomial[0], outward)
    elif polynomial is not None or count < 2 * _CELLS[reach]:
        return None
    else:
        near = slice(-_CELLS[reach], None) if end else slice(_CELLS[reach])
        points = np.asarray(grid.coordinates[axis])
        wall = points[end] + outward * cell_widths(grid, axis)[end] / 2
        weights[near] = _extrapolation(points[near], wall)
    return weights


def _extrapolation(nodes: Line, place: float) -> Line:
    weights = barycentric_weights(nodes) / (place - nodes)
    return weights / weights.sum()
