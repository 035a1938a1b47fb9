"""The one scoring driver: rollouts beside the simulation, shown step by step to any metric."""

import contextlib
import functools
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import torch
from jaxtyping import Float
from torch import Tensor

from scalesplit.data.constraints.kinds import Constraints
from scalesplit.data.dataset import Dataset, Pair
from scalesplit.errors import DivergedError, ScaleSplitError
from scalesplit.evaluation.errors import ErrorSums, compare
from scalesplit.execution.limits import Limits
from scalesplit.execution.rollout import Start, rollout, start_from
from scalesplit.execution.stores import stored_frames
from scalesplit.execution.surrogate import Surrogate
from scalesplit.execution.workspace import Workspace
from scalesplit.model.frames import Frames
from scalesplit.model.split import Prediction

SURROGATE, PERSISTENCE, PARENT_ALONE = "surrogate", "persistence", "Parent alone"
SIMULATION, ERROR = "simulation", "error"
MEASURES = ("nmse", "nrmse", "vrmse", "correlation")


@dataclass(frozen=True)
class RolloutStep:
    """One step of a rollout. A method that has diverged is missing from `predictions`."""

    # The model, on this trajectory's grid.
    model: Surrogate
    # The trajectory and the frame that the rollout began at, and all that it was told there.
    start: tuple[int, int]
    given: Start
    step: int
    interval: float
    # None past the simulation's last frame, and `errors` is then empty.
    truth: Frames | None
    predictions: dict[str, Frames]
    errors: dict[str, ErrorSums]
    # What was added to each of the surrogate's channels to hold its mean.
    correction: Float[Tensor, " channel"] | None
    # By kind of constraint, the root mean square of what it moved each of them by.
    adjustments: Mapping[str, Float[Tensor, " channel"]]
    # How long the surrogate took over this step.
    seconds: float

    @property
    def solids(self) -> Frames | None:
        """The static inputs, if their first channel marks solids."""
        return self.given.static if self.model.problem.has_solids else None

    def scores(self, methods: Sequence[str]) -> Float[Tensor, "measure method channel"]:
        """After a divergence, errors are infinite and the correlation is zero."""
        shape = len(MEASURES), len(methods), self.predictions[PERSISTENCE].channels
        table = torch.full(shape, torch.inf, dtype=torch.float64)
        table[MEASURES.index("correlation")] = 0
        for column, method in enumerate(methods):
            if sums := self.errors.get(method):
                table[:, column] = torch.stack([getattr(sums, name) for name in MEASURES])
        return table


Metric = Callable[[RolloutStep], None]


class Driver:
    """`limits` are held against each start; None is for the model's own data."""

    def __init__(
        self,
        model: Surrogate,
        data: Dataset,
        workspace: Workspace,
        limits: Limits | None = None,
        *,
        parent_alone: bool = False,
    ) -> None:
        self.data, self.workspace, self.limits = data, workspace, limits
        self.model_on = functools.cache(model.on)
        self.parent_alone = parent_alone and len(model.operators) == 2
        self.methods = [SURROGATE, PERSISTENCE] + [PARENT_ALONE] * self.parent_alone

    def score(
        self, chain: Sequence[Pair], metrics: Sequence[Metric] = ()
    ) -> Float[Tensor, "step measure method channel"]:
        """The errors along a chain of pairs. The metrics see every step."""
        scores = []
        for step in self.rollout(chain):
            scores.append(step.scores(self.methods))
            for metric in metrics:
                metric(step)
        return torch.stack(scores)

    def rollout(
        self, chain: Sequence[Pair], steps: int = 0, seed: tuple[int, ...] | None = None
    ) -> Iterator[RolloutStep]:
        """Roll out along `chain`, and on without a truth if `steps` is longer than that."""
        data, workspace, origin = self.data, self.workspace, (chain[0].trajectory, chain[0].start)
        model = self.model_on(data.grid_of(origin[0]))
        given = replace(start_from(model, data, *origin, self.limits), seed=seed).held(workspace)
        known = [pair.interval for pair in chain]
        intervals = known + [model.interval] * (given.within_forcing(steps) - len(chain))
        rollouts = {SURROGATE: rollout(model, given, intervals, workspace)}
        if self.parent_alone:
            alone = model.twin()
            alone.child = alone.bulk = alone.closure = None
            alone.constraints = Constraints()
            rollouts[PARENT_ALONE] = rollout(alone, given, known, workspace)
        for index, interval in enumerate(intervals):
            made, seconds = {PERSISTENCE: Prediction(given.state)}, {}
            for method, predictions in rollouts.items():
                began = time.perf_counter()
                with contextlib.suppress(DivergedError, StopIteration):
                    made[method] = next(predictions)
                seconds[method] = time.perf_counter() - began
            states = {method: prediction.state for method, prediction in made.items()}
            truth, errors = None, {}
            if index < len(chain):
                place = origin[0], chain[index].end
                truth = workspace.hold(stored_frames(data, [place], model.problem.dtype))
                solids = given.static if model.problem.has_solids else None
                errors = compare(states, truth, solids, workspace)
                self._require_finite(errors[PERSISTENCE], origin, place[1])
            _, correction, adjustments, _ = made.get(SURROGATE, made[PERSISTENCE])
            yield RolloutStep(
                model,
                origin,
                given,
                index + 1,
                interval,
                truth,
                states,
                errors,
                correction,
                adjustments,
                seconds[SURROGATE],
            )

    def _require_finite(self, persistence: ErrorSums, origin: tuple[int, int], end: int) -> None:
        """Bad data must not pass for a diverged model."""
        _, truth, start = persistence.squares.isfinite().all(1)
        if not (truth and start):
            raise ScaleSplitError(
                f"Frame {origin[1] if truth else end} of trajectory {origin[0]} of "
                f"{self.data.name} holds NaN or infinite values."
            )
