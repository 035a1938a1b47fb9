"""The range of sites that a model has seen, and the refusal of others."""

from collections.abc import Iterable
from typing import Self

import numpy as np
from jaxtyping import Float
from scipy.ndimage import uniform_filter

from scalesplit.errors import ScaleSplitError
from scalesplit.settings import Settings
from scalesplit.wind.pedestrian.similarity import TurnedSite
from scalesplit.wind.pedestrian.site import HeightMap

# Density is the built share of the fullest square of this many cells a side.
DENSITY_WINDOW = 80
# The tallest building's least height, in cells.
LOWEST = 1.0
# How far a site may lie outside those seen: as a factor, and in the built share.
HEIGHT_SLACK, ROUGHNESS_SLACK, DENSITY_SLACK = 1.1, 2.0, 0.1


class Coverage(Settings):
    """Lengths are in cells."""

    tallest: float
    densest: float
    smoothest: float
    roughest: float

    @classmethod
    def of(cls, roofs: Float[np.ndarray, "x y sample sample"], roughness: float) -> Self:
        cover = (roofs > 0).mean(axis=(2, 3))
        density = uniform_filter(cover, DENSITY_WINDOW, mode="constant").max()
        return cls(
            tallest=float(roofs.max()), densest=density, smoothest=roughness, roughest=roughness
        )

    @classmethod
    def union(cls, coverages: Iterable[Self]) -> Self:
        parts = list(coverages)
        return cls(
            tallest=max(part.tallest for part in parts),
            densest=max(part.densest for part in parts),
            smoothest=min(part.smoothest for part in parts),
            roughest=max(part.roughest for part in parts),
        )

    def require(self, site: HeightMap, roughness: float, resolution: float) -> None:
        if reason := self._objection(site, roughness, resolution):
            raise ScaleSplitError(
                f"This site is outside the wind model's range: {reason}. "
                "A simulation (--simulate) has no such limit."
            )

    def _objection(self, site: HeightMap, roughness: float, resolution: float) -> str | None:
        tallest, most = float(site.heights.max()), HEIGHT_SLACK * self.tallest * resolution
        if tallest > most:
            return f"a building is {tallest:.4g} m tall, and the limit is {most:.3g} m"
        if 0 < tallest < LOWEST * resolution:
            return f"no building is taller than {tallest:.3g} m"
        least = self.smoothest * resolution / ROUGHNESS_SLACK
        most = self.roughest * resolution * ROUGHNESS_SLACK
        if not least <= roughness <= most:
            return f"a roughness of {roughness:g} m is not between {least:.2g} m and {most:.2g} m"
        density = self.of(TurnedSite(site, 270, resolution).roofs, roughness).densest
        if density > self.densest + DENSITY_SLACK:
            return (
                f"buildings cover {density:.0%} of a square {DENSITY_WINDOW * resolution:.3g} m "
                f"wide, and the limit is {self.densest + DENSITY_SLACK:.0%}"
            )
        return None
