"""Statistics of the wind's speed, gathered a frame and a region at a time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from scalesplit.errors import ScaleSplitError
from scalesplit.grid.regions import Region
from scalesplit.model.frames import Frames
from scalesplit.wind.climate.criteria import effective_speed
from scalesplit.wind.rollouts.survey import Map, Survey

# VDI 3783 Part 9: a value is a hit within this share of the reference, and a model passes with
# this share of hits. It leaves the absolute tolerance to the case; ours is of the inflow's speed.
HIT_TOLERANCE = 0.25
HIT_RATE_TO_PASS = 0.66
ABSOLUTE_TOLERANCE = 0.05


class Moments:
    """A running mean and standard deviation (Welford's method)."""

    def __init__(self, shape: Sequence[int]) -> None:
        self.count, self.mean, self._squares = 0, np.zeros(shape), np.zeros(shape)

    def add(self, values: np.ndarray) -> None:
        self.count += 1
        change = values - self.mean
        self.mean += change / self.count
        self._squares += change * (values - self.mean)

    @property
    def deviation(self) -> np.ndarray:
        return np.sqrt(self._squares / self.count)


class WindStatistics:
    """Maps are NaN in buildings. Only the probes' series grow with the number of frames."""

    def __init__(self, survey: Survey, regions: Sequence[Region]) -> None:
        self.survey, self.regions = survey, regions
        self.times: list[float] = []
        site, levels = survey.site, len(survey.site.levels)
        self._map = Moments(survey.open.shape)
        self._columns = Moments((len(survey.probes), levels))
        self._above = np.zeros((len(survey.options.thresholds), *survey.open.shape), np.int32)
        self._series: list[np.ndarray] = []
        self._level_sums, self._level_areas = np.zeros(levels), np.zeros(levels)
        for region in regions:
            self._level_areas[region[site.up]] += self._by_level(site.air(region), region)

    def add(self, frames: Frames, time: float) -> None:
        survey, site = self.survey, self.survey.site
        plane, columns = np.zeros(survey.open.shape), np.zeros(self._columns.mean.shape)
        for region in self.regions:
            speed = frames.read(0, region)[site.velocity].square().sum(0).sqrt().numpy(force=True)
            speed = np.where(site.air(region), site.upright(speed), 0)
            east, north = site.plan(region)
            plane[east, north] += survey.sample(speed, region)
            self._level_sums[region[site.up]] += self._by_level(speed, region)
            for column, ((i, j), *_) in zip(columns, survey.probes, strict=True):
                if east.start <= i < east.stop and north.start <= j < north.stop:
                    column[region[site.up]] = speed[i - east.start, j - north.start]
        if not np.isfinite(self._level_sums).all():
            raise ScaleSplitError(f"The velocity at time {time:g} holds NaN or infinite values.")
        self._map.add(plane)
        self._columns.add(columns)
        self._above += plane > np.reshape(survey.options.thresholds, (-1, 1, 1))
        self._series.append((columns * [probe.weights for probe in survey.probes]).sum(1))
        self.times.append(time)

    @property
    def mean(self) -> Map:
        return self._outdoors(self._map.mean)

    @property
    def deviation(self) -> Map:
        return self._outdoors(self._map.deviation)

    @property
    def gust(self) -> Map:
        return self.mean + self.survey.options.peak_factor * self.deviation

    @property
    def effective(self) -> Map:
        """The worse of the mean and the gust-equivalent mean, which comfort is judged by."""
        return effective_speed(self.mean, self.gust, self.survey.options.gust_ratio)

    @property
    def exceedance(self) -> Float[np.ndarray, "threshold east north"]:
        """The share of the frames in which the speed is over each threshold."""
        return self._outdoors(self._above / len(self.times))

    @property
    def profile(self) -> Float[np.ndarray, " level"]:
        """The mean speed of the air on each level."""
        areas = np.where(self._level_areas > 0, self._level_areas, np.nan)
        return self._level_sums / areas / len(self.times)

    @property
    def probe_profiles(self) -> Float[np.ndarray, "mean_and_deviation probe level"]:
        air = [self.survey.column_air(probe.column) for probe in self.survey.probes]
        return np.where(air, [self._columns.mean, self._columns.deviation], np.nan)

    @property
    def probe_series(self) -> Float[np.ndarray, "time probe"]:
        return np.array(self._series)

    def _outdoors(self, values: np.ndarray) -> np.ndarray:
        return np.where(self.survey.open, values, np.nan)

    def _by_level(self, values: np.ndarray, region: Region) -> np.ndarray:
        site = self.survey.site
        return np.einsum("ij,ijk->k", site.areas[site.plan(region)], values)


class Agreement(NamedTuple):
    """Of two maps, by area. `bias` is negative where the surrogate is too calm."""

    simulated: float
    predicted: float
    # The mean absolute difference, place by place, as a share of the simulation's mean.
    error: float
    bias: float
    hit_rate: float
    fac2: float


def agreement(survey: Survey, predicted: Map, simulated: Map, inflow_speed: float) -> Agreement:
    ours, theirs = survey.mean(predicted), survey.mean(simulated)
    tolerance = np.maximum(HIT_TOLERANCE * simulated, ABSOLUTE_TOLERANCE * inflow_speed)
    return Agreement(
        simulated=theirs,
        predicted=ours,
        error=survey.mean(np.abs(predicted - simulated)) / theirs if theirs else np.nan,
        bias=ours / theirs - 1 if theirs else np.nan,
        hit_rate=survey.mean(np.abs(predicted - simulated) <= tolerance),
        fac2=survey.mean((predicted <= 2 * simulated) & (simulated <= 2 * predicted)),
    )
