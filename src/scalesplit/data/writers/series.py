"""Creating a time series on disk, in the format that its name asks for."""

from collections import Counter
from collections.abc import Sequence
from contextlib import AbstractContextManager
from importlib import import_module
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from scalesplit.data.fields import Field, channel_names
from scalesplit.data.writers import paraview
from scalesplit.data.writers.base import Contents, Parameters, Series
from scalesplit.errors import ScaleSplitError
from scalesplit.files import refuse_existing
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
    parameters: Parameters | None = None,
    overwrite: bool = False,
) -> AbstractContextManager[Series]:
    """Open an output; it gets its name only when the `with` block ends with every cell written.

    `times` holds one array for each trajectory, all of one length.
    """
    path = Path(path)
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
    contents = Contents(grid, tuple(fields), statics, np.stack(rows), dict(parameters or {}))
    writer = import_module(f"scalesplit.data.writers.{WRITERS[path.suffix.lower()]}")
    return writer.create(path, contents)


def check_output(path: Path, *, overwrite: bool) -> None:
    """Refuse an output's name before any work is spent on it."""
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
    return WRITERS[suffix.lower()] == "well"
