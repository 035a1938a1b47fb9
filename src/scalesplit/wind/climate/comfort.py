"""Comfort classes, from the winds of one site and how often each blows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from scalesplit.errors import ScaleSplitError
from scalesplit.wind.climate.rose import Sector
from scalesplit.wind.rollouts.inflow import Inflow
from scalesplit.wind.rollouts.options import WindOptions
from scalesplit.wind.rollouts.survey import Map

# A simulated wind stands for the sectors within this many degrees: four winds cover a rose.
REACH = 50.0
# Directions that differ by less are one.
SAME_DIRECTION = 4.0


def angle_between(first: float, second: float) -> float:
    return abs((first - second + 180) % 360 - 180)


@dataclass(frozen=True)
class Climate:
    """The sectors that each simulated wind stands for; their shares and the calms' sum to 1."""

    inflows: Sequence[Inflow]
    sectors: Sequence[Sequence[Sector]]
    # What the classes hold for, in words.
    scope: str

    @classmethod
    def of(cls, inflows: Sequence[Inflow], rose: Sequence[Sector] | None) -> "Climate":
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

    def exceedance(
        self, speeds: Sequence[Map], thresholds: Sequence[float]
    ) -> Float[np.ndarray, "threshold east north"]:
        """The share of the time over each threshold, given a map of speeds for each wind.

        Speeds on the site are taken to scale with the inflow's.
        """
        total = np.zeros((len(thresholds), *speeds[0].shape))
        for inflow, speed, part in zip(self.inflows, speeds, self.sectors, strict=True):
            with np.errstate(divide="ignore"):
                needed = np.reshape(thresholds, (-1, 1, 1)) / speed * inflow.speed
            for sector in part:
                total += sector.share * sector.above(needed, inflow.speed)
        return np.where(np.isnan(speeds[0]), np.nan, total)

    def classes(self, speeds: Sequence[Map], options: WindOptions) -> Map:
        """Indices into `options.class_names`; NaN in buildings."""
        exceedance = self.exceedance(speeds, options.thresholds)
        # A share that equals the allowed one passes, however it was rounded.
        failed = 100 * exceedance > options.exceedance * (1 + 1e-9)
        return np.where(np.isnan(speeds[0]), np.nan, failed.sum(0))
