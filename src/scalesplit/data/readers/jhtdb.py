"""Cutouts of the Johns Hopkins Turbulence Databases: a dataset for each variable and step."""

import re
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np

from scalesplit.data.readers.contents import Contents, Part, Variable
from scalesplit.data.readers.hdf5_array import Hdf5Array, small, texts
from scalesplit.data.readers.staggering import first_face

_NAME = re.compile(r"([A-Za-z]+)_(\d+)")
_OLD_NAME = re.compile(r"([a-z])(\d{5,})")
_NOT_FILLED = -999.9
# Time between the archive's steps, where it is known.
_STEP_TIMES = {"isotropic1024coarse": 0.002}


def recognise(file: h5py.File) -> bool:
    return ("xcoor" in file and any(map(_NAME.fullmatch, file))) or {"_start", "_size"} <= set(file)


def describe(file: h5py.File, path: Path) -> Contents:
    source = texts(file.attrs.get("dataset", ""))[0]
    variables = []
    for key, dataset in file.items():
        match = _NAME.fullmatch(key) or _OLD_NAME.fullmatch(key)
        if match and dataset.ndim == 4:
            # The number is the archive's step, counted from 1.
            step = np.array([float(match[2])])
            times = (step - 1) * _STEP_TIMES[source] if source in _STEP_TIMES else None
            array = Hdf5Array(dataset)
            variables.append(
                Variable(match[1].lower(), array, "zyxc", times, step, fills=(_NOT_FILLED,))
            )
    contents = Contents(path, "JHTDB", variables, mask=())
    if "xcoor" in file:
        names = "xcoor", "ycoor", "zcoor_uv" if "zcoor_uv" in file else "zcoor"
        contents.coordinates = tuple(small(file[name]) if name in file else None for name in names)
    if "zcoor_w" in file and first_face(small(file["zcoor_w"]), small(file["zcoor_uv"])) == 1:
        contents.variables = [_component(whole, axis) for whole in variables for axis in range(3)]
    if source.startswith(("isotropic", "mhd", "mixing")):
        contents.period = 2 * np.pi
    return contents


def _component(velocity: Variable, axis: int) -> Variable:
    """In the boundary layers, w lies half a cell above u and v."""
    array, on_top = Part(velocity.array, (*[slice(None)] * 3, axis)), (False, False, axis == 2)
    return replace(
        velocity, name="uvw"[axis], array=array, axes="zyx", staggered=on_top, first=on_top
    )
