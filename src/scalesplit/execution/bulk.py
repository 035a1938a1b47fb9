"""Keeping a closed domain's means and energy where the data keep them.

No patch shows these, so nothing in training holds them, and over a long rollout they run away.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn

from scalesplit.execution.frames import Frames
from scalesplit.execution.pairs import FramePairs
from scalesplit.execution.workspace import SUM_BLOCK
from scalesplit.grid.regions import Region, blocks
from scalesplit.progress import track

PerChannel = Float[Tensor, "channel 1 1 1"]
# A channel's own, then its field's. The first keeps energy from gathering in one component; the
# second is needed since the components' extremes add up to more than any frame has.
Spreads = Float[Tensor, "2 channel 1 1 1"]

# A mean is steady if a step moves it by less than this share of the channel's spread.
STEADY_MEAN = 0.005
# A quantity has a trend if its net change is more than this share of its ups and downs.
TREND = 0.5
HEADROOM = 1.1
# The most that a step scales fluctuations down by: too little to hide a real instability.
WEAKEST_SCALE = 0.98


class Bulk(nn.Module):
    # One for channels whose mean stays as it is, else zero.
    steady: PerChannel
    # The spread past which fluctuations stop growing; infinite if the data trend.
    ceiling: Spreads

    def __init__(self, ranks: Sequence[int]) -> None:
        super().__init__()
        self.components = [3**rank for rank in ranks]
        channels = sum(self.components)
        self.register_buffer("steady", torch.zeros(channels, 1, 1, 1))
        self.register_buffer("ceiling", torch.full((2, channels, 1, 1, 1), torch.inf))

    def fit(self, steps: FramePairs, indices: np.ndarray) -> None:
        ends = np.stack([steps.starts[indices], steps.ends[indices]])
        rows, places = np.unique(ends, return_inverse=True)
        regions = blocks(steps.state.grid.shape, SUM_BLOCK)
        measured = [
            self._moments(steps.state, row, regions).cpu()
            for row in track(rows.tolist(), "Measuring", len(rows))
        ]
        before, after = torch.stack(measured)[places.reshape(ends.shape)]
        shifts, growth = (after - before)[:, 0], (after - before)[:, 1:]
        spreads = torch.cat([before, after])[:, 1:]
        usual = spreads[:, 0].mean(0).clamp(min=torch.finfo(spreads.dtype).tiny)
        motion = shifts.abs().mean(0) / usual
        # A slow trend is physics, unless it is as slow as rounding.
        steady = (motion < STEADY_MEAN) & ~_trends(shifts) | (motion < STEADY_MEAN / 100)
        self.steady.copy_(steady)
        ceiling = math.sqrt(HEADROOM) * spreads.amax(0)
        self.ceiling.copy_(torch.where(_trends(growth), torch.inf, ceiling))

    def correct(self, step: FramePairs, following: Frames, regions: Sequence[Region]) -> None:
        """Adjust row 0 of `following`, the prediction of a single step."""
        old, new = (
            self._moments(frames, row, regions).to(self.steady.device)
            for frames, row in ((step.state, step.starts[0]), (following, 0))
        )
        # A state that starts above the ceiling may stay there.
        allowed = torch.maximum(self.ceiling, old[1:])
        over = new[1:] > allowed
        scale = (torch.where(over, allowed, 1) / torch.where(over, new[1:], 1)).amin(0)
        damping = (1 - scale.clamp(min=WEAKEST_SCALE)).float()
        shift = (self.steady * (old[0] - new[0]) + damping * new[0]).float()
        for region in regions:
            values = following.read(0, region).to(shift.device)
            following.write(0, region, values + (shift - damping * values.clone()))

    def _moments(
        self, frames: Frames, row: int, regions: Sequence[Region]
    ) -> Float[Tensor, "3 channel 1 1 1"]:
        """Each channel's mean and its two spreads, in float64."""
        # Measured from a sample, a large mean costs no digits.
        offset = frames.read(row, (slice(0, 1),) * 3).detach().double()
        first = second = torch.zeros_like(offset)
        for region in regions:
            values = frames.read(row, region).double() - offset
            first = first + values.sum((1, 2, 3), keepdim=True)
            second = second + values.square().sum((1, 2, 3), keepdim=True)
        cells = math.prod(frames.grid.shape)
        variance = second / cells - (first / cells).square()
        fields = [part.mean(0).expand_as(part) for part in variance.split(self.components)]
        # The root of zero has no gradient.
        spreads = torch.stack([variance, torch.cat(fields)]).clamp(min=1e-80).sqrt()
        return torch.cat([(offset + first / cells)[None], spreads])


def _trends(changes: Float[Tensor, "step ..."]) -> Tensor:
    return changes.sum(0).abs() > TREND * changes.abs().sum(0)
