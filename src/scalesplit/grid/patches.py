"""Equally shaped boxes that may reach past the grid's faces."""

from collections.abc import Sequence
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
        cls,
        grid: Grid,
        shape: Shape,
        count: int,
        generator: np.random.Generator,
        margin: int = 0,
        fold: int = 1,
    ) -> "Patches":
        """Uniformly placed: anywhere on a periodic axis, at multiples of `fold` inside others.

        That seldom covers the cells at a wall, so `margin` more places count as touching each.
        """
        slack = np.subtract(grid.shape, shape).clip(0)
        # Folding tells even cells from odd ones, so even a whole periodic axis is worth shifting.
        wraps = np.logical_and(grid.periodic, (slack > 0) | (fold > 1))
        slack += -slack % fold
        corners = generator.integers(
            np.where(wraps, grid.shape, slack + fold + 2 * margin), size=(count, 3)
        )
        inside = (corners - margin).clip(0, slack) // fold * fold
        return cls(np.where(wraps, corners, inside), shape)

    def __len__(self) -> int:
        return len(self.corners)

    def grown(self, halo: int | Sequence[int]) -> "Patches":
        x, y, z = (self.shape + 2 * np.asarray(halo)).tolist()
        return Patches(self.corners - np.asarray(halo), (x, y, z))

    def positions(self, axis: int) -> Int[np.ndarray, "patch cell"]:
        """Indices along an axis, not yet folded into the grid."""
        return self.corners[:, axis, None] + np.arange(self.shape[axis])

    def cells(self, grid: Grid) -> list[Int[np.ndarray, "patch cell"]]:
        """Indices along each axis: wrapped if it is periodic, else held at the face."""
        return [
            self.positions(axis) % size if periodic else self.positions(axis).clip(0, size - 1)
            for axis, (size, periodic) in enumerate(zip(grid.shape, grid.periodic, strict=True))
        ]
