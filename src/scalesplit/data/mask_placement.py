"""Laying a map or a mask over a grid: by its coordinates if it has any, and else by its shape."""

import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from scalesplit.data.readers.dimensions import Dimensions
from scalesplit.data.readers.stored import Stored
from scalesplit.errors import ScaleSplitError
from scalesplit.grid.grid import AXES

# For each stored axis in turn: the grid's axis, and the index that each of its points takes, or
# -1 beyond the file's edge.
Reading = dict[str, np.ndarray]

_COMPASS = {"easting": "x", "east": "x", "northing": "y", "north": "y"}
_ELSEWHERE = "lies outside the grid by its coordinates, or does not fit it."


class Placer:
    """`doubt` is set once an array that lies wholly elsewhere has been laid over the grid."""

    def __init__(
        self, path: Path, stored: Sequence[Stored], coordinates: Sequence[np.ndarray]
    ) -> None:
        self.path, self._dimensions = path, Dimensions(stored)
        self._lines = dict(zip(AXES, coordinates, strict=True))
        self.plan_shape = len(coordinates[0]), len(coordinates[1])
        self.doubt: str | None = None

    def readings(self, array: Stored, axes: str, *, in_order: bool = False) -> list[Reading]:
        """Those that fit. The dimensions of an unlabelled array are tried as `axes` first."""
        found, names = self._dimensions, array.dimensions
        labels = [_COMPASS.get(name.lower(), found.letters[name]) for name in names]
        orders = [tuple(axes)] if in_order else list(itertools.permutations(axes))
        if is_labelled := sorted(labels) == sorted(axes):
            orders = [tuple(labels)]
        readings, located = [], False
        for letters in orders:
            # Beside an unlabelled array, those named x, y and z are its coordinates.
            own = [found.positions(name) for name in (names if is_labelled else letters)]
            located |= any(line is not None for line in own)
            indices = list(map(self._nearest, own, array.shape, letters))
            if all(row.max() >= 0 for row in indices):
                readings.append(dict(zip(letters, indices, strict=True)))
        if readings:
            return readings
        if located:
            raise ScaleSplitError(f"{self.path} {_ELSEWHERE}")
        own_shape, grid = (
            " × ".join(map(str, sizes)) for sizes in (array.shape, map(len, self._lines.values()))
        )
        raise ScaleSplitError(f"{self.path} is {own_shape}, which does not fit the grid of {grid}.")

    def covering(self, array: Stored, axes: str) -> list[Reading]:
        """The readings of a mask, which says nothing of the cells beyond it."""
        readings = self.readings(array, axes)
        if any(row.min() < 0 for reading in readings for row in reading.values()):
            raise ScaleSplitError(f"By its coordinates, {self.path} does not cover the grid.")
        return readings

    def _nearest(self, own: np.ndarray | None, size: int, axis: str) -> np.ndarray:
        points = self._lines[axis]
        if own is None or size < 2 or len(own) != size:
            fits = size == len(points) and (own is None or len(own) == size)
            return np.arange(size) if fits else np.full(len(points), -1)
        order = np.argsort(own)
        own, step = own[order], np.diff(points).mean()
        edges = np.convolve(np.pad(own, 1, "reflect", reflect_type="odd"), [0.5, 0.5], "valid")
        cells = np.searchsorted(edges, points, side="right") - 1
        inside = (cells >= 0) & (cells < size)
        if size == len(points):
            # The same cells, named by their corners or from another origin, or only counted.
            if np.allclose(own - own[0], points - points[0], rtol=0, atol=0.1 * step):
                self.doubt = self.doubt if inside.any() else _ELSEWHERE
                if abs(own[0] - points[0]) < 0.6 * step or not inside.any():
                    return order
            elif any(np.array_equal(line, np.arange(size)) for line in (own, points)):
                return order
        return np.where(inside, order[cells.clip(0, size - 1)], -1)


def placed(values: np.ndarray, reading: Reading) -> np.ndarray:
    """A map on the grid's points, with its axes in x, y, z order; NaN beyond its edge."""
    padded = np.pad(values, (0, 1), constant_values=np.nan)
    return padded[np.ix_(*reading.values())].transpose(np.argsort([*reading]))
