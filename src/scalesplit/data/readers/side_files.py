"""Coordinates and times that are kept in small files of their own, beside the frames."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from scalesplit.data.readers import meshes, unlabelled
from scalesplit.data.readers.contents import Contents, wrap_errors
from scalesplit.data.readers.formats import stored_arrays
from scalesplit.errors import ScaleSplitError

_CONTAINERS = (".npy", ".npz", ".h5", ".hdf5", ".nc")


def apply_side_files(contents: Sequence[Contents], files: Sequence[Path]) -> list[Path]:
    """Give `contents` the coordinates and times that they lack; returns the files that had some."""
    coordinates: dict[int, np.ndarray] = {}
    used = []
    lacks_grid = [file for file in contents if all(line is None for line in file.coordinates)]
    for path in (file for file in files if file.suffix.lower() in _CONTAINERS):
        with wrap_errors(path):
            arrays = [replace(array, name=array.name or path.stem) for array in stored_arrays(path)]
            lines = enumerate(meshes.find_coordinates(path, arrays) if lacks_grid else ())
            found = {axis: line for axis, line in lines if line is not None}
            if lacks_grid and path.stem.lower() in tuple("xyz") and len(arrays[0].shape) == 3:
                found = {"xyz".index(path.stem.lower()): meshes.mesh_line(path, arrays[0])}
            clocks = [array.times()[0] for array in arrays if unlabelled.is_clock(array)]
        coordinates |= found
        if (clocks and _set_times(contents, clocks[0], path)) or found:
            used.append(path)
    if coordinates and len(coordinates) < 3:
        raise ScaleSplitError(
            f"{used[0].parent} has coordinates for {' and '.join('xyz'[a] for a in coordinates)} "
            "alone; store x, y and z, or choose the files with --select."
        )
    for file in lacks_grid:
        file.coordinates = tuple(map(coordinates.get, range(3)))
    return used


def _set_times(contents: Sequence[Contents], times: np.ndarray, path: Path) -> bool:
    moving = [variable for file in contents for variable in file.variables if not variable.static]
    if any(variable.times is not None for variable in moving):
        return False
    numbers = np.unique([n for v in moving if v.numbers is not None for n in v.numbers])
    count = len(numbers) or max((variable.count("t") for variable in moving), default=0)
    if count != len(times):
        raise ScaleSplitError(
            f"{path} holds {len(times)} times for {count} frames; correct it, or choose the "
            "files with --select."
        )
    for v in (variable for file in contents for variable in file.variables):
        v.times = times if v.numbers is None else times[numbers.searchsorted(v.numbers)]
    return True
