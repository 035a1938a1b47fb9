"""A rectilinear 3D grid. Free of torch, so that looking at a file stays quick."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

Shape = tuple[int, int, int]
Periodicity = tuple[bool, bool, bool]
AXES = ("x", "y", "z")

# Coordinates stored in float32 wobble by about this share of a cell.
SPACING_TOLERANCE = 1e-2


@dataclass(frozen=True)
class Grid:
    """Sample positions along x, y and z, each increasing.

    A periodic axis does not repeat its first point at the end.
    """

    coordinates: tuple[tuple[float, ...], tuple[float, ...], tuple[float, ...]]
    periodic: Periodicity

    @classmethod
    def uniform(
        cls,
        shape: Shape,
        spacing: tuple[float, float, float] = (1.0, 1.0, 1.0),
        periodic: Periodicity = (True, True, True),
        origin: tuple[float, float, float] = (0.0, 0.0, 0.0),
    ) -> "Grid":
        """An evenly spaced grid whose first point is `origin`."""
        x, y, z = (
            tuple((start + step * np.arange(count)).tolist())
            for count, step, start in zip(shape, spacing, origin, strict=True)
        )
        return cls((x, y, z), periodic)

    @property
    def shape(self) -> Shape:
        x, y, z = map(len, self.coordinates)
        return x, y, z

    @property
    def spacing(self) -> tuple[float, float, float]:
        """The mean cell size along each axis."""
        x, y, z = (float(self.cell_sizes(axis).mean()) for axis in range(3))
        return x, y, z

    def cell_sizes(self, axis: int) -> Float[np.ndarray, " cells"]:
        return np.gradient(np.asarray(self.coordinates[axis]))

    def is_stretched(self, axis: int) -> bool:
        sizes = self.cell_sizes(axis)
        return bool(np.ptp(sizes) > SPACING_TOLERANCE * sizes.mean())
