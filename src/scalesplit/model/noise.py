"""White noise that is a function of the cell, so that every tiling sees the same field."""

import math
from collections.abc import Sequence

import numpy as np
import torch

from scalesplit.grid.grid import Grid
from scalesplit.grid.patches import Patches
from scalesplit.grid.regions import Region
from scalesplit.model.frames import Batch, Frames, Rows, Values

# A power of two, so that an index wraps with a mask.
POOL = 2**16


class NoiseFrames(Frames):
    """Unit normal values. Each row draws its own from its seed."""

    def __init__(self, seeds: Sequence[Sequence[int]], grid: Grid, channels: int) -> None:
        super().__init__(grid, len(seeds), channels)
        self.seeds = seeds

    def read(self, row: int, region: Region) -> Values:
        return self.cut(np.array([row]), Patches.covering(region))[0]

    def cut(self, rows: Rows, patches: Patches) -> Batch:
        cells = patches.cells(self.grid)
        drawn = [
            self._draw(self.seeds[row], [along[patch] for along in cells])
            for patch, row in enumerate(rows.tolist())
        ]
        return torch.from_numpy(np.stack(drawn))

    def _draw(self, seed: Sequence[int], cells: list[np.ndarray]) -> np.ndarray:
        """Tabulation hashing: random keys of a cell's x, y and z pick a value from a pool."""
        generator = np.random.default_rng([*seed, math.prod(self.grid.shape)])
        pool = generator.standard_normal(POOL, np.float32)
        x, y, z = (
            generator.integers(POOL, size=(self.channels, size), dtype=np.uint16)[:, along]
            for size, along in zip(self.grid.shape, cells, strict=True)
        )
        return pool.take(x[:, :, None, None] ^ y[:, None, :, None] ^ z[:, None, None, :])
