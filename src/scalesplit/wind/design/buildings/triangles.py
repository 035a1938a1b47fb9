"""Where triangles lie on a lattice: seen from above, and cut at one height."""

from collections.abc import Iterator

import numpy as np
from jaxtyping import Float

from scalesplit.wind.design.buildings.plan import Heights, Lattice

Triangles = Float[np.ndarray, "triangle corner xyz"]

# About how many crossings are held at once.
BATCH = 1_000_000
# Moves the cells' centres off the round coordinates that edges tend to run through.
NUDGE = np.array([1.3e-5, 0.7e-5 * np.pi])


def plan_areas(triangles: Triangles) -> np.ndarray:
    first, second = (triangles[:, corner, :2] - triangles[:, 0, :2] for corner in (1, 2))
    return np.abs(first[:, 0] * second[:, 1] - first[:, 1] * second[:, 0]) / 2


def crossings(
    triangles: Triangles, lattice: Lattice
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Where the cells' vertical centre lines meet triangles: flat cell, height and triangle."""
    areas = plan_areas(triangles) / lattice.cell**2
    facing = np.flatnonzero(areas > 1e-9)
    work = np.minimum(areas[facing], lattice.size) + np.ptp(triangles[facing, :, 1], axis=1)
    ends = np.flatnonzero(np.diff(np.cumsum(work + 1) // BATCH)) + 1
    for batch in np.split(facing, ends):
        corners = triangles[batch]
        corners[..., :2] = (corners[..., :2] - (lattice.west, lattice.south)) / lattice.cell
        corners[..., :2] -= 0.5 + NUDGE
        low, middle, high = _sorted_corners(corners, 1)
        owner, row = _whole_numbers(low[:, 1], high[:, 1], lattice.shape[0])
        low, middle, high = low[owner], middle[owner], high[owner]
        # Each row crosses the longest edge, and one of the other two.
        one = _between(low, high, row, 1)
        other = _between(middle, np.where((row < middle[:, 1])[:, None], low, high), row, 1)
        left, right = np.minimum(one[:, 0], other[:, 0]), np.maximum(one[:, 0], other[:, 0])
        line, column = _whole_numbers(left, right, lattice.shape[1])
        heights = _between(one[line], other[line], column, 0)[:, 2]
        yield row[line] * lattice.shape[1] + column, heights, batch[owner[line]]


def highest(triangles: Triangles, lattice: Lattice) -> Heights:
    """The surface as seen from above; NaN where there is none."""
    top = np.full(lattice.size, -np.inf)
    for cells, heights, _ in crossings(triangles, lattice):
        np.maximum.at(top, cells, heights)
    return np.where(top > -np.inf, top, np.nan).reshape(lattice.shape)


def section(triangles: Triangles, lattice: Lattice, level: float) -> np.ndarray:
    """The cells through which the triangles pass at a height."""
    heights = triangles[..., 2]
    cut = triangles[(heights.min(axis=1) < level) & (heights.max(axis=1) > level)]
    low, middle, high = _sorted_corners(cut, 2)
    other = np.where(level < middle[:, 2:], low, high)
    return trace(_between(low, high, level, 2), _between(middle, other, level, 2), lattice)


def trace(start: np.ndarray, end: np.ndarray, lattice: Lattice) -> np.ndarray:
    """The cells over which segments pass."""
    run = end - start
    steps = np.ceil(2 * np.hypot(run[:, 0], run[:, 1]) / lattice.cell) + 1
    owner, step = _whole_numbers(0 * steps, steps, np.inf)
    points = start[owner] + run[owner] * (step / steps[owner])[:, None]
    walls = np.zeros(lattice.shape, bool)
    walls[lattice.nearest(points[:, 0], points[:, 1])] = True
    return walls


def _sorted_corners(triangles: Triangles, axis: int) -> tuple[np.ndarray, ...]:
    order = triangles[..., axis, None].argsort(axis=1)
    return tuple(np.take_along_axis(triangles, order, axis=1).swapaxes(0, 1))


def _whole_numbers(low: np.ndarray, high: np.ndarray, count: float) -> tuple[np.ndarray, ...]:
    """The numbers below `count` within each interval, and the interval that each belongs to."""
    first = np.maximum(np.ceil(low), 0).astype(int)
    lengths = np.maximum(np.minimum(np.floor(high), count - 1) - first + 1, 0).astype(int)
    owner = np.repeat(np.arange(len(first)), lengths)
    return owner, np.arange(len(owner)) + np.repeat(first + lengths - lengths.cumsum(), lengths)


def _between(
    start: np.ndarray, end: np.ndarray, value: np.ndarray | float, axis: int
) -> np.ndarray:
    """The points of segments at which a coordinate has a value."""
    run = end - start
    fraction = (value - start[:, axis]) / np.where(run[:, axis] == 0, 1, run[:, axis])
    return start + run * fraction[:, None]
