"""NetCDF-4, with a variable for each channel on (time, z, y, x), the order that CF advises."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py
import netCDF4
import numpy as np

from scalesplit.data.fields import Field, channel_names
from scalesplit.data.writers.base import (
    FORMAT_VERSION,
    Series,
    SeriesLayout,
    chunk_shape,
    storable_names,
)
from scalesplit.data.writers.hdf5_output import Guard, hdf5_output
from scalesplit.data.writers.ownership import VERSION_ATTRIBUTE
from scalesplit.files import staged
from scalesplit.grid.grid import AXES
from scalesplit.grid.regions import Region


@contextmanager
def create(path: Path, layout: SeriesLayout) -> Iterator[Series]:
    """NetCDF lays the file out, and the values go into the HDF5 beneath it.

    NetCDF itself can neither shorten a dimension nor recover from a full disk.
    """
    with staged(path) as partial:
        with netCDF4.Dataset(partial, "w") as file:
            names = _define(file, layout)
        with hdf5_output(partial, "r+") as (container, guard):
            with guard():
                series = NetcdfSeries(container, names, layout, guard)
            yield series
            with guard():
                series.finish()


class NetcdfSeries(Series):
    def __init__(
        self, file: h5py.File, names: dict[str, str], layout: SeriesLayout, guard: Guard
    ) -> None:
        super().__init__(layout)
        self._time, self._guard = file["time"], guard
        self._variables = {channel: file[stored] for channel, stored in names.items()}
        self._resize()

    def finish(self) -> None:
        self.check_complete()
        self._resize()
        self._time[:] = self.layout.times[0, : self.frame_count]

    def _resize(self) -> None:
        moving = [self._variables[name] for name in channel_names(self.layout.fields)]
        for array in self._time, *moving:
            array.resize(self.frame_count, axis=0)

    def _store(
        self, field: Field, values: np.ndarray, trajectory: int, frame: int | None, region: Region
    ) -> None:
        position = () if frame is None else (frame,)
        for channel, component in zip(field.channels, values, strict=True):
            with self._guard():
                self._variables[channel][*position, *region[::-1]] = component.T


def _define(file: netCDF4.Dataset, layout: SeriesLayout) -> dict[str, str]:
    """Write all but the times and the fields' values; returns each channel's stored name."""
    grid = layout.grid
    for name, stored in storable_names(layout.parameters).items():
        file.setncattr(stored, layout.parameters[name])
    file.setncatts({VERSION_ATTRIBUTE: FORMAT_VERSION, **layout.mark})
    if layout.numbers:
        file.setncattr("scalesplit_parameters", json.dumps(layout.numbers))
    if layout.forcing:
        file.setncattr("scalesplit_forcing", json.dumps(layout.forcing))
    file.createDimension("time", None)
    file.createVariable("time", "f8", ("time",)).setncattr("axis", "T")
    for axis, points, periodic in zip(AXES, grid.coordinates, grid.periodic, strict=True):
        file.createDimension(axis, len(points))
        coordinate = file.createVariable(axis, "f8", (axis,))
        # No `axis` attribute: VTK would take X and Y for longitude and latitude.
        coordinate.setncattr("periodic", int(periodic))
        coordinate[:] = points

    channels = channel_names(layout.fields + layout.statics)
    static_channels = channel_names(layout.statics)
    names = storable_names(channels, reserved=file.variables)
    for channel, stored in names.items():
        leading = () if channel in static_channels else ("time",)
        variable = file.createVariable(
            stored,
            layout.dtype,
            (*leading, *AXES[::-1]),
            chunksizes=(*(1,) * len(leading), *chunk_shape(grid.shape)[::-1]),
            fill_value=False,
        )
        variable.setncattr("long_name", channel)
    return names
