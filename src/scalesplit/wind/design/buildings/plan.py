"""Heights on a square lattice of a site's coordinates."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from jaxtyping import Float

from scalesplit.errors import ScaleSplitError

# In metres. Lower things, such as kerbs and planters, count as ground.
KERB = 1.0

Heights = Float[np.ndarray, "y x"]


@dataclass(frozen=True)
class Lattice:
    """Square cells from a south-western corner. Rows run north."""

    west: float
    south: float
    shape: tuple[int, int]
    cell: float = 1.0

    @classmethod
    def around(cls, low: np.ndarray, high: np.ndarray, cell: float = 1.0) -> "Lattice":
        """Covers the corners (x, y) and two more cells, with its edges on multiples of `cell`."""
        first, last = np.floor(low / cell) - 2, np.ceil(high / cell) + 2
        columns, rows = (last - first).astype(int).tolist()
        return cls(float(first[0] * cell), float(first[1] * cell), (rows, columns), cell)

    @property
    def x(self) -> np.ndarray:
        return self.west + self.cell * (np.arange(self.shape[1]) + 0.5)

    @property
    def y(self) -> np.ndarray:
        return self.south + self.cell * (np.arange(self.shape[0]) + 0.5)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def nearest(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows and columns of points; those outside go to the rim."""
        rows = np.clip((y - self.south) // self.cell, 0, self.shape[0] - 1)
        columns = np.clip((x - self.west) // self.cell, 0, self.shape[1] - 1)
        return rows.astype(int), columns.astype(int)


@dataclass(frozen=True)
class Plan:
    """Roofs above flat ground. The lattice's rim is open."""

    heights: Heights
    lattice: Lattice
    # A pyproj.CRS in metres, if the file is placed on the Earth.
    crs: Any = None
    # What was assumed or changed in reading, as sentences.
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.heights[~(self.heights >= KERB)] = 0

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """The corners (x, y) round the buildings."""
        x, y = self.lattice.x[self.heights.any(0)], self.lattice.y[self.heights.any(1)]
        half = self.lattice.cell / 2
        return np.array([x[0], y[0]]) - half, np.array([x[-1], y[-1]]) + half

    def on(self, lattice: Lattice) -> Heights:
        return self.heights[np.ix_(*self.lattice.nearest(lattice.x, lattice.y))]


def place(lattice: Lattice, cells: np.ndarray, scale: float) -> str:
    """Where one of the marked cells lies, in words."""
    marked = np.argwhere(cells)
    row, column = marked[len(marked) // 2]
    return f"x = {lattice.x[column] / scale:.8g}, y = {lattice.y[row] / scale:.8g}"


def no_buildings(source: object) -> ScaleSplitError:
    return ScaleSplitError(f"{source} holds no building over {KERB:g} m high and 1 m wide.")
