"""The buildings that a wind blows through: which way is up and north, and where the ground is."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Float, Int

from scalesplit.data.dataset import Dataset
from scalesplit.data.fields import VELOCITY, Field, channel_slices
from scalesplit.data.solids import BLOCK_CELLS, Mask
from scalesplit.data.vertical import vertical_axis
from scalesplit.errors import ScaleSplitError
from scalesplit.grid.grid import Grid
from scalesplit.grid.regions import Region, blocks, extent, side

WIND = Field(VELOCITY, 1)


@dataclass(frozen=True)
class Site:
    """Maps have the two horizontal axes in x, y, z order; `upright` arrays add the vertical."""

    grid: Grid
    solids: Mask
    up: int
    velocity: slice
    # Where the ground lies under columns that have no solid cell.
    floor: float

    @classmethod
    def of(cls, data: Dataset, trajectory: int = 0) -> "Site":
        if WIND not in data.fields:
            raise ScaleSplitError(f"{data.name} has no velocity; name it with --vector.")
        data.frame_count(trajectory)
        solids = data.statics.mask(trajectory) or Mask(
            data.shape, lambda region: np.zeros(extent(region), dtype=bool)
        )
        up, velocity = vertical_axis(data, solids), channel_slices(data.fields)[WIND]
        first, second = data.grid.coordinates[up][:2]
        if not data.read(-1, side(data.shape, up, 0), trajectory)[velocity].any():
            floor = first  # The lowest points lie on a no-slip wall.
        elif 0 < first <= 1.01 * (second - first):
            floor = 0.0
        else:
            floor = first - (second - first) / 2
        return cls(data.grid, solids, up, velocity, floor)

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
        return np.concatenate([[self.floor], (self.levels[1:] + self.levels[:-1]) / 2])

    @cached_property
    def areas(self) -> Float[np.ndarray, "east north"]:
        return np.outer(*map(self.grid.cell_sizes, self.horizontal))

    @cached_property
    def lowest_air(self) -> Int[np.ndarray, "east north"]:
        """The first level of each column that is not solid; past the last where all are."""
        lowest = np.full(self.areas.shape, len(self.levels))
        for region in blocks(self.grid.shape, BLOCK_CELLS):
            air, plan = self.air(region), self.plan(region)
            found = np.where(air.any(-1), region[self.up].start + air.argmax(-1), len(self.levels))
            lowest[plan] = np.minimum(lowest[plan], found)
        return lowest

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

    def heading(self, direction: float, north: float) -> Float[np.ndarray, " 3"]:
        """The unit velocity of a wind from `direction`."""
        angle, velocity = math.radians(direction - north), np.zeros(3)
        velocity[list(self.horizontal)] = -math.sin(angle), -math.cos(angle) * self.north_sign
        return velocity
