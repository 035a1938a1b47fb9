"""Measured tensors that a symmetry of the flow must leave as they are."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from scalesplit.grid.symmetry import Symmetry

# How much a symmetry changes what was measured; up to 1 is chance.
Misfit = Callable[[Symmetry], float]
Ranks = tuple[int, ...]

# So many consecutive stretches of time give a sampling error.
STRETCHES = 6


def turned(moments: np.ndarray, symmetry: Symmetry, rows: Ranks, columns: Ranks) -> np.ndarray:
    return symmetry.channel_matrix(rows) @ moments @ symmetry.channel_matrix(columns).T


def invariance(
    moments: np.ndarray, tolerance: np.ndarray | float, rows: Ranks, columns: Ranks
) -> Misfit:
    """For moments between the channels of two lists of fields with these ranks."""
    return lambda symmetry: float(
        np.max(np.abs(turned(moments, symmetry, rows, columns) - moments) / tolerance)
    )


def sampling_error(
    samples: np.ndarray, symmetries: Sequence[Symmetry], rows: Ranks, columns: Ranks
) -> np.ndarray:
    """Of the mean of moments that were sampled in the order of time.

    Neighbours in time are alike, so the scatter of longer stretches counts too. Entries that the
    symmetries exchange share one error, which a few stretches could not give for each.
    """
    stretches = np.stack([part.mean(0) for part in np.array_split(samples, STRETCHES)])
    variances = [
        np.mean([np.abs(turned(variance, each, rows, columns)) for each in symmetries], 0)
        for variance in (part.var(0, ddof=1) / len(part) for part in (samples, stretches))
    ]
    return np.sqrt(np.maximum(*variances))


def fields_of(values: Tensor, ranks: Ranks) -> tuple[Tensor, ...]:
    """Each field of (sample, channel, ...), as a view."""
    return values.split([3**rank for rank in ranks], 1)


def to_unit_size(values: Tensor) -> Tensor:
    return values / values.abs().square().mean().sqrt().clamp(min=torch.finfo(torch.float32).tiny)
