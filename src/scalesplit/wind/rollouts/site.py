"""The buildings that a wind blows through: which way is up and north, and where the ground is."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Float, Int

from scalesplit.data.dataset import Dataset
from scalesplit.data.naming import plain
from scalesplit.data.solids import BLOCK_CELLS, Mask
from scalesplit.data.vertical import vertical_axis
from scalesplit.errors import ScaleSplitError
from scalesplit.execution.inflows import velocity_channels
from scalesplit.grid.grid import Grid
from scalesplit.grid.regions import Region, blocks, extent, side

# A level whose speed is under this share of the next one's lies on a no-slip wall.
ON_WALL = 0.02
# The roughness length of short grass, in metres.
OPEN_COUNTRY = 0.03
# A roughness length that is fitted to the data lies between these shares of the lowest height.
ROUGHNESS_SHARES = 1e-3, 0.2


@dataclass(frozen=True)
class Site:
    """Maps have the two horizontal axes in x, y, z order; `upright` arrays add the vertical."""

    grid: Grid
    solids: Mask
    up: int
    velocity: slice
    # Where the ground lies under columns that have no solid cell.
    floor: float = 0.0
    # Whether the lowest level lies on the ground itself, and so tells nothing of the wind.
    on_wall: bool = False
    roughness: float = OPEN_COUNTRY

    @classmethod
    def of(cls, data: Dataset, trajectory: int = 0, solids: Mask | None = None) -> "Site":
        """With the data's own solids, unless others are given."""
        if (velocity := velocity_channels(data.fields)) is None:
            raise ScaleSplitError(f"{data.name} has no velocity; name it with --vector.")
        data.frame_count(trajectory)
        grid = data.grid_of(trajectory)
        solids = solids or data.statics.mask(trajectory)
        solids = solids or Mask(grid.shape, lambda region: np.zeros(extent(region), dtype=bool))
        site = cls(grid, solids, vertical_axis(data, solids), velocity)

        def speeds(level: int, columns: np.ndarray) -> np.ndarray:
            values = data.read(-1, side(grid.shape, site.up, level), trajectory)[velocity]
            return site.upright(np.linalg.norm(values, axis=0))[..., 0][columns]

        first, second = site.levels[:2]
        if (airy := site.lowest_air == 0).any():
            on_wall = np.median(speeds(0, airy)) <= ON_WALL * np.median(speeds(1, airy))
        else:
            on_wall = abs(first) < 0.01 * (second - first)
        floor = 0.0 if 0 < first <= 1.01 * (second - first) else first - (second - first) / 2
        site = replace(site, floor=first if on_wall else floor, on_wall=bool(on_wall))
        stated = {plain(name): value for name, value in data.parameters(trajectory).items()}
        if (roughness := stated.get("roughness", stated.get("z0", 0))) > 0:
            return replace(site, roughness=roughness)
        if (lowest := site.lowest_air.min()) + 2 > len(site.levels):
            return site
        low, high = (speeds(lowest + step, site.lowest_air == lowest).mean() for step in (0, 1))
        heights = site.levels[lowest : lowest + 2] - site.ground
        return replace(site, roughness=_roughness(heights, high / low)) if low > 0 else site

    @property
    def horizontal(self) -> tuple[int, int]:
        first, second = (axis for axis in range(3) if axis != self.up)
        return first, second

    @property
    def north_sign(self) -> int:
        """East is the first horizontal axis, so with y up, right-handed north is -z."""
        return -1 if self.up == 1 else 1

    @cached_property
    def levels(self) -> Float[np.ndarray, " level"]:
        return np.asarray(self.grid.coordinates[self.up])

    @cached_property
    def bottoms(self) -> Float[np.ndarray, " level"]:
        """The height of each level's lower face."""
        faces = np.concatenate([[self.floor], (self.levels[1:] + self.levels[:-1]) / 2])
        faces[: 1 + self.on_wall] = self.floor
        return faces

    @property
    def ground(self) -> float:
        """The height of the lowest open ground."""
        return float(self.bottoms[min(self.lowest_air.min(), len(self.levels) - 1)])

    @cached_property
    def tallest(self) -> float:
        """The height of the highest solid level above the ground."""
        shape = self.grid.shape
        solid = [self.solids.read(side(shape, self.up, at)).any() for at in range(shape[self.up])]
        return float(np.max(self.levels[solid] - self.ground, initial=0))

    @cached_property
    def areas(self) -> Float[np.ndarray, "east north"]:
        return np.outer(*map(self.grid.cell_sizes, self.horizontal))

    @cached_property
    def lowest_air(self) -> Int[np.ndarray, "east north"]:
        """The first level of each column that is in the air; past the last where all are."""
        lowest = np.full(self.areas.shape, len(self.levels))
        for region in blocks(self.grid.shape, BLOCK_CELLS):
            air, plan = self.air(region), self.plan(region)
            found = np.where(air.any(-1), region[self.up].start + air.argmax(-1), len(self.levels))
            lowest[plan] = np.minimum(lowest[plan], found)
        return np.maximum(lowest, self.on_wall)

    def plan(self, region: Region) -> tuple[slice, slice]:
        return region[self.horizontal[0]], region[self.horizontal[1]]

    def upright(self, values: np.ndarray) -> np.ndarray:
        """(..., x, y, z) with the vertical axis last."""
        return np.moveaxis(values, self.up - 3, -1)

    def air(self, region: Region) -> Bool[np.ndarray, "east north level"]:
        return ~self.upright(self.solids.read(region))

    def direction(self, velocity: Float[np.ndarray, " 3"], north: float) -> float:
        """Where a wind comes from, clockwise from north, if the maps' top has bearing `north`."""
        eastward, northward = velocity[list(self.horizontal)] * [1, self.north_sign]
        return (math.degrees(math.atan2(-eastward, -northward)) + north) % 360

    def turned(self, velocity: np.ndarray, degrees: float) -> np.ndarray:
        """Velocities, with their components first, of a wind turned clockwise."""
        (east, north), angle = self.horizontal, math.radians(degrees) * self.north_sign
        turned = velocity.copy()
        turned[east] = math.cos(angle) * velocity[east] + math.sin(angle) * velocity[north]
        turned[north] = math.cos(angle) * velocity[north] - math.sin(angle) * velocity[east]
        return turned

    def wall_law(
        self, height: float, lowest: np.ndarray, roughness: float | None = None
    ) -> np.ndarray:
        """The speed at `height` over that on the `lowest` level of air; 1 from that level up."""
        above, roughness = (self.levels - self.bottoms)[lowest], roughness or self.roughness
        return np.log1p(height / roughness) / np.log1p(np.maximum(above, height) / roughness)


def _roughness(heights: np.ndarray, ratio: float) -> float:
    """The length with which the logarithmic law has this ratio of speeds at the two heights."""
    lengths = heights[0] * np.geomspace(*ROUGHNESS_SHARES, 200)
    ratios = np.log1p(heights[1] / lengths) / np.log1p(heights[0] / lengths)
    return float(np.interp(ratio, ratios, lengths)) if np.isfinite(ratio) else OPEN_COUNTRY
