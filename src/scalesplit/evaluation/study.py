"""Everything that a report says about a model, measured on one bounded set of rollouts."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor

from scalesplit.data.dataset import Dataset, Pair
from scalesplit.errors import ScaleSplitError
from scalesplit.evaluation.decomposition import ErrorDecomposition
from scalesplit.evaluation.following import (
    PARENT_ALONE,
    PERSISTENCE,
    SURROGATE,
    RolloutStep,
    follow,
    without_child,
)
from scalesplit.evaluation.physics.record import Physics
from scalesplit.evaluation.scoring import rollout_segments, unseen_pairs
from scalesplit.evaluation.stability import Stability
from scalesplit.evaluation.views import Views, spread
from scalesplit.execution.surrogate import Surrogate
from scalesplit.execution.workspace import Workspace
from scalesplit.hardware import LazyCompile
from scalesplit.progress import progress_bar
from scalesplit.wind.rollouts.site import vertical_axis

# The pairs whose error is taken apart; each costs about two more predictions.
DISSECTED_PAIRS = 3
# Seconds of prediction before a study compiles.
PATIENCE = 60.0
MOST_STEPS = 100_000

Observer = Callable[[RolloutStep], None]


@dataclass(frozen=True)
class Effort:
    """Bounds on the predictions made; scored rollouts also shorten to fit the test set."""

    # Of a scored rollout; None is the recipe's.
    steps: int | None = None
    # Of the first rollout, which goes on without a truth.
    long_steps: int = 45
    rollouts: int = 2
    # Scored over one step, besides the rollouts' first.
    pairs: int = 16

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None and not 1 <= value <= MOST_STEPS:
                raise ScaleSplitError(f"{name} must be from 1 to {MOST_STEPS:,}, not {value}.")


@dataclass(frozen=True)
class Study:
    model: Surrogate
    data: Dataset
    test_pairs: list[Pair]
    segments: list[list[Pair]]
    long_steps: int
    methods: list[str]
    one_step: Float[Tensor, "pair measure method channel"]
    rollouts: Float[Tensor, "rollout step measure method channel"]
    # Of each prediction.
    seconds: list[float]
    # None without a Child.
    decomposition: ErrorDecomposition | None
    # These three follow the first rollout.
    physics: Physics
    stability: Stability
    views: Views


def run_study(
    model: Surrogate,
    data: Dataset,
    workspace: Workspace,
    effort: Effort,
    listeners: Sequence[Observer] = (),
) -> Study:
    """`listeners` are shown each step of the first rollout."""
    pairs, protocol = unseen_pairs(model, data), model.specification.protocol
    segments = rollout_segments(pairs, effort.steps or protocol.steps, protocol.segment)
    segments = [segments[index] for index in spread(len(segments), effort.rollouts)]
    starts = {segment[0] for segment in segments}
    others = [pair for pair in pairs if pair not in starts]
    chains = segments + [[others[index]] for index in spread(len(others), effort.pairs)]
    dissected = spread(len(chains), DISSECTED_PAIRS)
    compared = len(segments[0])
    long_steps = max(effort.long_steps, compared)

    alone = without_child(model)
    methods = [SURROGATE, PERSISTENCE] + [PARENT_ALONE] * (alone is not None)
    physics = Physics(model.problem, compared, long_steps, workspace.budget)
    workspace = Workspace(workspace.budget, workspace.device, workspace.folder, physics.reserve)
    decomposition = None if model.child is None else ErrorDecomposition(model, workspace)
    solids = data.statics.mask(segments[0][0].trajectory)
    up = None if solids is None else vertical_axis(data, solids)
    stability, views = Stability(workspace), Views(model.grid, len(model.channels), compared, up)
    seconds: list[float] = []
    total = sum(map(len, chains)) + long_steps - compared

    def run(index: int, chain: Sequence[Pair], show: Callable[[float], None]) -> Tensor:
        scores, first = [], index == 0
        observers: list[Observer] = [stability.add, physics.add, views.add, *listeners] * first
        steps = long_steps * first
        for moment in follow(model, data, chain, workspace, parent_alone=alone, steps=steps):
            if moment.truth is not None:
                _require_finite(moment, data, chain)
                scores.append(moment.scores(methods))
            for observe in observers:
                observe(moment)
            if SURROGATE in moment.predictions:
                seconds.append(moment.seconds)
                if decomposition and moment.step == 1 and index in dissected:
                    decomposition.add(moment)
            show(len(seconds) / total)
        stability.close()
        return torch.stack(scores)

    with progress_bar("Measuring") as show:
        tables = [run(index, chain, show) for index, chain in enumerate(chains)]
    return Study(
        model=model,
        data=data,
        test_pairs=pairs,
        segments=segments,
        long_steps=long_steps,
        methods=methods,
        one_step=torch.stack([table[0] for table in tables]),
        rollouts=torch.stack(tables[: len(segments)]),
        seconds=seconds,
        decomposition=decomposition,
        physics=physics,
        stability=stability,
        views=views,
    )


def _require_finite(moment: RolloutStep, data: Dataset, chain: Sequence[Pair]) -> None:
    """Bad data must not pass for a diverged model."""
    _, truth, start = moment.errors[PERSISTENCE].squares.isfinite().all(1)
    if not (truth and start):
        frame = chain[moment.step - 1].end if start else chain[0].start
        raise ScaleSplitError(
            f"Frame {frame} of trajectory {chain[0].trajectory} of {data.name} holds NaN or "
            "infinite values."
        )


@contextlib.contextmanager
def patient(model: Surrogate) -> Iterator[None]:
    """Put off compiling, which a short study would never repay."""
    usual = [operator.patience for operator in model.operators]
    for operator in model.operators:
        operator.patience = LazyCompile(PATIENCE)
    try:
        yield
    finally:
        for operator, patience in zip(model.operators, usual, strict=True):
            operator.patience = patience
