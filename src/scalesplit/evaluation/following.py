"""Following a rollout step by step beside the simulation."""

import contextlib
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor

from scalesplit.data.dataset import Dataset, Pair
from scalesplit.errors import DivergedError
from scalesplit.evaluation.errors import ErrorSums, compare
from scalesplit.execution.forecaster import Forecaster
from scalesplit.execution.frames import Frames
from scalesplit.execution.pairs import stored_frames, stored_static
from scalesplit.execution.rollout import stream_rollout
from scalesplit.execution.surrogate import Surrogate
from scalesplit.execution.workspace import Workspace

SURROGATE, PERSISTENCE, PARENT_ALONE = "surrogate", "persistence", "Parent alone"
SIMULATION, ERROR = "simulation", "error"
MEASURES = ("nmse", "nrmse", "vrmse", "correlation")


@dataclass(frozen=True)
class RolloutStep:
    """One step of a rollout. A method that has diverged is missing from `predictions`."""

    # The trajectory and the frame that the rollout began at.
    start: tuple[int, int]
    step: int
    interval: float
    static: Frames | None
    # The static inputs again, if their first channel marks solids.
    solids: Frames | None
    # None past the simulation's last frame, and `errors` is then empty.
    truth: Frames | None
    predictions: dict[str, Frames]
    errors: dict[str, ErrorSums]
    # How long the surrogate took over this step.
    seconds: float

    def scores(self, methods: Sequence[str]) -> Float[Tensor, "measure method channel"]:
        """After a divergence, errors are infinite and the correlation is zero."""
        shape = len(MEASURES), len(methods), self.predictions[PERSISTENCE].channels
        table = torch.full(shape, torch.inf, dtype=torch.float64)
        table[MEASURES.index("correlation")] = 0
        for column, method in enumerate(methods):
            if sums := self.errors.get(method):
                table[:, column] = torch.stack([getattr(sums, name) for name in MEASURES])
        return table


def follow(
    model: Forecaster,
    data: Dataset,
    segment: Sequence[Pair],
    workspace: Workspace,
    *,
    parent_alone: Surrogate | None = None,
    steps: int = 0,
) -> Iterator[RolloutStep]:
    """Roll out along `segment`, and on without a truth if `steps` is longer than that."""
    trajectory = segment[0].trajectory
    origin = trajectory, segment[0].start
    start = workspace.hold(stored_frames(data, [origin]))
    static = stored_static(data, [trajectory])
    static = static and workspace.hold(static)
    solids = static if model.problem.has_solids else None
    known = [pair.interval for pair in segment]
    intervals = known + [model.interval] * (steps - len(segment))
    rollouts = {SURROGATE: stream_rollout(model, start, static, intervals, workspace)}
    if parent_alone is not None:
        rollouts[PARENT_ALONE] = stream_rollout(parent_alone, start, static, known, workspace)
    for index, interval in enumerate(intervals):
        predictions, seconds = {PERSISTENCE: start}, {}
        for method, rollout in rollouts.items():
            began = time.perf_counter()
            with contextlib.suppress(DivergedError, StopIteration):
                predictions[method] = next(rollout)
            seconds[method] = time.perf_counter() - began
        truth, errors = None, {}
        if index < len(segment):
            truth = workspace.hold(stored_frames(data, [(trajectory, segment[index].end)]))
            errors = compare(predictions, truth, solids, workspace)
        taken = seconds[SURROGATE]
        yield RolloutStep(
            origin, index + 1, interval, static, solids, truth, predictions, errors, taken
        )


def without_child(model: Surrogate) -> Surrogate | None:
    """The model's Parent as a surrogate of its own; None unless it has a Parent and a Child."""
    if model.parent is None or model.child is None:
        return None
    architecture = model.specification.architecture.model_copy(
        update={"child": None, "bulk": False}
    )
    with torch.random.fork_rng(devices=[]):
        alone = Surrogate(model.specification.model_copy(update={"architecture": architecture}))
    alone.parent = model.parent
    return alone
