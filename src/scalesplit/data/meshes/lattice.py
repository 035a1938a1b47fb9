"""Recognising a rectilinear mesh, in whatever order its cells come and whichever are missing."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Int

from scalesplit.data.meshes.cells import CHUNK, Cells

# Points closer along an axis than this share of the thinnest cell lie in one plane.
SAME_PLANE = 1e-2
# A mesh that fills less of its lattice than this is a set of ducts, not a grid with solids.
_LEAST_FILLED = 1 / 64


@dataclass(frozen=True)
class Lattice:
    """The planes that bound the cells, and the place of each value among them.

    A cell's place is that of its lowest corner.
    """

    planes: Sequence[np.ndarray]
    places: Sequence[Int[np.ndarray, " value"]]


def find_lattice(cells: Cells, tolerances: np.ndarray, on_points: bool) -> Lattice | None:
    """None unless every cell is a brick between neighbouring planes."""
    if (np.diff(cells.offsets) != 8).any():
        return None
    planes, of_points = [], []
    for axis in range(3):
        if (found := _planes(cells.points[:, axis], tolerances[axis])) is None:
            return None
        planes.append(found[0])
        of_points.append(found[1])
    of_cells = np.empty((3, cells.count), dtype=np.int32)
    for start in range(0, cells.count, CHUNK):
        corners = np.ascontiguousarray(cells.corners.reshape(-1, 8)[start : start + CHUNK].T)
        corner_numbers = np.zeros(corners.shape, dtype=np.int32)
        for axis in range(3):
            places = of_points[axis][corners]
            of_cells[axis, start : start + CHUNK] = lowest = places.min(axis=0)
            if (places - lowest).max() > 1:
                return None
            corner_numbers += (places - lowest) << axis
        if (np.bitwise_or.reduce(1 << corner_numbers) != 255).any():
            return None
    return Lattice(planes, of_points if on_points else list(of_cells))


def join_lattices(
    parts: Sequence[Lattice], tolerances: np.ndarray, on_points: bool
) -> tuple[list[np.ndarray], Int[np.ndarray, "x y z"]] | None:
    """The planes of the whole mesh, and the number of the value in each place, or -1."""
    planes, renumbered = [], []
    for axis in range(3):
        own = [part.planes[axis] for part in parts]
        if (found := _planes(np.concatenate(own), tolerances[axis])) is None:
            return None
        planes.append(found[0])
        renumbered.append(np.split(found[1], np.cumsum([len(line) for line in own])))
    shape = [len(line) - (not on_points) for line in planes]
    count = sum(len(part.places[0]) for part in parts)
    if count < _LEAST_FILLED * math.prod(shape):
        return None
    numbers, start = np.full(shape, -1, dtype=np.int32), 0
    for index, part in enumerate(parts):
        places = []
        for axis in range(3):
            shared, own_places = renumbered[axis][index], part.places[axis]
            # Another part's plane may cut through these cells.
            if not on_points and (np.diff(shared)[own_places] != 1).any():
                return None
            places.append(shared[own_places])
        numbers[*places] = np.arange(start, start := start + len(places[0]), dtype=np.int32)
    if not on_points and np.count_nonzero(numbers >= 0) < count:
        return None
    return planes, numbers


def _planes(positions: np.ndarray, tolerance: float) -> tuple[np.ndarray, np.ndarray] | None:
    """The distinct positions, and which of them each is; None if they do not fall into groups."""
    distinct = np.unique(positions)
    starts = np.flatnonzero(np.diff(distinct, prepend=-np.inf) > tolerance)
    ends = np.append(starts[1:], len(distinct)) - 1
    if (distinct[ends] - distinct[starts]).max() > tolerance:
        return None
    # The shortest decimal that rounds to a single-precision position is the one that was meant.
    planes = distinct[(starts + ends) // 2].astype(str).astype(np.float64)
    return planes, np.searchsorted(distinct[ends], positions).astype(np.int32)
