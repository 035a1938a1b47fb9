"""Writing a rollout to a file."""

from pathlib import Path

import numpy as np

from scalesplit.data.dataset import Dataset
from scalesplit.data.writers.series import create_series
from scalesplit.errors import DivergedError, ScaleSplitError
from scalesplit.files import refuse_existing
from scalesplit.memory import Budget
from scalesplit.progress import track
from scalesplit.surrogate.model import Surrogate
from scalesplit.surrogate.steps import stored_frames, stored_static
from scalesplit.surrogate.streaming import stream_rollout
from scalesplit.surrogate.workspace import Workspace


def predict_to_file(
    model: Surrogate,
    data: Dataset,
    out: str | Path,
    *,
    start: int = -1,
    steps: int = 10,
    trajectory: int = 0,
    memory: str | int | None = None,
    overwrite: bool = False,
) -> Path:
    """Write frame `start` of `data` and the `steps` predicted after it.

    If the rollout diverges, the frames before that are kept and `DivergedError` is raised.
    """
    out = Path(out)
    if steps < 1:
        raise ScaleSplitError(f"A rollout needs at least one step, not {steps}.")
    refuse_existing(out, overwrite=overwrite)
    model.problem.require_same(data, data.name)
    workspace = Workspace(Budget(memory), model.device, out.parent)
    regions = workspace.regions(model.grid, len(model.channels))
    first = stored_frames(data, [(trajectory, start)])
    for region in regions:
        if not first.read(0, region).isfinite().all():
            raise ScaleSplitError(f"Frame {start} of {data.name} holds NaN or infinite values.")
    static = stored_static(data, [trajectory])
    static = static and workspace.hold(static)
    times = data.times(trajectory)[start] + model.interval * np.arange(steps + 1)
    predictions = stream_rollout(model, first, static, [model.interval] * steps, workspace)
    failure = None
    with create_series(
        out,
        grid=data.grid,
        fields=data.fields,
        times=[times],
        static_channels=data.static_channels,
        overwrite=overwrite,
    ) as series:
        for region in regions:
            series.write(first.read(0, region).numpy(), 0, region=region)
            if static is not None:
                series.write_static(static.read(0, region).numpy(force=True), region=region)
        written = 1
        try:
            for frames in track(predictions, "Predicting", steps):
                for region in regions:
                    series.write(frames.read(0, region).numpy(force=True), written, region=region)
                written += 1
        except DivergedError as error:
            series.truncate(written)
            failure = DivergedError(f"{error} The {written} frames before it are in {out}.")
    if failure is not None:
        raise failure
    return out
