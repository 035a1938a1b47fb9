"""Fitting data to a model: the same fields by name, and the same cells."""

from pathlib import Path
from typing import Any

import numpy as np

from scalesplit.data.dataset import Dataset
from scalesplit.data.fields import channel_names
from scalesplit.data.opening import open_dataset
from scalesplit.errors import ScaleSplitError
from scalesplit.execution.limits import interval_mismatch
from scalesplit.files import user_path
from scalesplit.grid.grid import Grid, cell_difference
from scalesplit.model.specification import Problem
from scalesplit.model.split import SplitModel


def open_for(
    model: SplitModel,
    source: Dataset | str | Path | None = None,
    *,
    every_frame: bool = False,
    **reading: Any,
) -> Dataset:
    """Open data for a model: by default its own, which are read as they were in training.

    With `every_frame`, training's --frames does not apply to them.
    """
    if isinstance(source, Dataset):
        return matched(model.problem, source)
    origin = dict(model.specification.provenance.origin or {})
    if source is None and not origin:
        raise ScaleSplitError("This model learned from arrays in memory; pass the data to use.")
    if not isinstance(source, str | Path | None):
        raise ScaleSplitError(f"The data must be a Dataset or a path, not {type(source).__name__}.")
    own = source is None or (
        bool(origin) and user_path(source).resolve() == Path(origin["path"]).resolve()
    )
    if own:
        if every_frame and "frames" in origin:
            origin["frames"] = None, None
        data = open_dataset(**origin | reading)
    else:
        data = open_dataset(str(source), **reading)
        if "lag" not in reading and origin.get("lag", 1) > 1 and data.has_times:
            # Frames like the training data's are stepped over as those were.
            longer = open_dataset(str(source), **reading, lag=origin["lag"])
            data = data if fits_interval(model.problem, data) else longer
    return matched(model.problem, data)


def fits_interval(problem: Problem, data: Dataset) -> bool:
    interval = usual_interval(data, 0)
    return interval is None or interval_mismatch(problem, interval, data.name) is None


def usual_interval(data: Dataset, trajectory: int) -> float | None:
    """None for a lone frame."""
    intervals = [pair.interval for pair in data.pairs(trajectory)]
    return float(np.median(intervals)) if intervals else None


def matched(problem: Problem, data: Dataset) -> Dataset:
    """The data with the model's channels in the model's order, or a refusal."""
    held = (*data.channels, *data.forcing_channels)
    for what, fields in (("channels", problem.fields), ("forcing", problem.forcing)):
        if missing := [name for name in channel_names(fields) if name not in held]:
            raise ScaleSplitError(
                f"{data.name} lacks '{missing[0]}': it has {', '.join(held)}, but the model's "
                f"{what} are {', '.join(channel_names(fields))}."
            )
    known = [field.name for field in problem.fields + problem.forcing]
    if unknown := [field.name for field in data.forcing_fields if field.name not in known]:
        raise ScaleSplitError(
            f"{data.name} is driven by the prescribed field '{unknown[0]}', which the model does "
            f"not read. To predict without it, give --fields {','.join(known)}."
        )
    if data.static_channels != problem.static_channels:
        raise ScaleSplitError(
            f"{data.name} has static inputs {data.static_channels}, but the model has "
            f"{problem.static_channels}. If the files do not say, --mask does."
        )
    for part in data.parts:
        require_same_cells(problem.grid, part.grid, data.name)
    if (data.fields, data.forcing_fields) == (problem.fields, problem.forcing):
        return data
    return data.with_fields(problem.fields, problem.forcing)


def require_same_cells(ours: Grid, theirs: Grid, name: str) -> None:
    """The extent may differ, but for that of a stretched axis."""
    if ours.periodic != theirs.periodic:
        raise ScaleSplitError(
            f"{name} has periodic axes {theirs.periodic}, but the model has {ours.periodic}. "
            "If the files do not say, --periodic does."
        )
    if difference := cell_difference(ours, theirs):
        what, one, other = difference
        raise ScaleSplitError(f"{name} has other {what} ({other}) than the model ({one}).")
