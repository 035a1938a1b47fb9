"""Equally shaped boxes that may reach past the grid's faces."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Int

from scalesplit.grid.grid import Grid, Shape
from scalesplit.grid.regions import Region, extent


@dataclass(frozen=True)
class Patches:
    corners: Int[np.ndarray, "patch 3"]
    shape: Shape

    @classmethod
    def covering(cls, region: Region) -> "Patches":
        return cls(np.array([[span.start for span in region]]), extent(region))

    @classmethod
    def random(
        cls, grid: Grid, shape: Shape, count: int, generator: np.random.Generator, margin: int = 0
    ) -> "Patches":
        """Uniformly placed: anywhere on a periodic axis, inside the domain on others.

        That seldom covers the cells at a wall, so `margin` more places count as touching each.
        """
        slack = np.subtract(grid.shape, shape)
        wraps = np.logical_and(grid.periodic, slack > 0)
        corners = generator.integers(
            np.where(wraps, grid.shape, slack + 1 + 2 * margin), size=(count, 3)
        )
        return cls(np.where(wraps, corners, (corners - margin).clip(0, slack)), shape)

    def __len__(self) -> int:
        return len(self.corners)

    def grown(self, halo: int) -> "Patches":
        x, y, z = (size + 2 * halo for size in self.shape)
        return Patches(self.corners - halo, (x, y, z))

    def positions(self, axis: int) -> Int[np.ndarray, "patch cell"]:
        """Indices along an axis, not yet folded into the grid."""
        return self.corners[:, axis, None] + np.arange(self.shape[axis])

    def cells(self, grid: Grid) -> list[Int[np.ndarray, "patch cell"]]:
        """Indices along each axis: wrapped if it is periodic, else held at the face."""
        return [
            self.positions(axis) % size if periodic else self.positions(axis).clip(0, size - 1)
            for axis, (size, periodic) in enumerate(zip(grid.shape, grid.periodic, strict=True))
        ]
