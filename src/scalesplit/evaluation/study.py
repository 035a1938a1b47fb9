"""Everything that a report says about a model, measured on one bounded set of rollouts."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor

from scalesplit.data.dataset import Dataset, Pair
from scalesplit.data.vertical import vertical_axis
from scalesplit.errors import ScaleSplitError
from scalesplit.evaluation.decomposition import ErrorDecomposition
from scalesplit.evaluation.driver import (
    SURROGATE,
    Driver,
    Metric,
    RolloutStep,
)
from scalesplit.evaluation.family import CaseScore, Statistic, score_cases
from scalesplit.evaluation.held_out import held_out, rollout_segments
from scalesplit.evaluation.overfitting import Gap, measure_gap
from scalesplit.evaluation.physics.record import Physics
from scalesplit.evaluation.scoring import Corrections
from scalesplit.evaluation.stability import Stability
from scalesplit.evaluation.views import Views, spread
from scalesplit.execution.rollout import start_from
from scalesplit.execution.surrogate import Surrogate
from scalesplit.execution.workspace import Workspace
from scalesplit.progress import progress_bar

# The pairs whose error is taken apart; each costs about two more predictions.
DISSECTED_PAIRS = 3
MOST_STEPS = 100_000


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
    # Of each prediction on the grid of the first rollout.
    seconds: list[float]
    # None without a Child.
    decomposition: ErrorDecomposition | None
    # These three follow the first rollout.
    physics: Physics
    stability: Stability
    views: Views
    corrections: Corrections
    # The limits of the training data that the test data exceed.
    extrapolated: list[str]
    # Empty unless the data are a family of cases.
    cases: list[CaseScore]
    statistic: str
    # Between the errors on training and on validation frames.
    gap: Gap | None


def run_study(
    model: Surrogate,
    data: Dataset,
    workspace: Workspace,
    effort: Effort,
    listeners: Sequence[Metric] = (),
    extrapolate: bool = False,
    statistic: Statistic | None = None,
) -> Study:
    """`listeners` are shown each step of the first rollout."""
    test = held_out(model, data, extrapolate=extrapolate)
    pairs, protocol = test.pairs, model.specification.protocol
    segments = rollout_segments(pairs, effort.steps or protocol.steps, protocol.segment)
    segments = [segments[index] for index in spread(len(segments), effort.rollouts)]
    starts = {segment[0] for segment in segments}
    others = [pair for pair in pairs if pair not in starts]
    chains = segments + [[others[index]] for index in spread(len(others), effort.pairs)]
    dissected = spread(len(chains), DISSECTED_PAIRS)
    compared = len(segments[0])

    trained, model = model, model.on(data.grid_of(segments[0][0].trajectory))
    first = start_from(model, data, *segments[0][0][:2], None)
    long_steps = max(first.within_forcing(effort.long_steps), compared)
    physics = Physics(model.problem, compared, long_steps, workspace.budget)
    workspace = Workspace(workspace.budget, workspace.device, workspace.folder, physics.reserve)
    decomposition = None if model.child is None else ErrorDecomposition(model, workspace)
    solids = data.statics.mask(segments[0][0].trajectory)
    up = None if solids is None else vertical_axis(data, solids)
    stability, views = Stability(workspace), Views(model.grid, len(model.channels), compared, up)
    seconds: list[float] = []
    total = sum(map(len, chains)) + long_steps - compared

    driver = Driver(trained, data, workspace, test.limits, parent_alone=True)
    corrections, made = Corrections(), itertools.count(1)

    def run(index: int, chain: Sequence[Pair], show: Callable[[float], None]) -> Tensor:
        def dissect(step: RolloutStep) -> None:
            if SURROGATE in step.predictions and step.model.grid.shape == model.grid.shape:
                seconds.append(step.seconds)
                if (
                    decomposition
                    and step.step == 1
                    and index in dissected
                    and step.model.grid == model.grid
                ):
                    decomposition.add(step)
            show(next(made) / total)

        first = index == 0
        on_first: list[Metric] = [stability.add, physics.add, views.add, *listeners]
        scores = driver.score(
            chain, [*on_first * first, corrections.add, dissect], long_steps * first
        )
        stability.close()
        return scores

    with progress_bar("Measuring") as show:
        tables = [run(index, chain, show) for index, chain in enumerate(chains)]
    plain = Driver(trained, data, workspace, test.limits)
    statistic = statistic or Statistic(None, model.problem, data)
    cases = score_cases(model, plain, pairs, statistic, effort.steps or protocol.steps)
    return Study(
        model=model,
        data=data,
        test_pairs=pairs,
        segments=segments,
        long_steps=long_steps,
        methods=driver.methods,
        one_step=torch.stack([table[0] for table in tables]),
        rollouts=torch.stack(tables[: len(segments)]),
        seconds=seconds,
        decomposition=decomposition,
        physics=physics,
        stability=stability,
        views=views,
        corrections=corrections,
        extrapolated=test.exceeded,
        cases=cases,
        statistic=statistic.name,
        gap=measure_gap(model, Driver(trained, data, workspace)),
    )
