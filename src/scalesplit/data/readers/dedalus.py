"""Dedalus's analysis sets, virtual ones included."""

from pathlib import Path

import h5py
import numpy as np

from scalesplit.data.readers.contents import Contents, Variable
from scalesplit.data.readers.hdf5_array import Hdf5Array, small
from scalesplit.errors import ScaleSplitError


def recognise(file: h5py.File) -> bool:
    return "tasks" in file and "scales" in file


def describe(file: h5py.File, path: Path) -> Contents:
    times = small(file["scales/sim_time"])
    contents = Contents(path, "Dedalus", [], mask=())
    for name, task in file["tasks"].items():
        array = Hdf5Array(task)
        grid_space = np.ravel(task.attrs.get("grid_space", [True] * 3))
        if len(grid_space) != 3:
            raise ScaleSplitError(f"{path} holds {len(grid_space)}D data; only 3D grids are read.")
        # Averages, slices and tau terms are constant along some axis.
        if task.ndim < 4 or 1 in task.shape[-3:]:
            continue
        if not grid_space.all():
            raise ScaleSplitError(
                f"{path}: '{name}' holds spectral coefficients; write it with layout='g'."
            )
        if not len(task):
            raise ScaleSplitError(f"{path} holds no writes; its per-process files may be missing.")
        # Components follow the order of the coordinates, whatever those are called.
        axes = "t" + "c" * (task.ndim - 4) + "xyz"
        contents.variables.append(Variable(name, array, axes, times=times))
        scales = [task.dims[axis] for axis in range(task.ndim - 3, task.ndim)]
        contents.coordinates = tuple(
            next((small(line) for line in scale.values() if line.size == size), None)
            for scale, size in zip(scales, task.shape[-3:], strict=True)
        )
    return contents
