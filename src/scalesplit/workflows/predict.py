"""Writing a rollout to a file."""

import collections
import contextlib
import math
import shutil
from pathlib import Path

import numpy as np

from scalesplit.data.dataset import Dataset
from scalesplit.data.writers.inputs import protect_input
from scalesplit.data.writers.series import check_output, create_series
from scalesplit.errors import DivergedError, ScaleSplitError
from scalesplit.execution import ranks
from scalesplit.execution.surrogate import Surrogate
from scalesplit.execution.workspace import Workspace
from scalesplit.memory import GIB, Budget
from scalesplit.wind.rollouts.options import WindOptions
from scalesplit.wind.rollouts.starting_point import Scene
from scalesplit.wind.rollouts.study import rollout


def predict_to_file(
    model: Surrogate,
    data: Dataset,
    out: str | Path,
    *,
    start: int = -1,
    steps: int = 10,
    trajectory: int = 0,
    buildings: str | Path | None = None,
    wind: WindOptions | None = None,
    memory: str | int | None = None,
    overwrite: bool = False,
) -> Path:
    """Write frame `start` of `data` and the `steps` predicted after it.

    `buildings` is a mask or height map to use instead of the data's, and `wind` may hold the
    inflow. If the rollout diverges, the frames before that are kept and `DivergedError` is raised.
    """
    out = Path(out).expanduser()
    if steps < 1:
        raise ScaleSplitError(f"A rollout needs at least one step, not {steps}.")
    protect_inputs(out, data, buildings)
    check_output(out, overwrite=overwrite)
    folder = existing_folder(out)
    _require_disk(data, steps, folder)
    workspace = Workspace(Budget(memory), model.device, folder)
    scene = Scene(model, data, trajectory, buildings)
    first = scene.start(trajectory, start, wind or WindOptions(), workspace)
    regions = workspace.regions(model.grid, len(model.channels))
    predicted = rollout(model, first.frame, first.static, first.held, steps, workspace)
    if not ranks.leads():
        # The first rank writes, and reports a divergence once the frames before it are safe.
        with contextlib.suppress(DivergedError):
            collections.deque(predicted, maxlen=0)
        return out
    failure = None
    with create_series(
        out,
        grid=data.grid,
        fields=data.fields,
        times=[first.time + model.interval * np.arange(steps + 1)],
        static_channels=data.static_channels,
        source=data,
        source_trajectory=trajectory,
        overwrite=overwrite,
    ) as series:
        for region in regions:
            series.write(first.frame.read(0, region).numpy(force=True), 0, region=region)
            if first.static is not None:
                series.write_static(first.static.read(0, region).numpy(), region=region)
        written = 1
        try:
            for frames in predicted:
                for region in regions:
                    series.write(frames.read(0, region).numpy(force=True), written, region=region)
                written += 1
        except DivergedError as error:
            series.truncate(written)
            failure = DivergedError(f"{error} The {written} frames before it are in {out}.")
    if failure is not None:
        raise failure
    return out


def protect_inputs(out: Path, data: Dataset, *others: str | Path | None) -> None:
    """Refuse an output that would replace the data or another file that is read."""
    protect_input(data, out)
    for path in (Path(other).expanduser() for other in others if other is not None):
        if out.exists() and path.exists() and out.samefile(path):
            raise ScaleSplitError(f"{out} would replace the input {path}; choose another name.")


def existing_folder(out: Path) -> Path:
    return next(parent for parent in out.absolute().parents if parent.exists())


def _require_disk(data: Dataset, steps: int, folder: Path) -> None:
    channels = (steps + 1) * len(data.channels) + len(data.static_channels)
    needed, free = 4 * channels * math.prod(data.shape), shutil.disk_usage(folder).free
    if needed > free:
        raise ScaleSplitError(
            f"{steps} steps need {needed / GIB:.1f} GiB, but {folder} has {free / GIB:.1f} GiB "
            "free; ask for fewer, or for --statistics."
        )
