"""The PBDL layout, and P3D's variant of it with a dataset for each frame."""

from pathlib import Path

import h5py
import numpy as np

from scalesplit.data.readers.contents import Contents, Variable, not_3d
from scalesplit.data.readers.hdf5_array import Hdf5Array, number, texts


def recognise(file: h5py.File) -> bool:
    return "sims/sim0" in file


def describe(file: h5py.File, path: Path) -> list[Contents]:
    about = file["sims"].attrs
    if (dimensions := int(number(about.get("Dimension", 3)))) != 3:
        raise not_3d(path, f"{dimensions}D data")
    names = [name for name in file["sims"] if name[3:].isdigit()]
    names.sort(key=lambda name: int(name[3:]))
    runs = [_variables(file["sims"][name], about) for name in names]
    faces = [word.lower() for word in texts(about.get("Boundary Conditions", []))]
    order = [side[:1].lower() for side in texts(about.get("Boundary Conditions Order", []))]
    ends = dict(zip(order if sorted(order) == list("xxyyzz") else "xxyyzz", faces, strict=False))
    periodic = tuple(ends[axis] == "periodic" if len(faces) == 6 else None for axis in "xyz")
    contents = [Contents(path, "PBDL", run, periodic=periodic, trajectory_count=1) for run in runs]
    if "Domain Extent" in about and runs[0]:
        sides = zip(runs[0][0].shape, np.broadcast_to(about["Domain Extent"], 3), strict=True)
        coordinates = tuple(np.arange(size) * float(length) / size for size, length in sides)
        for run in contents:
            run.coordinates = coordinates
    return contents


def _variables(run: h5py.Group | h5py.Dataset, about: h5py.AttributeManager) -> list[Variable]:
    channels = tuple(texts(about["Fields"])) if "Fields" in about else None
    if isinstance(run, h5py.Dataset):
        parts = [(run, "tcxyz", np.arange(len(run)))]
    else:
        parts = [(run[key], "xyzc", np.array([int(key)])) for key in run]
    step = number(about.get("Dt", 0))
    return [
        Variable("data", Hdf5Array(data), axes, n * step if step else None, n, channels=channels)
        for data, axes, n in parts
    ]
