"""Creating a time series on disk, in the format that its name asks for."""

import json
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from scalesplit.data.dataset import Dataset
from scalesplit.data.fields import Field, channel_names
from scalesplit.data.openfoam.layout import existing_case, names_case
from scalesplit.data.writers import paraview
from scalesplit.data.writers.base import Parameters, Series, SeriesLayout
from scalesplit.data.writers.ownership import foreign_file, is_foreign_data
from scalesplit.errors import ScaleSplitError
from scalesplit.files import refuse_existing, require_space, user_path
from scalesplit.grid.grid import Grid

# The module that writes each suffix, imported when used.
WRITERS = {".h5": "well", ".hdf5": "well", ".nc": "netcdf", ".pvd": "paraview"}


def create_series(
    path: str | Path,
    *,
    grid: Grid,
    fields: Sequence[Field],
    times: Sequence[ArrayLike],
    static_channels: Sequence[str] = (),
    parameters: Mapping[str, float | str | Sequence[float]] | None = None,
    forcing: Sequence[str] = (),
    dtype: DTypeLike = np.float32,
    prediction: Mapping[str, Any] | None = None,
    source: Dataset | None = None,
    source_trajectory: int = 0,
    overwrite: bool = False,
) -> AbstractContextManager[Series]:
    """Open an output; it gets its name only when the `with` block ends with every cell written.

    `times` holds one array for each trajectory, all of one length. A parameter is one value, or
    one number for each trajectory. `forcing` names those `fields` that are prescribed. `dtype` is
    float32 or float64. `prediction` marks the file as a model's output, and is stored as JSON.
    An OpenFOAM case is written on the mesh of that trajectory of `source` which it continues.
    """
    path = user_path(path)
    check_output(path, overwrite=overwrite)
    rows = [np.asarray(row, dtype=np.float64) for row in times]
    if len({row.shape for row in rows}) != 1 or rows[0].ndim != 1 or rows[0].size == 0:
        raise ScaleSplitError(f"{path} needs trajectories of one length, with a frame at least.")
    if len(rows) > 1 and not holds_trajectories(path.suffix):
        raise ScaleSplitError(f"{path} can hold one trajectory only; write a .h5 file instead.")
    statics = tuple(map(Field, static_channels))
    every = [*fields, *statics]
    for names in [field.name for field in every], channel_names(every):
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise ScaleSplitError(f"Two fields are named '{repeated[0]}'; {path} cannot hold both.")
    if unknown := set(forcing) - {field.name for field in fields}:
        raise ScaleSplitError(f"The forcing '{min(unknown)}' is not among the fields of {path}.")
    if np.dtype(dtype).name not in ("float32", "float64"):
        raise ScaleSplitError(f"{path} is written in float32 or float64, not in {np.dtype(dtype)}.")
    layout = SeriesLayout(
        grid,
        tuple(fields),
        statics,
        np.stack(rows),
        _by_trajectory(parameters or {}, len(rows)),
        np.dtype(np.dtype(dtype).name),
        None if prediction is None else json.dumps(dict(prediction)),
        tuple(forcing),
    )
    channels = layout.times.size * len(channel_names(fields)) + len(rows) * len(statics)
    require_space(path, channels * math.prod(grid.shape) * layout.dtype.itemsize)
    if names_case(path):
        from scalesplit.data.openfoam import destination

        return destination.create(path, layout, source, source_trajectory, overwrite)
    writer = import_module(f"scalesplit.data.writers.{WRITERS[path.suffix.lower()]}")
    return writer.create(path, layout)


def _by_trajectory(parameters: Mapping[str, Any], count: int) -> Parameters:
    """Lists are kept only where the trajectories differ."""
    settled = {}
    for name, value in parameters.items():
        values = np.ravel(value).tolist()
        if len(values) not in (1, count):
            raise ScaleSplitError(f"Give one value of {name}, or one for each trajectory.")
        settled[name] = values if len(set(values)) > 1 else values[0]
    return settled


def check_output(path: Path, *, overwrite: bool) -> None:
    """Refuse an output's name before any work is spent on it."""
    if names_case(path):
        if existing_case(path) is None and path.exists():
            raise ScaleSplitError(f"{path} exists, and is no OpenFOAM case; choose another name.")
        return
    if is_foreign_data(path):
        raise foreign_file(path)
    refuse_existing(path, overwrite=overwrite)
    check_format(path)
    if path.suffix.lower() == ".pvd":
        paraview.check_frames_folder(path, overwrite=overwrite)


def check_format(path: Path) -> None:
    if path.suffix.lower() not in WRITERS:
        raise ScaleSplitError(
            f"{path} names no format; end it in .h5 (The Well), .nc (NetCDF) or .pvd (ParaView)."
        )


def holds_trajectories(suffix: str) -> bool:
    """Whether one file of this format can hold several trajectories."""
    return WRITERS.get(suffix.lower()) == "well"
