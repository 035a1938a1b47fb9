"""Comfort classes, from the winds of one site and how often each blows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from jaxtyping import Float

from scalesplit.errors import ScaleSplitError
from scalesplit.wind.climate.criteria import Scale
from scalesplit.wind.climate.sectors import Sector, angle_between

# A simulated wind stands for the sectors within this many degrees: four winds cover a rose.
REACH = 50.0
# Directions that differ by less are one.
SAME_DIRECTION = 4.0

# For each simulated wind, the speeds that it causes at the same places; NaN in buildings.
Speeds = Sequence[np.ndarray] | np.ndarray


class Wind(Protocol):
    """Where a simulated wind comes from, and its speed at the height of the rose's speeds."""

    @property
    def direction(self) -> float: ...
    @property
    def speed(self) -> float: ...


class UnitWind(NamedTuple):
    """The wind that speed ratios belong to."""

    direction: float
    speed: float = 1.0


@dataclass(frozen=True)
class Climate:
    """The sectors that each simulated wind stands for; their shares and the calms' sum to 1."""

    inflows: Sequence[Wind]
    sectors: Sequence[Sequence[Sector]]
    # What the classes hold for, in words.
    scope: str

    @classmethod
    def of(cls, inflows: Sequence[Wind], rose: Sequence[Sector] | None) -> "Climate":
        if rose is None:
            (inflow,) = inflows
            return cls(inflows, [[Sector(inflow.direction, 1.0)]], "this wind only")
        parts: list[list[Sector]] = [[] for _ in inflows]
        for sector in rose:
            angles = np.array([angle_between(sector.direction, one.direction) for one in inflows])
            if angles.min() <= REACH:
                # A sector halfway between two winds is shared.
                nearest = np.flatnonzero(angles < angles.min() + SAME_DIRECTION)
                for index in nearest:
                    parts[index].append(sector._replace(share=sector.share / len(nearest)))
        windy = sum(sector.share for sector in rose)
        covered = sum(sector.share for part in parts for sector in part) / windy
        if not covered:
            directions = ", ".join(f"{inflow.direction:.0f}°" for inflow in inflows)
            raise ScaleSplitError(f"The wind rose has no wind near the data's: {directions}.")
        scope = "weighted by the wind rose"
        if covered < 0.995:
            winds = "this wind" if len(inflows) == 1 else "these winds"
            scope = f"{winds} only: {covered:.0%} of the wind rose"
        scaled = [[one._replace(share=one.share / covered) for one in part] for part in parts]
        return cls(inflows, scaled, scope)

    @property
    def weights(self) -> list[float]:
        return [sum(sector.share for sector in part) for part in self.sectors]

    def exceedance_by_wind(
        self, speeds: Speeds, thresholds: Sequence[float]
    ) -> Iterator[Float[np.ndarray, "... threshold"]]:
        """The share of the time in which each wind takes a place over each threshold.

        Speeds on the site are taken to scale with the inflow's.
        """
        from pandas import factorize

        for inflow, speed, part in zip(self.inflows, speeds, self.sectors, strict=True):
            # Rounded maps hold few distinct speeds, so each is worked out once. NaN has index -1.
            indices, distinct = factorize(speed.ravel())
            with np.errstate(divide="ignore"):
                needed = np.reshape(thresholds, (-1, 1)) / np.abs(distinct) * inflow.speed
            shares = np.zeros((len(distinct) + 1, len(thresholds)))
            for sector in part:
                shares[:-1] += sector.share * sector.above(needed, inflow.speed).T
            shares[-1] = np.nan
            yield shares.take(indices, axis=0).reshape(*speed.shape, -1)

    def exceedance(
        self, speeds: Speeds, thresholds: Sequence[float]
    ) -> Float[np.ndarray, "threshold ..."]:
        """The share of the time over each threshold."""
        total = np.zeros((*speeds[0].shape, len(thresholds)))
        for share in self.exceedance_by_wind(speeds, thresholds):
            total += share
        return np.moveaxis(total, -1, 0)

    def classes(self, speeds: Speeds, scale: Scale) -> Float[np.ndarray, "..."]:
        """Indices into the scale's names; NaN in buildings."""
        return scale.classify(self.exceedance(speeds, scale.speeds))
