"""The few numbers that the checks keep of each frame."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from scalesplit.data.dataset import Dataset
from scalesplit.data.fields import channel_slices
from scalesplit.grid.regions import Region

_SAMPLE_CELLS = 4096


@dataclass(frozen=True)
class Summary:
    # Per channel; the extremes are those of the finite values.
    minimum: np.ndarray
    maximum: np.ndarray
    non_finite: np.ndarray
    # Per field: the fluid cells in which all of its components are exactly zero.
    zeros: np.ndarray
    fingerprint: bytes


def summarise(
    data: Dataset, index: int, trajectory: int, regions: Sequence[Region]
) -> tuple[Summary, Float[np.ndarray, "channel cells"]]:
    """A frame's summary, and its values on a sparse lattice of fluid cells."""
    channels, mask = len(data.channels), data.statics.mask(trajectory)
    low, high = np.full((2, channels), np.nan)
    non_finite, zeros = np.zeros(channels, dtype=int), np.zeros(len(data.fields), dtype=int)
    sums = np.zeros(channels, dtype=np.uint32)
    # An odd stride does not fall in step with patterns of a power-of-two period.
    stride = int((math.prod(data.shape) / _SAMPLE_CELLS) ** (1 / 3)) | 1
    samples = []
    for region in regions:
        values = data.read(index, region, trajectory)
        flat = values.reshape(channels, -1)
        least, most = flat.min(axis=1), flat.max(axis=1)
        if not np.isfinite([least, most]).all():
            finite = np.isfinite(flat)
            non_finite += flat.shape[1] - finite.sum(axis=1)
            numbers = np.where(finite, flat, np.nan)
            least, most = np.fmin.reduce(numbers, axis=1), np.fmax.reduce(numbers, axis=1)
        low, high = np.fmin(low, least), np.fmax(high, most)
        fluid = np.True_ if mask is None else ~mask.read(region)
        for number, span in enumerate(channel_slices(data.fields).values()):
            if (values[span.start] == 0).any():
                zeros[number] += np.count_nonzero(~values[span].any(axis=0) & fluid)
        sums += flat.view(np.uint32).sum(axis=1, dtype=np.uint32)
        lattice = tuple(slice(-span.start % stride, None, stride) for span in region)
        samples.append(values[:, *lattice][:, np.broadcast_to(fluid, values.shape[1:])[lattice]])
    sample = np.concatenate(samples, axis=1)
    # The sums see every value, and the lattice sees where values lie.
    fingerprint = hashlib.sha256(sums.tobytes() + sample.tobytes()).digest()
    return Summary(low, high, non_finite, zeros, fingerprint), sample.astype(np.float64)
