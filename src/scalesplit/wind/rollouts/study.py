"""Long rollouts through buildings, with their statistics beside the simulation's."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from scalesplit.data.dataset import Dataset, Pair
from scalesplit.data.solids import Mask
from scalesplit.errors import DivergedError, ScaleSplitError
from scalesplit.evaluation.driver import SURROGATE, RolloutStep
from scalesplit.evaluation.held_out import held_out
from scalesplit.execution.geometries import geometry_digest
from scalesplit.execution.rollout import Start, rollout, start_from
from scalesplit.execution.stores import stored_frames
from scalesplit.execution.surrogate import Surrogate
from scalesplit.execution.workspace import Workspace
from scalesplit.model.frames import Frames
from scalesplit.progress import track
from scalesplit.wind.climate.comfort import SAME_DIRECTION, Climate
from scalesplit.wind.climate.rose import read_wind_rose
from scalesplit.wind.climate.sectors import angle_between
from scalesplit.wind.rollouts.inflow import HeldInflow, Inflow, measure_inflow
from scalesplit.wind.rollouts.options import WindOptions
from scalesplit.wind.rollouts.site import Site
from scalesplit.wind.rollouts.statistics import Agreement, WindStatistics, agreement
from scalesplit.wind.rollouts.survey import Survey

# By default the winds of a study share this many steps, but each gets enough for a deviation.
TOTAL_STEPS = 40
FEWEST_STEPS = 10
QUANTITIES = ("mean", "gust", "deviation")


@dataclass(frozen=True)
class Case:
    """One wind. `predicted` is None if its rollout diverged, and `failure` then says where."""

    trajectory: int
    start: int
    held_out: bool
    inflow: Inflow
    simulated: WindStatistics
    predicted: WindStatistics | None
    failure: str = ""

    def agreement(self, quantity: str) -> Agreement:
        """`quantity` is one of QUANTITIES."""
        if self.predicted is None:
            raise DivergedError(self.failure)
        maps = getattr(self.predicted, quantity), getattr(self.simulated, quantity)
        return agreement(self.simulated.survey, *maps, self.inflow.speed)


class WindStudy:
    """The first test trajectory's wind and, with a wind rose, its buildings' other directions.

    Making a study checks the options; only `cases` predicts.
    """

    def __init__(
        self, model: Surrogate, data: Dataset, workspace: Workspace, options: WindOptions
    ) -> None:
        if options.inflow:
            raise ScaleSplitError(
                "Only --inflow start can be compared with the simulation; `predict` takes other "
                "values."
            )
        require_lengths(data, options)
        self.model, self.data, self.workspace = model, data, workspace
        rose = None if options.rose is None else read_wind_rose(options.rose)
        pairs: list[Pair] = []
        # Frames that training saw are studied too, and marked as such.
        with contextlib.suppress(ScaleSplitError):
            pairs = held_out(model, data, extrapolate=True).pairs
        self._unseen = starts = {pair.trajectory: pair.start for pair in reversed(pairs)}
        chosen = min(starts, default=0) if options.trajectory is None else options.trajectory
        site = Site.of(data, chosen)
        self.survey, self.seen_buildings = Survey(site, options), has_seen(model, site.solids)
        # Of several trajectories with one wind, a held-out one is preferred.
        others = sorted(range(data.trajectory_count), key=lambda index: index not in starts)
        frames = [(index, starts.get(index, 0)) for index in [chosen, *(others if rose else [])]]
        self._winds = distinct_winds(data, site, frames, options)
        self.climate = Climate.of(list(self._winds.values()), rose)
        self.steps = options.steps or max(TOTAL_STEPS // len(self._winds), FEWEST_STEPS)
        self._overheard: dict[tuple[int, int], WindStatistics] = {}

    def callback(self, moment: RolloutStep) -> None:
        """Take the frames of another study's rollout, if this one would repeat it."""
        same = self.survey.options.inflow is None and not self.model.problem.uneven
        wanted = same and moment.start in self._winds and moment.step <= self.steps
        if wanted and SURROGATE in moment.predictions:
            if moment.step == 1:
                self._overheard[moment.start] = self._statistics()
            time = self._time(*moment.start) + moment.step * self.model.interval
            self._overheard[moment.start].add(moment.predictions[SURROGATE], time)

    @cached_property
    def cases(self) -> list[Case]:
        """The first is the wind that was asked for."""
        cases = []
        for (trajectory, start), inflow in self._winds.items():
            try:
                predicted, failure = self._predicted(trajectory, start), ""
            except DivergedError as error:
                predicted, failure = None, str(error)
            simulated, unseen = self._simulated(trajectory, start), trajectory in self._unseen
            cases.append(Case(trajectory, start, unseen, inflow, simulated, predicted, failure))
        return cases

    def _predicted(self, trajectory: int, start: int) -> WindStatistics:
        known = self._overheard.get((trajectory, start))
        if known is not None and len(known.times) == self.steps:
            return known
        model, data, site, options = self.model, self.data, self.survey.site, self.survey.options
        first = start_from(model, data, trajectory, start, None)
        held = (
            None
            if options.inflow is None
            else HeldInflow(site, first.state, data.channels, options)
        )
        frames = held_rollout(model, first, held, self.steps, self.workspace)
        return gather(frames, self.survey, self._time(trajectory, start), model, self.workspace)

    def _simulated(self, trajectory: int, start: int) -> WindStatistics:
        """Over the rollout's time, or as long a time before the trajectory's end.

        A shorter record would show weaker gusts, and so flatter the surrogate.
        """
        data, statistics = self.data, self._statistics()
        chain = range(start % data.lag, data.frame_count(trajectory), data.lag)
        for frame in chain[: chain.index(start) + 1 + self.steps][-self.steps :]:
            statistics.add(
                stored_frames(data, [(trajectory, frame)]), self._time(trajectory, frame)
            )
        return statistics

    def _statistics(self) -> WindStatistics:
        regions = self.workspace.regions(self.data.grid, len(self.data.channels))
        return WindStatistics(self.survey, regions)

    def _time(self, trajectory: int, frame: int) -> float:
        return float(self.data.times(trajectory)[frame])


def require_lengths(data: Dataset, options: WindOptions) -> None:
    if not data.geometry.has_spacing and "height" not in options.model_fields_set:
        raise ScaleSplitError(
            f"{data.name} has no cell size, so pedestrian height is unknown; train with --spacing "
            "in metres, or give --height in cells."
        )


def has_seen(model: Surrogate, solids: Mask | None) -> bool:
    return geometry_digest(solids) in model.specification.provenance.seen_geometries


def distinct_winds(
    data: Dataset, site: Site, frames: Sequence[tuple[int, int]], options: WindOptions
) -> dict[tuple[int, int], Inflow]:
    """Of the (trajectory, frame) pairs with the site's buildings, the first for each direction."""
    buildings, winds = geometry_digest(site.solids), dict[tuple[int, int], Inflow]()
    for frame in frames:
        if geometry_digest(data.statics.mask(frame[0])) == buildings:
            inflow = measure_inflow(site, stored_frames(data, [frame]), options)
            angles = (angle_between(inflow.direction, other.direction) for other in winds.values())
            if min(angles, default=180) >= SAME_DIRECTION:
                winds[frame] = inflow
    return winds


def held_rollout(
    model: Surrogate, start: Start, held: HeldInflow | None, steps: int, workspace: Workspace
) -> Iterator[Frames]:
    """The predicted frames, each with the inflow restored before the next is made from it."""
    predictions = rollout(model, start, [model.interval] * steps, workspace)
    for frame, _ in track(predictions, "Predicting", steps):
        if held is not None:
            held.impose(frame)
        yield frame


def gather(
    frames: Iterator[Frames], survey: Survey, time: float, model: Surrogate, workspace: Workspace
) -> WindStatistics:
    """The statistics of a rollout that starts at `time`."""
    statistics = WindStatistics(survey, workspace.regions(model.grid, len(model.channels)))
    for step, frame in enumerate(frames, start=1):
        statistics.add(frame, time + step * model.interval)
    return statistics
