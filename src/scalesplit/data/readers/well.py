"""The Well's HDF5 layout, which is also that of our own files."""

import re
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

from scalesplit.data.readers.contents import Contents, Index, LazyArray, Variable, not_3d, spans_of
from scalesplit.data.readers.hdf5_array import Hdf5Array, small, texts
from scalesplit.errors import ScaleSplitError
from scalesplit.grid.grid import Shape

# Scalars in our own files that record how the file was made, and describe no single flow.
_RECORD = re.compile(r"fine_shape_[xyz]|layouts|wind_direction_\d+")


def recognise(file: h5py.File) -> bool:
    return "dimensions" in file and any(f"t{rank}_fields" in file for rank in range(3))


def describe(file: h5py.File, path: Path) -> Contents:
    dimensions = file["dimensions"]
    names = texts(dimensions.attrs["spatial_dims"])
    if len(names) != 3:
        raise not_3d(path, f"{len(names)}D data")
    if (kind := texts(file.attrs.get("grid_type", "cartesian"))[0]).lower() != "cartesian":
        raise not_3d(path, f"a {kind} grid")
    coordinates = [np.atleast_2d(small(dimensions[name])) for name in names]
    if any(np.any(values != values[0]) for values in coordinates):
        raise ScaleSplitError(f"{path}: its trajectories have different grids.")
    sizes = tuple(values.shape[-1] for values in coordinates)
    times = small(dimensions["time"])
    stored = [
        (name, group[name], rank)
        for rank in range(3)
        if (group := file.get(f"t{rank}_fields")) is not None
        for name in texts(group.attrs.get("field_names", list(group)))
    ]
    # Our own files add the fields' order, and the names that HDF5 could not take as they were.
    if order := texts(file.attrs.get("field_order", [])):
        stored.sort(key=lambda entry: order.index(entry[0]) if entry[0] in order else len(order))
    variables = [
        _variable(dataset, texts(dataset.attrs.get("field_name", name))[0], rank, sizes, times)
        for name, dataset, rank in stored
    ]
    return Contents(
        path,
        "The Well",
        variables,
        coordinates=tuple(values[0] for values in coordinates),
        periodic=_periodic(file, names),
        trajectory_count=max((variable.count("n") for variable in variables), default=1),
        ordered=True,
        mask=(),
        fine_shape=_fine_shape(file),
        parameters=_parameters(file),
        forcing=tuple(texts(file.attrs.get("scalesplit_forcing", []))),
    )


def _parameters(file: h5py.File) -> dict[str, np.ndarray]:
    """The numeric scalars that do not change in time."""
    parameters = {}
    for name, scalar in file.get("scalars", {}).items():
        if getattr(scalar, "dtype", np.dtype(object)).kind not in "fiub" or not scalar.size:
            continue
        # Through the shortest digits, so that a float32 0.01 is the 0.01 that a user types.
        stored = np.asarray(scalar[()])
        values = (stored.astype(str) if stored.dtype.kind == "f" else stored).astype(np.float64)
        by_sample = scalar.attrs.get("sample_varying", not scalar.attrs.get("time_varying", False))
        values = values.reshape(len(values) if by_sample and values.ndim else 1, -1)
        if (values == values[:, :1]).all() and np.isfinite(values).all():
            parameters[texts(scalar.attrs.get("field_name", name))[0]] = values[:, 0]
    ours = "scalesplit_format_version" in file.attrs
    return {name: row for name, row in parameters.items() if not (ours and _RECORD.fullmatch(name))}


def _fine_shape(file: h5py.File) -> Shape | None:
    if "fine_shape_x" not in file.attrs:
        return None
    x, y, z = (int(file.attrs[f"fine_shape_{axis}"]) for axis in "xyz")
    return x, y, z


def _variable(
    dataset: h5py.Dataset, name: str, rank: int, sizes: tuple[int, ...], times: np.ndarray
) -> Variable:
    moving = bool(dataset.attrs.get("time_varying", True))
    leading = "n" * bool(dataset.attrs.get("sample_varying", True)) + "t" * moving
    varying = [bool(flag) for flag in np.broadcast_to(dataset.attrs.get("dim_varying", True), 3)]
    # A tensor's components lie along two axes of 3, or along one of 9.
    components = 1 if rank == 2 and dataset.shape[-1] == 9 else rank
    array: LazyArray = Hdf5Array(dataset)
    if not all(varying):
        start, end = len(leading), dataset.ndim - components
        shape = (*dataset.shape[:start], *sizes, *dataset.shape[end:])
        constant = tuple(start + axis for axis in range(3) if not varying[axis])
        array = _Broadcast(array, shape, constant)
    axes = leading + "xyz" + "c" * components
    return Variable(name, array, axes, times=times if moving else None, static=not moving)


def _periodic(file: h5py.File, names: list[str]) -> tuple[bool | None, ...]:
    if "boundary_conditions" not in file:
        return None, None, None
    periodic = {
        name
        for condition in file["boundary_conditions"].values()
        if texts(condition.attrs["bc_type"])[0].lower() == "periodic"
        for name in texts(condition.attrs["associated_dims"])
    }
    return tuple(name in periodic for name in names)


@dataclass(frozen=True)
class _Broadcast:
    """An array whose `constant` axes are stored with length 1, or left out."""

    stored: LazyArray
    shape: tuple[int, ...]
    constant: tuple[int, ...]

    def __getitem__(self, index: Index) -> np.ndarray:
        spans, squeeze = spans_of(index, self.shape)
        kept = len(self.stored.shape) == len(self.shape)
        stored_index = tuple(
            0 if axis in self.constant else entry
            for axis, entry in enumerate(index)
            if kept or axis not in self.constant
        )
        narrow = [1 if axis in self.constant else len(span) for axis, span in enumerate(spans)]
        values = np.reshape(self.stored[stored_index], narrow)
        return np.broadcast_to(values, [len(span) for span in spans])[squeeze]
