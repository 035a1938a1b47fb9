"""The Well's HDF5 layout, chunked for patch reads."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np

from scalesplit.data.fields import Field
from scalesplit.data.writers.base import (
    FORMAT_VERSION,
    Contents,
    Series,
    chunk_shape,
    storable_names,
)
from scalesplit.files import staged
from scalesplit.grid.grid import AXES
from scalesplit.grid.regions import Region, extent


@contextmanager
def create(path: Path, contents: Contents) -> Iterator[Series]:
    with staged(path) as partial, h5py.File(partial, "w") as file:
        series = WellSeries(file, contents)
        yield series
        series.finish()


class WellSeries(Series):
    def __init__(self, file: h5py.File, contents: Contents) -> None:
        super().__init__(contents)
        self._file = file
        fields = contents.fields + contents.statics
        names = storable_names(field.name for field in fields)
        self._write_parameters()
        self._write_grid()
        for rank in range(3):
            file.create_group(f"t{rank}_fields").attrs["field_names"] = _strings(
                [names[field.name] for field in fields if field.rank == rank]
            )
        self._arrays = {field: self._create_field(field, names[field.name]) for field in fields}
        file.attrs.update(
            # The Well's loader wants one name for all the files of a folder.
            dataset_name="scalesplit",
            grid_type="cartesian",
            n_spatial_dims=3,
            n_trajectories=self.trajectory_count,
            field_order=_strings(list(names.values())),
            scalesplit_format_version=FORMAT_VERSION,
        )

    def finish(self) -> None:
        self.check_complete()
        for field in self.contents.fields:
            self._arrays[field].resize(self.frame_count, axis=1)
        times = self.contents.times[:, : self.frame_count]
        differ = bool((times != times[0]).any())
        time = self._file["dimensions"].create_dataset("time", data=times if differ else times[0])
        time.attrs.update(sample_varying=differ, time_varying=True)

    def _store(
        self, field: Field, values: np.ndarray, trajectory: int, frame: int | None, region: Region
    ) -> None:
        position = (trajectory,) if frame is None else (trajectory, frame)
        interleaved = np.ascontiguousarray(np.moveaxis(values, 0, -1), dtype=np.float32)
        self._arrays[field][*position, *region] = interleaved.reshape(
            *extent(region), *(3,) * field.rank
        )

    def _create_field(self, field: Field, name: str) -> h5py.Dataset:
        varies = field in self.contents.fields
        leading = self.contents.times.shape if varies else (self.trajectory_count,)
        shape, components = self.contents.grid.shape, (3,) * field.rank
        array = self._file[f"t{field.rank}_fields"].create_dataset(
            name,
            shape=(*leading, *shape, *components),
            dtype=np.float32,
            chunks=(*(1,) * len(leading), *chunk_shape(shape), *components),
        )
        array.attrs.update(
            sample_varying=True, time_varying=varies, dim_varying=[True] * 3, long_name=field.name
        )
        if field.rank == 2:
            array.attrs.update(symmetric=False, antisymmetric=False)
        return array

    def _write_parameters(self) -> None:
        names = storable_names(self.contents.parameters)
        scalars = self._file.create_group("scalars", track_order=True)
        for name, value in self.contents.parameters.items():
            self._file.attrs[names[name]] = value
            if not isinstance(value, str):
                scalar = scalars.create_dataset(names[name], data=float(value))
                scalar.attrs.update(sample_varying=False, time_varying=False)
        scalars.attrs["field_names"] = _strings(list(scalars))
        self._file.attrs["simulation_parameters"] = _strings(list(scalars))

    def _write_grid(self) -> None:
        grid = self.contents.grid
        dimensions = self._file.create_group("dimensions")
        dimensions.attrs["spatial_dims"] = _strings(list(AXES))
        boundaries = self._file.create_group("boundary_conditions")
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
