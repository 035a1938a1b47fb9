"""The stretched mesh: square cells among the buildings, and growing ones round and above them."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

Line = Float[np.ndarray, " n"]

LOWEST_CELL = 0.4
# The growth of a cell over the one beneath it, among the buildings and above them.
RISE, RISE_ALOFT = 1.12, 1.25
# The first levels are the same on every mesh. Statistics are gathered at their centres.
LEVEL_COUNT = 5
_LOW_WIDTHS = LOWEST_CELL * RISE ** np.arange(LEVEL_COUNT)
LEVELS = np.cumsum(_LOW_WIDTHS) - _LOW_WIDTHS / 2
# Square cells reach this far past the outermost walls.
APRON = 4


@dataclass(frozen=True)
class Axis:
    """The faces of the cells along one axis."""

    faces: Line

    def __len__(self) -> int:
        return len(self.faces) - 1

    @property
    def centres(self) -> Line:
        return (self.faces[1:] + self.faces[:-1]) / 2

    @property
    def widths(self) -> Line:
        return np.diff(self.faces)

    @property
    def gaps(self) -> Line:
        """From each centre to the one before it. The first cell has its own width."""
        return np.concatenate([self.widths[:1], np.diff(self.centres)])


@dataclass(frozen=True)
class Mesh:
    x: Axis
    y: Axis
    z: Axis
    # The width of the square cells, and of those of the map that the mesh was made for.
    cell: int = 1

    @classmethod
    def around(cls, roofs: Float[np.ndarray, "x y"], cell: int = 1) -> "Mesh":
        """A mesh that covers the map, and leaves the buildings room on every side."""
        tallest = float(roofs.max())
        rooms = (
            (max(32, 2.5 * tallest), max(48, 4 * tallest), 1.08, 3.0),
            (max(32, 3 * tallest), max(32, 3 * tallest), 1.15, 8.0),
        )
        axes = []
        for axis, (before, after, growth, widest) in enumerate(rooms):
            count = roofs.shape[axis]
            built = np.flatnonzero(roofs.any(axis=1 - axis)) if tallest else np.arange(count)
            low, high = cell * built[0] - APRON, cell * (built[-1] + 1) + APRON
            ahead, behind = (
                _growing(max(room - APRON, rest), cell, growth**cell, widest * cell)
                for room, rest in ((before, low), (after, cell * count - high))
            )
            axes.append(Axis(np.r_[low - ahead[::-1], low : high + 1 : cell, high + behind]))
        z = _growing(max(1.2 * tallest, 12), LOWEST_CELL / RISE, RISE)
        aloft = _growing(max(4 * tallest, 64) - z[-1], z[-1] - z[-2], RISE_ALOFT)
        return cls(axes[0], axes[1], Axis(np.r_[0, z, z[-1] + aloft]), cell)


def _growing(length: float, width: float, growth: float, widest: float = np.inf) -> Line:
    """The far faces of enough growing cells to span `length`, after a cell of `width`."""
    faces = [0.0]
    while faces[-1] < length:
        width = min(width * growth, widest)
        faces.append(faces[-1] + width)
    return np.array(faces[1:])
