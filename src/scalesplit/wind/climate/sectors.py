"""A share of the time with wind from one direction, and the speeds that it blows at."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Sector(NamedTuple):
    """Speeds are `recorded`, or spread evenly over the range `speeds`, or follow a Weibull
    distribution of some scale and shape. With both of the last two, they are the distribution's
    tail above the range's start. With none, the wind blows as it was simulated.
    """

    direction: float
    share: float
    speeds: tuple[float, float] | None = None
    weibull: tuple[float, float] | None = None
    # In increasing order.
    recorded: np.ndarray | None = None

    @property
    def has_speeds(self) -> bool:
        return bool(self.speeds or self.weibull) or self.recorded is not None

    def above(self, speed: np.ndarray, simulated: float) -> np.ndarray:
        """How much of the sector's time the wind is faster than `speed`."""
        if self.recorded is not None:
            return 1 - self.recorded.searchsorted(speed, side="right") / len(self.recorded)
        if self.weibull is not None:
            (scale, shape), low = self.weibull, self.speeds[0] if self.speeds else 0
            return np.exp((low / scale) ** shape - (np.maximum(speed, low) / scale) ** shape)
        low, high = self.speeds or (simulated, simulated)
        return np.clip((high - speed) / (high - low), 0, 1) if high > low else speed < low

    def scaled(self, factor: float) -> "Sector":
        """With every speed multiplied by `factor`."""
        return self._replace(
            speeds=self.speeds and (factor * self.speeds[0], factor * self.speeds[1]),
            weibull=self.weibull and (factor * self.weibull[0], self.weibull[1]),
            recorded=None if self.recorded is None else factor * self.recorded,
        )

    def mean_speed(self, simulated: float) -> float:
        if self.recorded is not None:
            return float(self.recorded.mean())
        if self.weibull is None:
            return sum(self.speeds or (simulated, simulated)) / 2
        step = self.weibull[0] / 100
        return float(self.above(step * np.arange(0.5, 2000), simulated).sum() * step)


def mean_speed(sectors: Sequence[Sector], simulated: float) -> float:
    """Over the time that the sectors cover."""
    speeds = [sector.mean_speed(simulated) for sector in sectors]
    return float(np.average(speeds, weights=[sector.share for sector in sectors]))


def angle_between(first: float, second: float) -> float:
    return abs((first - second + 180) % 360 - 180)
