"""Random districts: a block on each lot of a street plan, some with a tower on top."""

import itertools

import numpy as np
from jaxtyping import Bool

from scalesplit.grid.grid import Grid, Shape

LOT_METRES = 44.0
# Coarse grids get larger lots: a building only a few cells wide sheds no eddies.
LEAST_LOT_CELLS = 14
# Open ground on every side, as a share of the domain, so that the wind may come from anywhere.
MARGIN = 0.11
# Ranges for the random draws: widths as shares of the lot, heights as shares of the domain.
BLOCK_WIDTH = (0.45, 0.72)
BLOCK_HEIGHT = (0.16, 0.38)
TOWER_WIDTH = (0.55, 0.8)  # of its block
TOWER_HEIGHT = (0.42, 0.6)
TOWER_CHANCE = 0.3
# The part of each lot that stays street whatever is drawn.
STREET_WIDTH = 0.16


def draw_district(
    grid: Grid, random: np.random.Generator, repeats: Shape = (1, 1, 1)
) -> Bool[np.ndarray, "x y z"]:
    """Which cells lie in buildings. Nothing overhangs, so all the air is connected.

    A grid that is `repeats` times as large as the usual one gets more lots of the usual size.
    """
    x, y, z = map(np.asarray, grid.coordinates)
    extent = np.multiply(np.floor_divide(grid.shape, repeats), grid.spacing)
    built = (1 - 2 * MARGIN) * extent[:2]
    pitch = max(LOT_METRES, LEAST_LOT_CELLS * grid.spacing[0])
    counts = np.maximum(np.round(built / pitch), 1).astype(int)
    lot = built / counts
    added, spare = np.divmod(np.subtract(repeats[:2], 1) * extent[:2], lot)
    counts += added.astype(int)
    roofs = np.zeros(grid.shape[:2])

    def build(
        corner: np.ndarray, room: np.ndarray, width: np.ndarray, heights: tuple[float, float]
    ) -> np.ndarray:
        start = corner + random.uniform(size=2) * (room - width)
        footprint = tuple(
            slice(*np.searchsorted(centres, [low, high]))
            for centres, low, high in zip((x, y), start, start + width, strict=True)
        )
        roofs[footprint] = random.uniform(*heights) * extent[2]
        return start

    for place in itertools.product(*map(range, counts)):
        corner = MARGIN * extent[:2] + spare / 2 + (np.array(place) + STREET_WIDTH / 2) * lot
        block = random.uniform(*BLOCK_WIDTH, size=2) * lot
        corner = build(corner, (1 - STREET_WIDTH) * lot, block, BLOCK_HEIGHT)
        if random.uniform() < TOWER_CHANCE:
            build(corner, block, random.uniform(*TOWER_WIDTH, size=2) * block, TOWER_HEIGHT)
    return z < roofs[..., None]
