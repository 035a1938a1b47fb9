"""Finding the whole grid from the files' coordinates, and the place of each array in it."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from scalesplit.data.readers.contents import Contents, Coordinates, Variable, is_monotonic
from scalesplit.errors import ScaleSplitError
from scalesplit.grid.grid import AXES, Shape
from scalesplit.grid.regions import Region

# Points of different files closer than this share of a cell are the same point.
_SAME_POINT = 0.1


class GridLayout:
    """The grid that the files of one trajectory cover together."""

    def __init__(self, files: Sequence[Contents]) -> None:
        self._files, self._path = files, files[0].path
        self.coordinates: Coordinates = tuple(_merge(files, axis) for axis in range(3))
        variables = [variable for file in files for variable in file.variables]
        x, y, z = (
            _cells(variables, axis) if values is None else len(values)
            for axis, values in enumerate(self.coordinates)
        )
        self.shape: Shape = x, y, z
        if min(self.shape) < 2:
            size = " × ".join(map(str, self.shape))
            raise ScaleSplitError(f"{self._path} holds 2D data ({size}); only 3D grids are read.")

    def place(self, file: Contents, variable: Variable) -> tuple[Region, tuple[bool, ...]]:
        """The cells that a variable fills, and the axes along which it is stored backwards."""
        spans, flipped = [], []
        for axis, (own, merged) in enumerate(zip(file.coordinates, self.coordinates, strict=True)):
            size, first = variable.shape[axis], variable.first[axis]
            staggered = variable.staggered[axis]
            cells = self.shape[axis] if own is None else len(own)
            if not (abs(size - cells) <= 1 if staggered else size + first == cells):
                raise self._misfit(file, variable, axis, cells)
            backwards = own is not None and bool(own[0] > own[-1])
            start = cells + staggered - size - first if backwards else first
            if own is not None and merged is not None and len(own) < len(merged):
                corner = int(np.abs(merged - own.min()).argmin())
                if int(np.abs(merged - own.max()).argmin()) - corner != cells - 1:
                    other = next(
                        other
                        for other in self._files
                        if (theirs := other.coordinates[axis]) is not None
                        and not np.array_equal(theirs, own)
                    )
                    raise different_grids(file.path, other.path)
                start += corner
            spans.append(slice(start, start + size))
            flipped.append(backwards)
        return (spans[0], spans[1], spans[2]), tuple(flipped)

    def matches(self, other: "GridLayout") -> bool:
        """Whether two trajectories have the same grid, wherever its origin lies."""
        return self.shape == other.shape and all(
            np.allclose(ours - ours[0], theirs - theirs[0], atol=_SAME_POINT * np.diff(ours).min())
            for ours, theirs in zip(self.coordinates, other.coordinates, strict=True)
            if ours is not None and theirs is not None
        )

    def _misfit(self, file: Contents, variable: Variable, axis: int, cells: int) -> ScaleSplitError:
        grid = "its coordinates have" if file.coordinates[axis] is not None else f"{self._path} has"
        return ScaleSplitError(
            f"{file.path}: '{variable.name}' has {variable.shape[axis]} points along "
            f"{AXES[axis]}, but {grid} {cells}."
        )


def _cells(variables: Sequence[Variable], axis: int) -> int:
    centred = next((v for v in variables if not v.staggered[axis]), variables[0])
    return centred.shape[axis]


def different_grids(one: Path, other: Path) -> ScaleSplitError:
    return ScaleSplitError(
        f"{one} and {other} have different grids; choose the files with --select."
    )


def _merge(files: Sequence[Contents], axis: int) -> np.ndarray | None:
    distinct = {
        values.tobytes(): (values, file)
        for file in files
        if (values := file.coordinates[axis]) is not None
    }
    if not distinct:
        return None
    smallest = np.inf
    for values, file in distinct.values():
        if not is_monotonic(values):
            raise ScaleSplitError(
                f"{file.path}: its {AXES[axis]} coordinates neither increase nor decrease; "
                "give --spacing to replace them."
            )
        smallest = min(smallest, np.abs(np.diff(values)).min(initial=np.inf))
    points = np.unique(np.concatenate([values for values, _ in distinct.values()]))
    if np.isinf(smallest):
        return points.astype(np.float64)
    return points[np.diff(points, prepend=-np.inf) > _SAME_POINT * smallest].astype(np.float64)
