"""Where on a site the wind is measured: the surface at pedestrian height, and the probes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from scalesplit.data.solids import BLOCK_CELLS
from scalesplit.errors import ScaleSplitError
from scalesplit.grid.grid import AXES
from scalesplit.grid.regions import Region, blocks
from scalesplit.wind.rollouts.options import WindOptions
from scalesplit.wind.rollouts.site import Site

Map = Float[np.ndarray, "east north"]

# With less of the plan than this at the lowest level, the solids are taken to include terrain.
FLAT_SHARE = 0.25
DEFAULT_PROBES = (0.3, 0.5, 0.7)


class Probe(NamedTuple):
    """A point on the column of cells nearest to the one asked for."""

    column: tuple[int, int]
    position: tuple[float, ...]
    # The weight of each level in the probe's value.
    weights: Float[np.ndarray, " level"]


class Survey:
    """Speeds are linear between levels of air, and logarithmic beneath the lowest."""

    def __init__(self, site: Site, options: WindOptions) -> None:
        self.site, self.options = site, options
        levels, base = site.levels, site.lowest_air
        street = base == base.min()
        self.flat = options.ground == "flat" if options.ground else street.mean() >= FLAT_SHARE
        self.open = street if self.flat else base < len(levels)
        base = base.clip(max=len(levels) - 1)
        self.ground = site.ground
        self.elevation: Map = site.bottoms[base] + options.height
        self.upper = np.searchsorted(levels, self.elevation).clip(base, len(levels) - 1)
        self.lower = (self.upper - 1).clip(min=base)
        self.open &= (self.elevation <= levels[-1]) & self._is_air(self.lower)
        if not self.open.any():
            raise ScaleSplitError(
                f"The data have no air {options.height:g} above the ground: {AXES[site.up]} ends "
                f"at {levels[-1]:.4g}. Set --height in the data's units, or --vertical."
            )
        # How far the lowest level of air lies above pedestrian height, at most.
        self.shortfall = float((levels[base] - self.elevation)[self.open].clip(min=0).max())
        gap = np.where(self.upper > self.lower, levels[self.upper] - levels[self.lower], np.inf)
        self.share: Map = (self.elevation - levels[self.lower]) / gap * self._is_air(self.upper)
        self._wall_law: Map = site.wall_law(options.height, base, options.roughness)
        self.probes = [self._probe(point) for point in options.probes] or self._default_probes()

    def sample(self, values: Float[np.ndarray, "east north level"], region: Region) -> Map:
        """What the cells of `region` add to the map; the regions of a column sum to its value."""
        share, law = (each[self.site.plan(region)] for each in (self.share, self._wall_law))
        lower, upper = (self._pick(values, region, level) for level in (self.lower, self.upper))
        return law * ((1 - share) * lower + share * upper)

    def mean(self, values: np.ndarray) -> float:
        """The mean over the open ground, by area."""
        return float(np.average(values[self.open], weights=self.site.areas[self.open]))

    def _pick(self, values: np.ndarray, region: Region, level: np.ndarray) -> np.ndarray:
        local = level[self.site.plan(region)] - region[self.site.up].start
        inside = local.clip(0, values.shape[-1] - 1)
        return np.take_along_axis(values, inside[..., None], -1)[..., 0] * (inside == local)

    def _is_air(self, level: np.ndarray) -> np.ndarray:
        air = np.zeros(level.shape, dtype=bool)
        for region in blocks(self.site.grid.shape, BLOCK_CELLS):
            air[self.site.plan(region)] |= self._pick(self.site.air(region), region, level)
        return air

    def _probe(self, point: Sequence[float]) -> Probe:
        site, name = self.site, f"--probe {','.join(f'{value:.12g}' for value in point)}"
        cell = {}
        for axis, value in zip(
            range(3) if len(point) == 3 else site.horizontal, point, strict=True
        ):
            points = np.asarray(site.grid.coordinates[axis])
            cell[axis] = int(np.abs(points - value).argmin())
            if abs(points[cell[axis]] - value) > 0.51 * site.grid.cell_sizes(axis)[cell[axis]]:
                raise ScaleSplitError(
                    f"{name} lies outside the data: {AXES[axis]} runs from {points[0]:.12g} to "
                    f"{points[-1]:.12g}."
                )
        column = cell[site.horizontal[0]], cell[site.horizontal[1]]
        air = self.column_air(column)
        if not (air[cell[site.up]] if len(point) == 3 else self.open[column]):
            raise ScaleSplitError(f"{name} lies inside a building.")
        return self._place(column, point[site.up] if len(point) == 3 else self.elevation[column])

    def column_air(self, column: tuple[int, int]) -> np.ndarray:
        spans = [slice(index, index + 1) for index in column]
        spans.insert(self.site.up, slice(0, len(self.site.levels)))
        return self.site.air((spans[0], spans[1], spans[2]))[0, 0]

    def _place(self, column: tuple[int, int], elevation: float) -> Probe:
        site, lowest = self.site, self.site.lowest_air[column]
        at = max(elevation, site.levels[lowest])
        weights = np.array([np.interp(at, site.levels, one) for one in np.eye(len(site.levels))])
        weights *= self.column_air(column)
        height = max(elevation - site.bottoms[lowest], np.finfo(float).tiny)
        law = site.wall_law(height, lowest, self.options.roughness)
        position = [
            site.grid.coordinates[a][i] for a, i in zip(site.horizontal, column, strict=True)
        ]
        position.insert(site.up, float(elevation))
        return Probe(column, tuple(position), law * weights / weights.sum())

    def _default_probes(self) -> list[Probe]:
        """The open ground nearest to three points on the map's diagonal."""
        cells = np.argwhere(self.open)
        nearest = (
            cells[np.square(cells - share * np.array(self.open.shape)).sum(1).argmin()].tolist()
            for share in DEFAULT_PROBES
        )
        columns = dict.fromkeys((east, north) for east, north in nearest)
        return [self._place(column, self.elevation[column]) for column in columns]
