"""Probability densities of the channels, on bins that widen so that no value falls outside."""

import numpy as np
import torch
from jaxtyping import Float

from scalesplit.evaluation.errors import fluid_in
from scalesplit.evaluation.physics.gradients import BLOCK_CELLS, cell_volumes
from scalesplit.evaluation.physics.profiles import CPU, Profiler
from scalesplit.grid.regions import blocks
from scalesplit.model.frames import Frames

BINS = 256
Shares = Float[np.ndarray, "channel bin"]


def half_ranges(reach: np.ndarray, offset: np.ndarray) -> np.ndarray:
    """The next powers of two, so that wider bins are always whole groups of narrower ones."""
    least = np.maximum(1e-12 * np.abs(offset), np.finfo(np.float32).tiny)
    return np.ldexp(1.0, np.frexp(np.maximum(reach, least))[1])


def widened(shares: Shares, factors: np.ndarray) -> Shares:
    """The same values on bins that are, for each channel, a power of two wider."""
    places = np.floor((np.arange(BINS) - BINS // 2) / factors[:, None]).astype(int) + BINS // 2
    return np.stack([np.bincount(*row, BINS) for row in zip(places, shares, strict=True)])


def volume_shares(frames: Frames, profiler: Profiler, half_range: np.ndarray) -> Shares:
    """The share of the fluid's volume in each bin; the bins are centred on the offsets."""
    grid, totals = frames.grid, torch.zeros(frames.channels, BINS, dtype=torch.float64)
    even = profiler.solids is None and not any(map(grid.is_stretched, range(3)))
    for region in blocks(grid.shape, BLOCK_CELLS):
        weights = None if even else cell_volumes(grid, region).double().flatten()
        if weights is not None and (fluid := fluid_in(profiler.solids, region, CPU)) is not None:
            weights = weights * fluid.flatten()
        values = frames.read(0, region).to(CPU, torch.float64, copy=True).flatten(1)
        for total, row, offset, half in zip(
            totals, values, profiler.offset, half_range, strict=True
        ):
            places = row.sub_(offset - half).mul_(BINS / 2 / half).clamp_(0, BINS - 1)
            total += torch.bincount(places.to(torch.uint8), weights, BINS)
    return (totals / totals.sum(1, keepdim=True)).numpy()
