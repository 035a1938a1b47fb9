"""fluidsim's state files: one frame each, stored z, y, x, in a periodic box."""

from pathlib import Path

import h5py
import numpy as np

from scalesplit.data.readers.contents import Contents, Variable
from scalesplit.data.readers.hdf5_array import Hdf5Array, number


def recognise(file: h5py.File) -> bool:
    return "state_phys" in file


def describe(file: h5py.File, path: Path) -> Contents:
    state = file["state_phys"]
    times = np.array([number(state.attrs["time"])])
    # The 1D x, y and z beside the fields are empty stubs, not coordinates.
    variables = [
        Variable(name, Hdf5Array(dataset), "zyx", times=times)
        for name, dataset in state.items()
        if isinstance(dataset, h5py.Dataset) and dataset.ndim == 3
    ]
    contents = Contents(path, "fluidsim", variables, periodic=(True, True, True), mask=())
    if variables and (box := file.get("info_simul/params/oper")) is not None:
        contents.coordinates = tuple(
            np.arange(size) * number(box.attrs[f"L{axis}"]) / size
            for axis, size in zip("xyz", variables[0].shape, strict=True)
        )
    return contents
