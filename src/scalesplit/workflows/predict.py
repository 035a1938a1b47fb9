"""Writing a rollout to a file."""

import collections
import contextlib
import math
import shutil
from collections.abc import Iterator
from importlib.metadata import version
from numbers import Integral
from pathlib import Path

import numpy as np

from scalesplit.data.dataset import Dataset
from scalesplit.data.writers.inputs import protect_input
from scalesplit.data.writers.series import check_output, create_series
from scalesplit.errors import DivergedError, ScaleSplitError
from scalesplit.execution import ranks
from scalesplit.execution.limits import Limits, interval_mismatch
from scalesplit.execution.matching import open_for, usual_interval
from scalesplit.execution.rollout import Start, rollout, start_from
from scalesplit.execution.storage import as_model
from scalesplit.execution.stores import numpy_dtype
from scalesplit.execution.surrogate import Surrogate, require_members
from scalesplit.execution.workspace import Workspace
from scalesplit.files import user_path
from scalesplit.memory import GIB, MIB, Budget, keep_freed_memory
from scalesplit.model.frames import Frames
from scalesplit.progress import note, track


class Forecast:
    """A model fitted to one trajectory of some data, and the limits that its questions meet."""

    def __init__(
        self,
        model: Surrogate | str | Path,
        data: Dataset | str | Path,
        *,
        trajectory: int = 0,
        extrapolate: bool = False,
        memory: str | int | None = None,
        scratch: Path | None = None,
    ) -> None:
        model = as_model(model)
        self.data, self.trajectory = open_for(model, data, every_frame=True), trajectory
        self.data.frame_count(trajectory)
        self.model = model.on(self.data.grid_of(trajectory))
        self.limits = Limits(extrapolate)
        self.workspace = Workspace(Budget(memory), model.device, scratch)
        # A large grid's regions are just over the default. An older glibc ignores this size.
        keep_freed_memory(64 * MIB)
        # The step that the model takes, and the time between the frames that are given out.
        self.model_interval = self.interval = self._interval()

    def start(self, frame: int) -> Start:
        return start_from(
            self.model, self.data, self.trajectory, frame, self.limits, self.workspace
        )

    def frames(self, start: Start, steps: int) -> Iterator[Frames]:
        """The predicted frames. What the caller writes into one, the next step starts from."""
        if start.forcing is not None:
            # Checked now, from the last, so that a refusal is quick and the output's mark is whole.
            for step in range(steps, -1, -1):
                start.forcing(step)
        predictions = rollout(self.model, start, [self.model_interval] * steps, self.workspace)
        return (each.state for each in track(predictions, "Predicting", steps))

    def mark(self) -> dict[str, object]:
        """What an output records about how it was made."""
        for exceeded in self.limits.exceeded:
            note(f"Extrapolating: {exceeded}")
        precision = str(self.model.operators[-1].network.dtype).removeprefix("torch.")
        return {
            "version": version("scalesplit"),
            "precision": precision,
            "extrapolated": self.limits.exceeded,
        }

    def _interval(self) -> float:
        """The model's own step, unless the data ask for another."""
        problem, data = self.model.problem, self.data.case_data(self.trajectory)[0]
        if data.has_times:
            asked = usual_interval(self.data, self.trajectory)
        else:
            # Frame numbers say nothing of time, but a lag other than training's does.
            trained = (self.model.specification.provenance.origin or {}).get("lag")
            asked = problem.interval * data.lag / (trained or 1) if data.lag > 1 else None
        if asked is None or interval_mismatch(problem, asked, data.name) is None:
            return problem.interval
        self.limits.require_interval(problem, asked, data.name)
        return asked


def write_forecast(
    forecast: Forecast,
    out: Path,
    start: int,
    steps: int,
    members: int | None,
    seed: int | None,
    *,
    overwrite: bool,
) -> Path:
    """Write frame `start` and the `steps` predicted after it, a trajectory for each member."""
    require_members(forecast.model, members, seed)
    check_prediction(forecast, out, steps, members or 1, overwrite=overwrite)
    first = forecast.start(start)
    rollouts = [
        forecast.frames(first.drawing(seed, member), steps) for member in range(members or 1)
    ]
    return write_rollouts(forecast, first, start, rollouts, steps, out, overwrite=overwrite)


def check_prediction(
    forecast: Forecast, out: Path, steps: int, members: int = 1, *, overwrite: bool
) -> None:
    """Refuse an output that cannot be written before any work is spent on it."""
    for name, count in (("step", steps), ("member", members)):
        if not isinstance(count, Integral) or count < 1:
            raise ScaleSplitError(f"A rollout needs at least one {name}, not {count}.")
    data, model, folder = forecast.data, forecast.model, existing_folder(out)
    protect_input(data, out)
    check_output(out, overwrite=overwrite)
    moving = len(data.channels) + len(data.forcing_channels)
    channels = members * ((steps + 1) * moving + len(data.static_channels))
    needed = model.problem.dtype.itemsize * channels * math.prod(model.grid.shape)
    if needed > (free := shutil.disk_usage(folder).free):
        raise ScaleSplitError(
            f"{steps} steps need {needed / GIB:.1f} GiB, but {folder} has {free / GIB:.1f} GiB "
            "free; ask for fewer, or for --statistics."
        )


def write_rollouts(
    forecast: Forecast,
    first: Start,
    frame: int,
    rollouts: list[Iterator[Frames]],
    steps: int,
    out: Path,
    *,
    overwrite: bool,
) -> Path:
    """Write `first`, which has the time of the data's `frame`, and then each rollout from it."""
    model, data, trajectory = forecast.model, forecast.data, forecast.trajectory
    regions = forecast.workspace.regions(model.grid, len(model.channels))
    if not ranks.leads():
        # The first rank writes, and reports a divergence once the frames before it are safe.
        for predicted in rollouts:
            with contextlib.suppress(DivergedError):
                collections.deque(predicted, maxlen=0)
        return out
    times = data.times(trajectory)[frame] + forecast.interval * np.arange(steps + 1)
    failure, kept, announced = None, steps + 1, len(forecast.limits.exceeded)
    with create_series(
        out,
        grid=model.grid,
        fields=data.fields + data.forcing_fields,
        forcing=[field.name for field in data.forcing_fields],
        times=[times] * len(rollouts),
        static_channels=data.static_channels,
        parameters={name: float(value) for name, value in first.parameters.items()},
        dtype=numpy_dtype(model.problem.dtype),
        prediction=forecast.mark(),
        source=data,
        source_trajectory=trajectory,
        overwrite=overwrite,
    ) as series:

        def write(state: Frames, step: int, member: int) -> None:
            stores = [state] if first.forcing is None else [state, first.forcing(step)]
            for region in regions:
                parts = [store.read(0, region).numpy(force=True) for store in stores]
                series.write(np.concatenate(parts) if parts[1:] else parts[0], step, member, region)

        for member, predicted in enumerate(rollouts):
            for region in regions if first.static is not None else ():
                assert first.static is not None
                series.write_static(first.static.read(0, region).numpy(force=True), member, region)
            write(first.state, written := 0, member)
            try:
                for written, state in enumerate(predicted, start=1):
                    write(state, written, member)
            except DivergedError as error:
                if written + 1 < kept:
                    failure, kept = error, written + 1
        series.truncate(kept)
    for exceeded in forecast.limits.exceeded[announced:]:
        note(f"Extrapolating: {exceeded}")
    if failure is not None:
        raise DivergedError(f"{failure} The {kept} frames before it are in {out}.")
    return out


def protect_inputs(out: Path, data: Dataset, *others: str | Path | None) -> None:
    """Refuse an output that would replace the data or another file that is read."""
    protect_input(data, out)
    for path in (user_path(other) for other in others if other is not None):
        if out.exists() and path.exists() and out.samefile(path):
            raise ScaleSplitError(f"{out} would replace the input {path}; choose another name.")


def existing_folder(out: Path) -> Path:
    return next(parent for parent in out.absolute().parents if parent.exists())
