"""The Well's HDF5 layout, chunked for patch reads."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import h5py
import numpy as np

from scalesplit.data.fields import Field
from scalesplit.data.writers.base import (
    FORMAT_VERSION,
    Parameters,
    Series,
    SeriesLayout,
    chunk_shape,
    storable_names,
)
from scalesplit.data.writers.hdf5_output import Guard, hdf5_output
from scalesplit.files import staged
from scalesplit.grid.grid import AXES, Grid
from scalesplit.grid.regions import Region, extent


@contextmanager
def create(path: Path, layout: SeriesLayout) -> Iterator[Series]:
    with staged(path) as partial, hdf5_output(partial, "w") as (file, guard):
        with guard():
            write_layout(file, layout)
            series = WellSeries(file, layout, guard)
        yield series
        with guard():
            series.finish()


class WellSeries(Series):
    """Fills a file that `write_layout` has prepared."""

    def __init__(self, file: h5py.File, layout: SeriesLayout, guard: Guard = nullcontext) -> None:
        super().__init__(layout)
        self._file, self._guard = file, guard
        self._arrays = {
            field: file[f"t{field.rank}_fields"][name] for field, name in _names(layout).items()
        }

    def finish(self) -> None:
        self.check_complete()
        for field in self.layout.fields:
            self._arrays[field].resize(self.frame_count, axis=1)
        del self._file["dimensions/time"]
        _write_times(self._file, self.layout.times[:, : self.frame_count])

    def _store(
        self, field: Field, values: np.ndarray, trajectory: int, frame: int | None, region: Region
    ) -> None:
        position = (trajectory,) if frame is None else (trajectory, frame)
        interleaved = np.ascontiguousarray(np.moveaxis(values, 0, -1), dtype=self.layout.dtype)
        with self._guard():
            self._arrays[field][*position, *region] = interleaved.reshape(
                *extent(region), *(3,) * field.rank
            )


def write_layout(file: h5py.File, layout: SeriesLayout, *, allocate: bool = False) -> None:
    """Write all but the fields' values.

    With `allocate` every chunk gets its place now. Filling them then changes none of the file's
    structure, so that a process killed meanwhile cannot corrupt it.
    """
    names = _names(layout)
    _write_parameters(file, layout.parameters)
    _write_grid(file, layout.grid)
    _write_times(file, layout.times)
    for rank in range(3):
        file.create_group(f"t{rank}_fields").attrs["field_names"] = _strings(
            [name for field, name in names.items() if field.rank == rank]
        )
    for field, name in names.items():
        _create_field(file, layout, field, name, allocate)
    file.attrs.update(
        # The Well's loader wants one name for all the files of a folder.
        dataset_name="scalesplit",
        grid_type="cartesian",
        n_spatial_dims=3,
        n_trajectories=len(layout.times),
        field_order=_strings(list(names.values())),
        scalesplit_format_version=FORMAT_VERSION,
        **layout.mark,
    )
    if layout.forcing:
        file.attrs["scalesplit_forcing"] = _strings(list(layout.forcing))


def _names(layout: SeriesLayout) -> dict[Field, str]:
    fields = layout.fields + layout.statics
    return dict(zip(fields, storable_names(field.name for field in fields).values(), strict=True))


def _create_field(
    file: h5py.File, layout: SeriesLayout, field: Field, name: str, allocate: bool
) -> None:
    varies = field in layout.fields
    leading = layout.times.shape if varies else layout.times.shape[:1]
    shape, components = layout.grid.shape, (3,) * field.rank
    properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    if allocate:
        properties.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    array = file[f"t{field.rank}_fields"].create_dataset(
        name,
        shape=(*leading, *shape, *components),
        dtype=layout.dtype,
        chunks=(*(1,) * len(leading), *chunk_shape(shape), *components),
        fill_time="never" if allocate else None,
        dcpl=properties,
    )
    array.attrs.update(
        sample_varying=True, time_varying=varies, dim_varying=[True] * 3, field_name=field.name
    )
    if field.rank == 2:
        array.attrs.update(symmetric=False, antisymmetric=False)


def _write_times(file: h5py.File, times: np.ndarray) -> None:
    differ = bool((times != times[0]).any())
    time = file["dimensions"].create_dataset("time", data=times if differ else times[0])
    time.attrs.update(sample_varying=differ, time_varying=True)


def _write_parameters(file: h5py.File, parameters: Parameters) -> None:
    names = storable_names(parameters)
    scalars = file.create_group("scalars", track_order=True)
    for name, value in parameters.items():
        varies = isinstance(value, list)
        # An attribute holds 64 kB at most, so it lists no trajectories.
        file.attrs[names[name]] = f"see scalars/{names[name]}" if varies else value
        if not isinstance(value, str):
            scalar = scalars.create_dataset(names[name], data=value, dtype=np.float64)
            scalar.attrs.update(sample_varying=varies, time_varying=False, field_name=name)
    scalars.attrs["field_names"] = _strings(list(scalars))
    file.attrs["simulation_parameters"] = _strings(list(scalars))


def _write_grid(file: h5py.File, grid: Grid) -> None:
    dimensions = file.create_group("dimensions")
    dimensions.attrs["spatial_dims"] = _strings(list(AXES))
    boundaries = file.create_group("boundary_conditions")
    for axis, points, periodic in zip(AXES, grid.coordinates, grid.periodic, strict=True):
        coordinate = dimensions.create_dataset(axis, data=np.asarray(points, np.float64))
        coordinate.attrs.update(sample_varying=False, time_varying=False)
        # A grid does not tell walls from outlets; "open" is the layout's own default.
        kind = "periodic" if periodic else "open"
        boundary = boundaries.create_group(f"{axis}_{kind}")
        boundary.attrs.update(
            bc_type=kind.upper(),
            associated_dims=_strings([axis]),
            associated_fields=_strings([]),
            sample_varying=False,
            time_varying=False,
        )
        faces = np.zeros(len(points), dtype=bool)
        faces[[0, -1]] = True
        boundary.create_dataset("mask", data=faces)


def _strings(names: list[str]) -> np.ndarray:
    return np.array(names, dtype=h5py.string_dtype())
