"""Long rollouts through buildings, with their statistics beside the simulation's."""

import contextlib
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from scalesplit.data.dataset import Dataset, Pair
from scalesplit.errors import DivergedError, ScaleSplitError
from scalesplit.evaluation.driver import SURROGATE, RolloutStep
from scalesplit.evaluation.held_out import HeldOut, held_out
from scalesplit.execution.limits import Limits
from scalesplit.execution.rollout import Start
from scalesplit.execution.stores import stored_frames
from scalesplit.execution.surrogate import Surrogate
from scalesplit.execution.workspace import Workspace
from scalesplit.wind.climate.comfort import SAME_DIRECTION, Climate
from scalesplit.wind.climate.rose import read_wind_rose
from scalesplit.wind.climate.sectors import angle_between
from scalesplit.wind.rollouts.forecast import WindForecast
from scalesplit.wind.rollouts.inflow import Inflow, measure_inflow
from scalesplit.wind.rollouts.limits import require_scalable
from scalesplit.wind.rollouts.options import WindOptions
from scalesplit.wind.rollouts.scene import Scene
from scalesplit.wind.rollouts.statistics import Agreement, WindStatistics, agreement
from scalesplit.wind.rollouts.survey import Map, Survey
from scalesplit.wind.rollouts.training_map import TrainingMaps
from scalesplit.workflows.predict import Forecast

# By default the winds of a study share this many steps, but each gets enough for a deviation.
TOTAL_STEPS = 40
FEWEST_STEPS = 10
QUANTITIES = ("mean", "gust", "deviation")


@dataclass(frozen=True)
class Case:
    """One wind. `predicted` is None if its rollout diverged, and `failure` then says where."""

    trajectory: int
    start: int
    # Whether training saw neither the starting frame nor any that the rollout is compared with.
    held_out: bool
    inflow: Inflow
    simulated: WindStatistics
    predicted: WindStatistics | None
    # The training data's map of each quantity; None if those data are not at hand.
    reused: dict[str, Map] | None
    # The speed in the starting frame, which a model that changes nothing would map.
    frozen: Map
    failure: str = ""

    def agreement(self, quantity: str) -> Agreement:
        """`quantity` is one of QUANTITIES."""
        if self.predicted is None:
            raise DivergedError(self.failure)
        return self._against(getattr(self.predicted, quantity), quantity)

    def agreement_of_reuse(self, quantity: str) -> Agreement | None:
        return None if self.reused is None else self._against(self.reused[quantity], quantity)

    @property
    def persistence_error(self) -> float:
        return self._against(self.frozen, "mean").error

    def _against(self, values: Map, quantity: str) -> Agreement:
        simulated = getattr(self.simulated, quantity)
        return agreement(self.simulated.survey, values, simulated, self.inflow.speed)


class WindStudy:
    """The first test trajectory's wind and, with a wind rose, its buildings' other directions.

    Making a study checks the options and the limits; only `cases` predicts.
    """

    def __init__(
        self,
        model: Surrogate,
        data: Dataset,
        workspace: Workspace,
        options: WindOptions,
        extrapolate: bool = False,
    ) -> None:
        if options.inflow:
            raise ScaleSplitError(
                "Only --inflow start can be compared with the simulation; `predict` takes other "
                "values."
            )
        require_lengths(data, options)
        self.data, self.limits = data, Limits(extrapolate)
        rose = None if options.rose is None else read_wind_rose(options.rose)
        test = HeldOut([], self.limits)
        # Frames that training saw are studied too, and marked as such.
        with contextlib.suppress(ScaleSplitError):
            test = held_out(model, data, extrapolate=True)
        self._unseen = test.pairs
        starts = {pair.trajectory: pair.start for pair in reversed(test.pairs)}
        chosen = min(starts, default=0) if options.trajectory is None else options.trajectory
        # The test set of the model's own data is there to be measured, whatever it holds.
        lenient = extrapolate or test.limits is None
        plain = Forecast(model, data, trajectory=chosen, extrapolate=lenient)
        plain.workspace = workspace
        self.forecast = WindForecast(plain, options, as_read=True)
        scene = self.forecast.scene
        self.survey = Survey(scene.site, options)
        # Of several trajectories with one wind, a held-out one is preferred.
        others = sorted(scene.trajectories, key=lambda index: index not in starts) if rose else []
        frames = [(index, starts.get(index, 0)) for index in [chosen, *others]]
        self._winds = distinct_winds(scene, frames, options)
        self.climate = Climate.of(list(self._winds.values()), rose)
        require_scalable(model, data, self.climate, self.limits)
        self.steps = options.steps or max(TOTAL_STEPS // len(self._winds), FEWEST_STEPS)
        for trajectory, frame in self._winds:
            self.steps = self.forecast.along(trajectory).start(frame).within_forcing(self.steps)
        if self.steps < 2:
            raise ScaleSplitError(f"{data.name} holds too little forcing for wind statistics.")
        self._overheard: dict[tuple[int, int], WindStatistics] = {}

    @property
    def exceeded(self) -> list[str]:
        return [*self.forecast.limits.exceeded, *self.limits.exceeded]

    def callback(self, moment: RolloutStep) -> None:
        """Take the frames of another study's rollout, if this one would repeat it."""
        model = moment.model
        # Without its random draws a model gives its best estimate, which lacks gusts.
        drawn = moment.given.seed or not model.draws
        same = self.survey.options.inflow is None and drawn and not model.problem.uneven
        wanted = same and moment.start in self._winds and moment.step <= self.steps
        if wanted and SURROGATE in moment.predictions:
            if moment.step == 1:
                self._overheard[moment.start] = self._statistics()
            time = self._time(*moment.start) + moment.step * self.forecast.interval
            self._overheard[moment.start].add(moment.predictions[SURROGATE], time)

    @cached_property
    def cases(self) -> list[Case]:
        """The first is the wind that was asked for."""
        cases, maps = [], TrainingMaps(self.forecast, QUANTITIES)
        for (trajectory, start), inflow in self._winds.items():
            try:
                predicted, failure = self._predicted(trajectory, start), ""
            except DivergedError as error:
                predicted, failure = None, str(error)
            unseen = [pair for pair in self._unseen if pair.trajectory == trajectory]
            simulated = self._simulated(trajectory, start, unseen or self.data.pairs(trajectory))
            first = self._statistics()
            first.add(stored_frames(self.data, [(trajectory, start)]), 0.0)
            rivals = maps.nearest(inflow.direction), first.mean
            cases.append(
                Case(
                    trajectory, start, bool(unseen), inflow, simulated, predicted, *rivals, failure
                )
            )
        return cases

    def _predicted(self, trajectory: int, start: int) -> WindStatistics:
        known = self._overheard.get((trajectory, start))
        if known is not None and len(known.times) == self.steps:
            return known
        forecast = self.forecast.along(trajectory)
        first = replace(forecast.start(start), seed=(0, 0, 0))
        return gather(forecast, first, self.survey, self.steps, time=self._time(trajectory, start))

    def _simulated(self, trajectory: int, start: int, pairs: Sequence[Pair]) -> WindStatistics:
        """Over the rollout's time, as far as these pairs reach."""
        following, frames = {pair.start: pair.end for pair in pairs}, [start]
        while frames[-1] in following and len(frames) <= self.steps:
            frames.append(following[frames[-1]])
        statistics = self._statistics()
        # The starting frame flatters the surrogate, so it counts only where it must.
        for frame in frames[len(frames) > 2 :]:
            values = stored_frames(self.data, [(trajectory, frame)])
            statistics.add(values, self._time(trajectory, frame))
        return statistics

    def _statistics(self) -> WindStatistics:
        return WindStatistics(self.survey, self.forecast.regions)

    def _time(self, trajectory: int, frame: int) -> float:
        return float(self.data.times(trajectory)[frame])


def require_lengths(data: Dataset, options: WindOptions) -> None:
    if not data.geometry.has_spacing and "height" not in options.model_fields_set:
        raise ScaleSplitError(
            f"{data.name} has no cell size, so pedestrian height is unknown; train with --spacing "
            "in metres, or give --height in cells."
        )


def distinct_winds(
    scene: Scene, frames: Sequence[tuple[int, int]], options: WindOptions
) -> dict[tuple[int, int], Inflow]:
    """Of (trajectory, frame) pairs among the scene's buildings, the first for each direction."""
    winds: dict[tuple[int, int], Inflow] = {}
    for frame in frames:
        inflow = measure_inflow(scene.simulated_site, stored_frames(scene.data, [frame]), options)
        angles = (angle_between(inflow.direction, other.direction) for other in winds.values())
        if min(angles, default=180) >= SAME_DIRECTION:
            winds[frame] = inflow
    return winds


def gather(
    forecast: WindForecast,
    first: Start,
    survey: Survey,
    steps: int,
    spin_up: int = 0,
    time: float = 0.0,
) -> WindStatistics:
    """The statistics of a rollout that starts at `time`, without its first `spin_up` steps."""
    statistics = WindStatistics(survey, forecast.regions)
    frames = enumerate(forecast.frames(first, spin_up + steps), start=1)
    for step, frame in itertools.islice(frames, spin_up, None):
        statistics.add(frame, time + step * forecast.interval)
    return statistics
