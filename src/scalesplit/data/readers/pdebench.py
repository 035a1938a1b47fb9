"""PDEBench's compressible flows."""

from pathlib import Path

import h5py

from scalesplit.data.readers.contents import Contents, Variable, not_3d
from scalesplit.data.readers.hdf5_array import Hdf5Array, small

# The order of their own loader.
_NAMES = ("density", "pressure", "Vx", "Vy", "Vz")


def recognise(file: h5py.File) -> bool:
    return "Vx" in file and "x-coordinate" in file


def describe(file: h5py.File, path: Path) -> Contents:
    if "z-coordinate" not in file:
        raise not_3d(path, "1D or 2D data")
    # There is one time more than there are frames; the last is not used.
    times = small(file["t-coordinate"]) if "t-coordinate" in file else None
    variables = [
        Variable(name, Hdf5Array(file[name]), "ntxyz"[-file[name].ndim :], times)
        for name in _NAMES
        if name in file
    ]
    return Contents(
        path,
        "PDEBench",
        variables,
        coordinates=tuple(small(file[f"{axis}-coordinate"]) for axis in "xyz"),
        periodic=(True if "periodic" in path.name.lower() else None,) * 3,
        trajectory_count=variables[0].count("n"),
        ordered=True,
        mask=(),
    )
