"""The error and one statistic in each case of a family, such as a range of viscosities."""

import contextlib
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch

from scalesplit.data import splits
from scalesplit.data.dataset import Dataset, Pair
from scalesplit.data.fields import VELOCITY, Field, channel_slices
from scalesplit.errors import ScaleSplitError
from scalesplit.evaluation.driver import SURROGATE, Driver, RolloutStep
from scalesplit.evaluation.held_out import held_out, rollout_segments, unseen
from scalesplit.evaluation.physics import turbulence
from scalesplit.evaluation.physics.gradients import gradient_samples
from scalesplit.evaluation.physics.profiles import Profiler
from scalesplit.evaluation.views import spread
from scalesplit.grid.regions import whole
from scalesplit.model.frames import Frames
from scalesplit.model.specification import Problem
from scalesplit.model.split import SplitModel

HELD_OUT, ON_TEST, ON_VALIDATION = (
    "held-out case",
    "trained case, test frames",
    "trained case, validation frames",
)
OF_VELOCITY = ("energy", "enstrophy", "dissipation", "skewness", "flatness")
# How many channels each takes.
OF_CHANNELS = {"mean": 1, "variance": 1, "covariance": 2}
# Of each role; the held-out and the trained cases are counted apart.
MOST_CASES = 12
PAIRS_A_CASE = 4

# Takes a (channel, x, y, z) frame in physical units.
UserStatistic = Callable[[np.ndarray], float]


class Statistic:
    """One number of a frame, chosen by a name such as "enstrophy" or "covariance:w,T"."""

    def __init__(self, choice: str | UserStatistic | None, problem: Problem, data: Dataset) -> None:
        self.fields, self.function = problem.fields, choice if callable(choice) else None
        self.velocity = channel_slices(problem.fields).get(Field(VELOCITY, 1))
        if callable(choice):
            self.name = getattr(choice, "__name__", "statistic").strip("<>")
            return
        usual = "enstrophy" if self.velocity else f"variance:{problem.channels[0]}"
        self.name = str(choice or usual).strip()
        self.kind, _, listed = (part.strip() for part in self.name.partition(":"))
        self.kind = self.kind.lower()
        names = [part.strip() for part in listed.split(",")]
        names = [listed] if OF_CHANNELS.get(self.kind) == 1 else names
        self.channels = [problem.channels.index(name) for name in names if name in problem.channels]
        of_velocity = self.kind in OF_VELOCITY and self.velocity and not listed
        if not (of_velocity or OF_CHANNELS.get(self.kind) == len(self.channels) == len(names)):
            raise ScaleSplitError(
                f"There is no statistic '{self.name}'; choose "
                + "".join(f"{name}, " for name in OF_VELOCITY if self.velocity)
                + "mean:CHANNEL, variance:CHANNEL or covariance:CHANNEL,CHANNEL. The channels are "
                f"{', '.join(problem.channels)}."
            )
        cases = map(data.parameters, range(data.trajectory_count))
        if self.kind == "dissipation" and not all("viscosity" in case for case in cases):
            raise ScaleSplitError(
                "The dissipation needs a parameter named viscosity; choose enstrophy instead."
            )

    def of(self, frames: Frames, step: RolloutStep) -> float:
        if self.function is not None:
            state = frames.read(0, whole(frames.grid.shape)).numpy(force=True)
            return float(self.function(state.copy()))
        if self.kind in OF_VELOCITY:
            assert self.velocity is not None
            found = turbulence.averages(gradient_samples(frames, self.velocity, step.solids))
            if self.kind == "dissipation":
                return 2 * float(step.given.parameters["viscosity"]) * found.enstrophy
            return getattr(found, self.kind)
        profiler = Profiler(self.fields, frames, step.solids)
        one, other = self.channels[0], self.channels[-1]
        profiler.pairs[profiler.channels :] = [(one, other)]
        moments = profiler.measure(frames).moments[()]
        return float(
            profiler.means(moments)[one]
            if self.kind == "mean"
            else profiler.covariances(moments)[-1]
        )


class CaseScore(NamedTuple):
    name: str
    parameters: dict[str, float]
    shape: tuple[int, int, int]
    role: str
    # One-step NMSE, over so many pairs.
    error: float
    persistence: float
    pairs: int
    # The statistic's mean over the frames of one rollout; NaN if that diverged.
    predicted: float
    simulated: float
    steps: int


def score_cases(
    model: SplitModel, driver: Driver, test: list[Pair], statistic: Statistic, steps: int
) -> list[CaseScore]:
    """Empty for a lone case. A case with no test frames is scored on its validation frames."""
    data, record = driver.data, model.specification.provenance
    everything = splits.pairs_by_case(
        data, (pair for index in range(data.trajectory_count) for pair in data.pairs(index))
    )
    if len(everything) < 2:
        return []
    tested, validated = splits.pairs_by_case(data, test), {}
    # Data other than the model's own have no validation frames.
    with contextlib.suppress(ScaleSplitError):
        validated = splits.pairs_by_case(data, held_out(model, data, "validation", True).pairs)

    def is_new(case: int) -> bool:
        seen = set(record.seen_frames)
        return unseen(data, everything[case], seen, record.coarse_shapes) == everything[case]

    scores = []
    for group in (tested, {case: validated[case] for case in validated.keys() - tested.keys()}):
        cases = sorted(group, key=lambda case: sorted(_parameters(data, group[case]).items()))
        for case in (cases[index] for index in spread(len(cases), MOST_CASES)):
            role = HELD_OUT if is_new(case) else ON_TEST if group is tested else ON_VALIDATION
            scores.append(_score(driver, group[case], role, statistic, steps))
    return sorted(scores, key=lambda score: (sorted(score.parameters.items()), score.name))


def _parameters(data: Dataset, pairs: list[Pair]) -> dict[str, float]:
    return data.parameters(pairs[0].trajectory)


def _score(
    driver: Driver, pairs: list[Pair], role: str, statistic: Statistic, steps: int
) -> CaseScore:
    data, chain, values = driver.data, rollout_segments(pairs, steps)[0], []

    def gather(step: RolloutStep) -> None:
        both = step.predictions.get(SURROGATE), step.truth
        values.append([math.nan if one is None else statistic.of(one, step) for one in both])

    others = [pair for pair in pairs if pair != chain[0]]
    tables = [driver.score(chain, [gather])]
    tables += [driver.score([others[index]]) for index in spread(len(others), PAIRS_A_CASE - 1)]
    error, persistence = torch.stack([table[0, 0, :2] for table in tables]).nanmean(-1).mean(0)
    predicted, simulated = np.mean(values, 0).tolist()
    trajectory = chain[0].trajectory
    return CaseScore(
        data.case_name(data.case_of(trajectory)),
        data.parameters(trajectory),
        data.grid_of(trajectory).shape,
        role,
        float(error),
        float(persistence),
        len(tables),
        predicted,
        simulated,
        len(chain),
    )
