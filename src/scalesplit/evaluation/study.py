"""Everything that a report says about a model, measured on one bounded set of rollouts."""

from collections.abc import Sequence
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
from scalesplit.evaluation.ensemble import Ensemble
from scalesplit.evaluation.family import CaseScore, Statistic, score_cases
from scalesplit.evaluation.held_out import held_out, rollout_segments
from scalesplit.evaluation.overfitting import Gap, measure_gap
from scalesplit.evaluation.physics.record import Physics
from scalesplit.evaluation.scoring import Corrections
from scalesplit.evaluation.verdict.judgement import Verdict, judge
from scalesplit.evaluation.verdict.long_run import LongRun, run_long
from scalesplit.evaluation.verdict.reference import Reference
from scalesplit.evaluation.views import Views, spread
from scalesplit.execution.surrogate import Surrogate
from scalesplit.execution.workspace import Workspace
from scalesplit.progress import track

# The pairs whose error is taken apart; each costs about two more predictions.
DISSECTED_PAIRS = 3
MOST_STEPS = 100_000
# A model has gained on persistence if its error is at most this share of that one's.
GAIN = 0.95
# A closure gives any networks the right spectrum, so these must do far better than that alone.
LEARNED = 0.5


@dataclass(frozen=True)
class Effort:
    """Bounds on the predictions made; scored rollouts also shorten to fit the test set."""

    # Of a scored rollout; None is the recipe's.
    steps: int | None = None
    # Of the rollout that is judged by its statistics; None suits them to the grid.
    long_steps: int | None = None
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
    methods: list[str]
    one_step: Float[Tensor, "pair measure method channel"]
    rollouts: Float[Tensor, "rollout step measure method channel"]
    # Of each prediction on the grid of the first rollout.
    seconds: list[float]
    # None without a Child.
    decomposition: ErrorDecomposition | None
    # These two follow the first rollout.
    physics: Physics
    views: Views
    long_run: LongRun
    verdict: Verdict
    # None for a model that draws nothing at random.
    ensemble: Ensemble | None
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
    """`listeners` are shown each step of the long rollout."""
    test = held_out(model, data, extrapolate=extrapolate)
    pairs, protocol = test.pairs, model.specification.protocol
    segments = rollout_segments(pairs, effort.steps or protocol.steps, protocol.segment)
    segments = [segments[index] for index in spread(len(segments), effort.rollouts)]
    starts = {segment[0] for segment in segments}
    others = [pair for pair in pairs if pair not in starts]
    chains = segments + [[others[index]] for index in spread(len(others), effort.pairs)]
    dissected = spread(len(chains), DISSECTED_PAIRS)
    compared, trajectory = len(segments[0]), segments[0][0].trajectory

    trained, model = model, model.on(data.grid_of(trajectory))
    physics = Physics(model.problem, compared, workspace.budget)
    workspace = Workspace(workspace.budget, workspace.device, workspace.folder, physics.reserve)
    decomposition = None if model.child is None else ErrorDecomposition(model, workspace)
    solids = data.statics.mask(trajectory)
    up = None if solids is None else vertical_axis(data, solids)
    views, corrections = Views(model.grid, len(model.channels), compared, up), Corrections()
    ensemble = Ensemble(workspace) if model.draws else None
    seconds: list[float] = []
    driver = Driver(trained, data, workspace, test.limits, parent_alone=True)

    def run(index: int, chain: Sequence[Pair]) -> Tensor:
        def dissect(step: RolloutStep) -> None:
            if SURROGATE in step.predictions and step.model.grid == model.grid:
                seconds.append(step.seconds)
                if decomposition and step.step == 1 and index in dissected:
                    decomposition.add(step)

        metrics: list[Metric] = [corrections.add, dissect]
        metrics += [physics.add, views.add] * (index == 0)
        metrics += [ensemble.add] if ensemble and index < len(segments) else []
        return driver.score(chain, metrics)

    tables = [run(*each) for each in track(enumerate(chains), "Scoring", len(chains))]
    one_step = torch.stack([table[0] for table in tables])
    rollouts = torch.stack(tables[: len(segments)])

    # Its starts have been held against the limits above, or have trained the model.
    unchecked = Driver(trained, data, workspace)
    reference = Reference(model.problem, data, trajectory, workspace, physics.uses_shells)
    long_run = run_long(unchecked, reference, pairs, effort.long_steps, listeners)
    seconds += long_run.seconds
    diverged = [int(step) + 1 for step in rollouts[:, :, 0, 0].isinf().nonzero()[:, 1]]
    diverged += [ensemble.diverged_at] if ensemble and ensemble.diverged_at else []
    error, persistence = one_step[:, 0, :2].nanmean(-1).nanmean(0).tolist()
    gains = error <= GAIN * persistence and _has_learned(trained, data, workspace, chains)
    verdict = judge(long_run, gains=gains, other_divergence=min(diverged, default=None))

    statistic = statistic or Statistic(None, model.problem, data)
    checked = Driver(trained, data, workspace, test.limits)
    cases = score_cases(model, checked, pairs, statistic, effort.steps or protocol.steps)
    return Study(
        model=model,
        data=data,
        test_pairs=pairs,
        segments=segments,
        methods=driver.methods,
        one_step=one_step,
        rollouts=rollouts,
        seconds=seconds,
        decomposition=decomposition,
        physics=physics,
        views=views,
        long_run=long_run,
        verdict=verdict,
        ensemble=ensemble,
        corrections=corrections,
        extrapolated=test.exceeded,
        cases=cases,
        statistic=statistic.name,
        gap=measure_gap(model, unchecked),
    )


def _has_learned(
    model: Surrogate, data: Dataset, workspace: Workspace, chains: Sequence[Sequence[Pair]]
) -> bool:
    if model.closure is None:
        return True
    driver = Driver(model.best_from_one_frame(), data, workspace)
    scores = [driver.score(chains[index][:1]) for index in spread(len(chains), DISSECTED_PAIRS)]
    error, persistence = torch.cat(scores)[:, 0].nanmean(-1).nanmean(0).tolist()
    return error <= LEARNED * persistence
