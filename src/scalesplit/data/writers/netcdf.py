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
from scalesplit.files import staged
from scalesplit.grid.grid import AXES
from scalesplit.grid.regions import Region

# The library's default, many times this for each variable, would eat into --memory.
CHUNK_CACHE_BYTES = 2**20


@contextmanager
def create(path: Path, layout: SeriesLayout) -> Iterator[Series]:
    with staged(path) as partial:
        with netCDF4.Dataset(partial, "w") as file:
            series = NetcdfSeries(file, layout)
            yield series
            series.check_complete()
            file["time"][: series.frame_count] = layout.times[0, : series.frame_count]
            too_long = len(file.dimensions["time"]) > series.frame_count
            varying = [name for name in file.variables if "time" in file[name].dimensions]
        if too_long:
            # NetCDF cannot shorten a dimension, but takes its length from the HDF5 beneath.
            with h5py.File(partial, "r+") as container:
                for name in varying:
                    container[name].resize(series.frame_count, axis=0)


class NetcdfSeries(Series):
    def __init__(self, file: netCDF4.Dataset, layout: SeriesLayout) -> None:
        super().__init__(layout)
        grid = layout.grid
        for name, stored in storable_names(layout.parameters).items():
            file.setncattr(stored, layout.parameters[name])
        file.setncatts({"scalesplit_format_version": FORMAT_VERSION, **layout.mark})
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
        self._variables = {}
        for channel, stored in storable_names(channels, reserved=file.variables).items():
            leading = () if channel in static_channels else ("time",)
            variable = file.createVariable(
                stored,
                layout.dtype,
                (*leading, *AXES[::-1]),
                chunksizes=(*(1,) * len(leading), *chunk_shape(grid.shape)[::-1]),
                fill_value=False,
                chunk_cache=CHUNK_CACHE_BYTES,
            )
            variable.setncattr("long_name", channel)
            self._variables[channel] = variable

    def _store(
        self, field: Field, values: np.ndarray, trajectory: int, frame: int | None, region: Region
    ) -> None:
        position = () if frame is None else (frame,)
        for channel, component in zip(field.channels, values, strict=True):
            self._variables[channel][*position, *region[::-1]] = component.T
