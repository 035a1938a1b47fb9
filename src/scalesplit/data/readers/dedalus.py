"""Dedalus's analysis sets, virtual ones included."""

import itertools
from pathlib import Path

import h5py
import numpy as np

from scalesplit.data.readers.contents import Contents, Variable, not_3d
from scalesplit.data.readers.hdf5_array import Hdf5Array, small
from scalesplit.errors import ScaleSplitError


def recognise(file: h5py.File) -> bool:
    return "tasks" in file and "scales" in file


def describe(file: h5py.File, path: Path) -> Contents:
    times = small(file["scales/sim_time"])
    contents = Contents(path, "Dedalus", [], mask=())
    for name, task in file["tasks"].items():
        array, grid_space = Hdf5Array(task), np.ravel(task.attrs.get("grid_space", [True] * 3))
        if len(grid_space) != 3 or task.ndim < 4 or 1 in task.shape[-3:]:
            contents.left_out[name] = "is 2D, or constant along an axis"
            continue
        if not grid_space.all():
            contents.left_out[name] = "holds spectral coefficients; write it with layout='g'"
            continue
        if not len(task):
            raise ScaleSplitError(f"{path} holds no writes; its per-process files may be missing.")
        scales = list(task.dims)[-3:]
        labels = [scale.label.lower() for scale in scales]
        if set(labels) & {"phi", "theta", "r"}:
            raise not_3d(path, f"a spherical or cylindrical grid ({', '.join(labels)})")
        order = "".join(labels) if sorted(labels) == list("xyz") else "xyz"
        # Components follow the order of the coordinates.
        parts = itertools.product(order, repeat=task.ndim - 4)
        turned = order != "xyz" and task.ndim > 4
        channels = tuple(f"{name}_{''.join(part)}" for part in parts) if turned else None
        axes = "t" + "c" * (task.ndim - 4) + order
        contents.variables.append(Variable(name, array, axes, times=times, channels=channels))
        lines = {
            axis: next((small(line) for line in scale.values() if line.size == size), None)
            for axis, scale, size in zip(order, scales, task.shape[-3:], strict=True)
        }
        contents.coordinates = tuple(map(lines.get, "xyz"))
    return contents
