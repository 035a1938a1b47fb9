"""Long rollouts through buildings, with their statistics beside the simulation's."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from scalesplit.data.dataset import Dataset, Pair
from scalesplit.errors import DivergedError, ScaleSplitError
from scalesplit.evaluation.scoring import unseen_pairs
from scalesplit.evaluation.wind.comfort import SAME_DIRECTION, Climate, angle_between
from scalesplit.evaluation.wind.inflow import HeldInflow, Inflow, measure_inflow
from scalesplit.evaluation.wind.options import WindOptions
from scalesplit.evaluation.wind.rose import read_wind_rose
from scalesplit.evaluation.wind.site import Site
from scalesplit.evaluation.wind.statistics import Agreement, WindStatistics, agreement
from scalesplit.evaluation.wind.survey import Survey
from scalesplit.progress import track
from scalesplit.surrogate.frames import Frames
from scalesplit.surrogate.geometries import geometry_digest
from scalesplit.surrogate.model import Surrogate
from scalesplit.surrogate.steps import stored_frames, stored_static
from scalesplit.surrogate.streaming import stream_rollout
from scalesplit.surrogate.workspace import Workspace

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


@dataclass(frozen=True)
class WindStudy:
    """The winds of one set of buildings; the first case is the one that was asked for."""

    survey: Survey
    cases: list[Case]
    climate: Climate
    steps: int
    seen_buildings: bool


def study_wind(
    model: Surrogate, data: Dataset, workspace: Workspace, options: WindOptions
) -> WindStudy:
    """Study the first test trajectory and, with a wind rose, its buildings' other directions."""
    if options.inflow:
        raise ScaleSplitError(
            "Only --inflow start can be compared with the simulation; `predict` takes other values."
        )
    model.problem.require_same(data, data.name)
    require_lengths(data, options)
    rose = None if options.rose is None else read_wind_rose(options.rose)
    pairs: list[Pair] = []
    # Frames that training saw are studied too, and marked as such.
    with contextlib.suppress(ScaleSplitError):
        pairs = unseen_pairs(model, data)
    starts = {pair.trajectory: pair.start for pair in reversed(pairs)}
    chosen = min(starts, default=0) if options.trajectory is None else options.trajectory
    site = Site.of(data, chosen)
    survey = Survey(site, options)
    # Of several trajectories with one wind, a held-out one is preferred.
    others = sorted(range(data.trajectory_count), key=lambda index: index not in starts)
    candidates = [(index, starts.get(index, 0)) for index in [chosen, *(others if rose else [])]]
    winds = distinct_winds(data, site, candidates, options)
    climate = Climate.of(list(winds.values()), rose)
    steps = options.steps or max(TOTAL_STEPS // len(winds), FEWEST_STEPS)
    cases = []
    for (trajectory, start), inflow in winds.items():
        simulated = _simulated(data, survey, trajectory, start, steps, workspace)
        first = stored_frames(data, [(trajectory, start)])
        held = None if options.inflow is None else HeldInflow(site, first, data.channels, options)
        frames = rollout(model, first, stored_static(data, [trajectory]), held, steps, workspace)
        time = float(data.times(trajectory)[start])
        try:
            predicted, failure = gather(frames, survey, time, model, workspace), ""
        except DivergedError as error:
            predicted, failure = None, str(error)
        held_out = trajectory in starts
        cases.append(Case(trajectory, start, held_out, inflow, simulated, predicted, failure))
    return WindStudy(survey, cases, climate, steps, has_seen(model, site))


def require_lengths(data: Dataset, options: WindOptions) -> None:
    if not data.geometry.has_spacing and "height" not in options.model_fields_set:
        raise ScaleSplitError(
            f"{data.name} has no cell size, so pedestrian height is unknown; train with --spacing "
            "in metres, or give --height in cells."
        )


def has_seen(model: Surrogate, site: Site) -> bool:
    return geometry_digest(site.solids) in model.specification.provenance.seen_geometries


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


def rollout(
    model: Surrogate,
    start: Frames,
    static: Frames | None,
    held: HeldInflow | None,
    steps: int,
    workspace: Workspace,
) -> Iterator[Frames]:
    """The predicted frames, each with the inflow restored before the next is made from it."""
    static = static and workspace.hold(static)
    frames = stream_rollout(model, start, static, [model.interval] * steps, workspace)
    for frame in track(frames, "Predicting", steps):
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


def _simulated(
    data: Dataset, survey: Survey, trajectory: int, start: int, steps: int, workspace: Workspace
) -> WindStatistics:
    """Over the rollout's time, or as long a time before the trajectory's end.

    A shorter record would show weaker gusts, and so flatter the surrogate.
    """
    chain = range(start % data.lag, data.frame_count(trajectory), data.lag)
    window = chain[: chain.index(start) + 1 + steps][-steps:]
    statistics = WindStatistics(survey, workspace.regions(data.grid, len(data.channels)))
    frames, times = stored_frames(data, [(trajectory, at) for at in window]), data.times(trajectory)
    for row, frame in enumerate(window):
        statistics.add(frames, float(times[frame]), row)
    return statistics
