"""Patches from pairs of frames, spread evenly over the pairs."""

import numpy as np
from jaxtyping import Float
from torch import Tensor

from scalesplit.grid.grid import Grid
from scalesplit.grid.patches import Patches
from scalesplit.model.frames import Rows

Samples = Float[Tensor, "sample _channel x y z"]


def spread_over(indices: Rows, count: int) -> np.ndarray:
    return indices[np.linspace(0, len(indices) - 1, count).round().astype(int)]


def random_patches(grid: Grid, side: int, count: int) -> Patches:
    x, y, z = (min(size, side) for size in grid.shape)
    return Patches.random(grid, (x, y, z), count, np.random.default_rng(0))
