"""Boxes inside a grid, and cutting a grid into boxes of bounded size."""

import itertools
import math

from scalesplit.grid.grid import Shape

# Slices with explicit, non-negative bounds inside the grid and no stride.
Region = tuple[slice, slice, slice]


def whole(shape: Shape) -> Region:
    return slice(0, shape[0]), slice(0, shape[1]), slice(0, shape[2])


def extent(region: Region) -> Shape:
    x, y, z = (span.stop - span.start for span in region)
    return x, y, z


def blocks(shape: Shape, max_cells: int) -> list[Region]:
    """Cover the grid with nearly equal, nearly cubic boxes of at most `max_cells` cells.

    Cubic boxes read tolerably in every storage order and need the least halo.
    """
    counts = [1, 1, 1]
    while True:
        sides = [math.ceil(size / count) for size, count in zip(shape, counts, strict=True)]
        if math.prod(sides) <= max(max_cells, 1):
            break
        counts[sides.index(max(sides))] += 1
    spans = [
        [slice(size * part // count, size * (part + 1) // count) for part in range(count)]
        for size, count in zip(shape, counts, strict=True)
    ]
    return [(x, y, z) for x, y, z in itertools.product(*spans)]


def centre(shape: Shape, side: int) -> Region:
    """The middle of the grid, at most `side` cells along each axis."""
    x, y, z = (slice(max(size - side, 0) // 2, min((size + side) // 2, size)) for size in shape)
    return x, y, z


def side(shape: Shape, axis: int, end: int) -> Region:
    """The first (`end` 0) or last (`end` -1) plane of cells along an axis."""
    index = end % shape[axis]
    x, y, z = (slice(index, index + 1) if a == axis else whole(shape)[a] for a in range(3))
    return x, y, z
