"""Means and covariances of all channels over the fluid: in the whole volume, or place by place."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from scalesplit.data.fields import VELOCITY, Field, channel_names, channel_slices
from scalesplit.evaluation.errors import fluid_in
from scalesplit.evaluation.physics.gradients import BLOCK_CELLS, cell_volumes
from scalesplit.execution.moments import Moments
from scalesplit.grid.regions import blocks, extent
from scalesplit.model.frames import Frames

# With more channels, only variances and the velocity's fluxes are taken, so the cost stays linear.
MOST_PAIRED_CHANNELS = 12
CPU = torch.device("cpu")

# The axes that a profile keeps; it averages over the others.
Kept = tuple[int, ...]
# The mean of each channel less its offset, and then the mean product of each pair of those.
RawMoments = Float[np.ndarray, "moment ..."]


class Profiled(NamedTuple):
    moments: dict[Kept, RawMoments]
    # The farthest that a fluid value lies from the offset; NaN if any value is.
    reach: Float[np.ndarray, " channel"]


class Profiler:
    """Measures from the means of a `first` frame, so that a large mean costs no digits."""

    def __init__(self, fields: Sequence[Field], first: Frames, solids: Frames | None) -> None:
        self.solids, self.channels = solids, len(channel_names(fields))
        self.offset = Moments.of(first, 0, solids).result()[0].numpy()
        carriers = range(self.channels)[channel_slices(fields).get(Field(VELOCITY, 1), slice(0, 0))]
        # The variances come first.
        self.pairs = [(channel, channel) for channel in range(self.channels)] + [
            (one, other)
            for one, other in itertools.combinations(range(self.channels), 2)
            if self.channels <= MOST_PAIRED_CHANNELS or one in carriers or other in carriers
        ]

    def measure(self, frames: Frames, profiles: Sequence[Kept] = ((),)) -> Profiled:
        """Weighted by cell volume, and NaN at a place that has no fluid."""
        grid, rows = frames.grid, 1 + self.channels + len(self.pairs)
        sums = {
            kept: torch.zeros(rows, *(grid.shape[axis] for axis in kept), dtype=torch.float64)
            for kept in profiles
        }
        reach = torch.zeros(self.channels, dtype=torch.float64)
        offset = torch.from_numpy(self.offset).view(-1, 1, 1, 1)
        even = self.solids is None and not any(map(grid.is_stretched, range(3)))
        # Axes that no profile keeps are summed once for all.
        unkept = [axis for axis in range(3) if not any(axis in kept for kept in profiles)]
        for region in blocks(grid.shape, BLOCK_CELLS):
            values = frames.read(0, region).to(CPU, torch.float64, copy=True).sub_(offset)
            weights, weighted = torch.ones((), dtype=torch.float64).expand(extent(region)), values
            if not even:
                weights = cell_volumes(grid, region).double()
                if (fluid := fluid_in(self.solids, region, CPU)) is not None:
                    weights, values = weights * fluid, values.masked_fill_(~fluid, 0)
                weighted = values * weights
            flat = values.flatten(1)
            reach = torch.maximum(reach, torch.maximum(flat.amax(1), -flat.amin(1)))
            products = (weighted[one] * values[other] for one, other in self.pairs)
            for row, term in enumerate(itertools.chain([weights], weighted, products)):
                term = term.sum(unkept, keepdim=True) if unkept else term
                for kept, total in sums.items():
                    total[row][tuple(region[axis] for axis in kept)] += _summed(term, kept)
        moments = {kept: (total[1:] / total[0]).numpy() for kept, total in sums.items()}
        return Profiled(moments, reach.numpy())

    def means(self, moments: RawMoments) -> Float[np.ndarray, "channel ..."]:
        return (moments[: self.channels].T + self.offset).T

    def covariances(self, moments: RawMoments) -> Float[np.ndarray, "pair ..."]:
        """About the means of the same moments, in the order of `pairs`."""
        one, other = np.transpose(self.pairs)
        covariances = moments[self.channels :] - moments[one] * moments[other]
        covariances[: self.channels] = covariances[: self.channels].clip(min=0)
        return covariances


def _summed(term: Tensor, kept: Kept) -> Tensor:
    others = [axis for axis in range(3) if axis not in kept]
    return term.sum(others) if others else term
