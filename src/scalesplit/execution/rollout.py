"""The one rollout. It never needs a whole frame in memory."""

import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from scalesplit.data.dataset import Dataset
from scalesplit.data.solids import Mask
from scalesplit.errors import ScaleSplitError
from scalesplit.execution.geometries import geometry_digest
from scalesplit.execution.inflows import require_inflow
from scalesplit.execution.limits import Limits, require_bounded
from scalesplit.execution.moments import Moments
from scalesplit.execution.pairs import earlier_frames
from scalesplit.execution.stores import stored_forcing, stored_frames, stored_static
from scalesplit.execution.workspace import Workspace
from scalesplit.hardware import can_compile, compilation
from scalesplit.model.closure.closure import Step
from scalesplit.model.executor import Executor
from scalesplit.model.frames import Frames, UniformFrames
from scalesplit.model.noise import NoiseFrames
from scalesplit.model.split import Prediction, SplitModel

# Compiling takes up to a minute and saves a quarter of a step at least, where it saves anything.
SECONDS_WORTH_COMPILING = 240.0


@dataclass(frozen=True)
class Start:
    """All that a rollout is told. Each field is row 0 of its frames."""

    state: Frames
    static: Frames | None = None
    previous: Frames | None = None
    parameters: Mapping[str, float | Tensor] = field(default_factory=dict)
    # The prescribed fields after so many steps.
    forcing: Callable[[int], Frames] | None = None
    forced_steps: int | None = None
    # Of the random draws; None gives the best estimate.
    seed: tuple[int, ...] | None = None
    # The steps that led to this state, from which the forcing and the draws go on.
    elapsed: int = 0
    # What the closure remembers of the steps before.
    memory: Frames | None = None

    def held(self, workspace: Workspace) -> "Start":
        """With its frames in memory, where they fit."""
        return replace(
            self,
            state=workspace.hold(self.state),
            static=self.static and workspace.hold(self.static),
            previous=self.previous and workspace.hold(self.previous),
        )

    def drawing(self, seed: int | None, member: int = 0, entry: int = 0) -> "Start":
        """As one member of an ensemble, for one entry of a batch."""
        return replace(self, seed=None if seed is None else (seed, member, entry))

    def advanced(self, model: SplitModel, prediction: Prediction) -> "Start":
        """One step on."""
        previous = self.state if model.specification.architecture.previous else None
        state, memory = prediction.state, prediction.memory
        return replace(
            self, state=state, previous=previous, memory=memory, elapsed=self.elapsed + 1
        )

    def recalled(self, model: SplitModel, executor: Executor) -> "Start":
        """With the closure's memory of the step from the previous frame to this state."""
        if model.closure is None or not model.recalls or self.previous is None:
            return self
        earlier = replace(self, state=self.previous, previous=None, seed=None)
        forecast = model.step(earlier.sources(model, 0, model.interval), executor).state
        step = Step(self.previous, forecast, self.static)
        return replace(self, previous=None, memory=model.closure.recall(step, self.state, executor))

    def within_forcing(self, steps: int) -> int:
        """So many steps, or as many as the forcing is known for."""
        return steps if self.forced_steps is None else min(steps, self.forced_steps)

    def sources(self, model: SplitModel, step: int, interval: float) -> dict[str, Frames]:
        """The named inputs of a step from this state, which lies `step` steps into the rollout."""
        problem, design, grid = model.problem, model.specification.architecture, model.grid

        def uniform(*values: float | Tensor, dtype: torch.dtype = torch.float32) -> Frames:
            row = [torch.as_tensor(value, dtype=dtype, device=model.device) for value in values]
            return UniformFrames(torch.stack(row)[None], grid)

        sources = {"state": self.state, "interval": uniform(problem.ratio(interval))}
        if self.static is not None:
            sources["static"] = self.static
        if design.previous:
            sources["previous"] = self.previous or self.state
            sources["has_previous"] = uniform(self.previous is not None)
        if self.forcing is not None:
            sources |= {"forcing": self.forcing(step), "next_forcing": self.forcing(step + 1)}
        if problem.varied:
            values = (self.parameters[name] for name in problem.varied)
            sources["parameters"] = uniform(*values, dtype=torch.float64)
        if design.noise_channels and self.seed is None:
            sources["noise"] = uniform(*[0] * design.noise_channels)
        elif design.noise_channels and self.seed is not None:
            sources["noise"] = NoiseFrames([(*self.seed, step)], grid, design.noise_channels)
        if self.memory is not None:
            sources["memory"] = self.memory
        if model.closure is not None and self.seed is not None:
            sources["draws"] = NoiseFrames([(*self.seed, step)], grid, len(model.channels))
        return sources


def start_from(
    model: SplitModel,
    data: Dataset,
    trajectory: int,
    frame: int,
    limits: Limits | None,
    workspace: Workspace | None = None,
) -> Start:
    """From a frame of data that `matching` has fitted to the model, checked against `limits`."""
    count, problem = data.frame_count(trajectory), model.problem
    if not -count <= frame < count:
        raise ScaleSplitError(f"{data.name} has frames 0 to {count - 1}, and no frame {frame}.")
    frame, earlier = frame % count, earlier_frames(data, trajectory)
    later = {start: end for end, start in earlier.items()}
    chain = [frame]
    while problem.forcing and chain[-1] in later:
        chain.append(later[chain[-1]])

    def forcing(step: int) -> Frames:
        if step >= len(chain):
            raise ScaleSplitError(
                f"{data.name} holds the forcing for {len(chain) - 1} steps after frame {frame}; "
                "ask for no more, or begin at an earlier frame with --start."
            )
        frames = stored_forcing(data, [(trajectory, chain[step])], problem.dtype)
        return frames if limits is None else limits.checked_forcing(model, frames, step)

    def stored(index: int) -> Frames:
        return stored_frames(data, [(trajectory, index)], problem.dtype)

    # A typed parameter may not be the one that led from the previous frame to this one.
    overruled = not problem.varied.keys().isdisjoint(_typed(data, trajectory))
    takes_previous = model.gains_from_previous and frame in earlier and not overruled
    start = Start(
        stored(frame),
        stored_static(data, [trajectory]),
        stored(earlier[frame]) if takes_previous else None,
        data.parameters(trajectory),
        forcing if problem.forcing else None,
        len(chain) - 1 if problem.forcing else None,
    )
    if workspace is not None:
        workspace.read_ahead(start.state)
    if limits is not None:
        solids = data.statics.mask(trajectory)
        if problem.has_solids:
            limits.require_geometry(model, geometry_digest(solids), data.name)
        require_taught(model, data, trajectory, frame, start, solids, limits)
    if start.previous is not None and not _is_finite(start.previous):
        return replace(start, previous=None)
    return start


def require_taught(
    model: SplitModel,
    data: Dataset,
    trajectory: int,
    frame: int,
    start: Start,
    solids: Mask | None,
    limits: Limits,
) -> None:
    """Hold the parameters, the state and the inflow of a start from this frame against `limits`."""
    typed = _typed(data, trajectory)
    limits.require_parameters(model.problem, data.parameters(trajectory), typed, data.name)
    name = f"{frame % data.frame_count(trajectory)} of {data.name}"
    limits.require_state(model, start.state, start.static, f"Frame {name}")
    if model.problem.has_solids:
        require_inflow(model, data, start.state, start.static, solids, limits, f"frame {name}")


def _typed(data: Dataset, trajectory: int) -> Collection[str]:
    return data.case_data(trajectory)[0].store.options.parameters or ()


def _is_finite(frames: Frames) -> bool:
    return bool(Moments.of(frames, 0).result()[0].isfinite().all())


def rollout(
    model: SplitModel,
    start: Start,
    intervals: Sequence[float] | np.ndarray,
    workspace: Workspace,
    *,
    may_compile: bool = True,
) -> Iterator[Prediction]:
    """Yield each step's prediction, whose frame is the caller's to read or change.

    Raises `DivergedError` instead of yielding a frame that has blown up.
    """
    with torch.no_grad():
        start = start.held(workspace).recalled(model, workspace)
    compiled = False
    gains = any(operator.network.gains_by_compiling(model.device) for operator in model.operators)
    for step, interval in enumerate(intervals):
        began = time.perf_counter()
        with torch.no_grad(), compilation(compiled):
            prediction = model.step(start.sources(model, start.elapsed, interval), workspace)
        # The first step also pays for libraries setting themselves up.
        if step == 1 and gains and may_compile:
            left = (time.perf_counter() - began) * (len(intervals) - 2)
            compiled = left > SECONDS_WORTH_COMPILING and can_compile(model.device.type)
        for region in workspace.regions(model.grid, len(model.channels)):
            require_bounded(model, prediction.state.read(0, region), start.elapsed + 1)
        start = start.advanced(model, prediction)
        yield prediction
