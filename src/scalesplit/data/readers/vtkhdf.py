"""Image data in VTK's HDF5 format, of one time or of several."""

from collections.abc import Sequence
from pathlib import Path

import h5py
import numpy as np

from scalesplit.data.readers import vtk_grid
from scalesplit.data.readers.contents import Contents, Index, Part
from scalesplit.data.readers.hdf5_array import Hdf5Array, number, small, texts


def describe(root: h5py.Group, path: Path, wanted: Sequence[str] | None) -> list[Contents]:
    if (kind := texts(root.attrs.get("Type", "ImageData"))[0]) != "ImageData" or "Points" in root:
        raise vtk_grid.unstructured(path, kind)
    origin, spacing, extent = (root.attrs[key] for key in ("Origin", "Spacing", "WholeExtent"))
    direction = root.attrs.get("Direction", np.eye(3))
    lines = vtk_grid.image_lines(path, origin, spacing, extent, direction)
    vtk_grid.require_volume(path, [len(line) for line in lines])
    times = small(root["Steps/Values"]) if "Steps" in root else None
    count = 1 if times is None else int(number(root["Steps"].attrs.get("NSteps", len(times))))
    steps: list[list[dict]] = [[{}, {}] for _ in range(count)]
    for side, group in enumerate(("PointData", "CellData")):
        for name, dataset in root.get(group, {}).items():
            array = (_Scalar if dataset.ndim == 3 + (times is not None) else Hdf5Array)(dataset)
            # A step may point at the values of an earlier one.
            offsets = np.asarray(root.get(f"Steps/{group}Offsets/{name}", range(count))).tolist()
            for sides, offset in zip(steps, offsets, strict=False):
                sides[side][name] = (
                    array if times is None else Part(array, (offset, *[slice(None)] * 4))
                )
    stated = root.get("FieldData", {})
    fields = {
        name: np.ravel(small(data)) for name, data in stated.items() if data.dtype.kind in "fiu"
    }
    clocks = [{} if times is None else {"TimeValue": times[step:]} for step in range(count)]
    return [
        vtk_grid.contents_of(path, lines, sides, fields | clock, wanted)
        for sides, clock in zip(steps, clocks, strict=True)
    ]


class _Scalar(Hdf5Array):
    """With an axis for its one component."""

    def __init__(self, dataset: h5py.Dataset) -> None:
        super().__init__(dataset)
        self.shape = (*self.shape, 1)

    def __getitem__(self, index: Index) -> np.ndarray:
        return super().__getitem__(index[:-1])[..., None][..., index[-1]]
