"""A ceiling on the energy of a stationary flow in a closed domain.

A model learns a stirring force that it cannot see as a gain on the largest scales, and nothing in
its patches says where that gain should stop.
"""

import math
from collections.abc import Sequence

import torch
from jaxtyping import Float
from torch import Tensor, nn

from scalesplit.grid.regions import Region, whole
from scalesplit.model.executor import Executor
from scalesplit.model.frames import Frames, is_traced

# The most that a step scales a field down by: too little to hide a real instability.
WEAKEST_SCALE = 0.98


class EnergyCeiling(nn.Module):
    # The standard deviation past which a channel, and then its whole field, stops growing.
    ceiling: Float[Tensor, "2 channel 1 1 1"]
    # A mean that only wobbles stays in this range, or the energy would escape into it.
    mean_range: Float[Tensor, "2 channel 1 1 1"]

    def __init__(self, ranks: Sequence[int]) -> None:
        super().__init__()
        self.components = [3**rank for rank in ranks]
        unlimited = torch.full((sum(self.components), 1, 1, 1), torch.inf)
        self.register_buffer("ceiling", torch.stack([unlimited, unlimited]))
        self.register_buffer("mean_range", torch.stack([-unlimited, unlimited]).double())

    def hold(
        self, frames: Frames, state: Frames, executor: Executor
    ) -> tuple[Frames, Float[Tensor, " channel"] | None]:
        """`frames` under the ceiling, and by how much that moved each channel."""
        if not (is_traced() or self.ceiling.isfinite().any()):
            return frames, None
        (mean, spreads), (low, high) = self._moments(frames, executor), self.mean_range
        if not (
            is_traced() or (spreads > self.ceiling).any() or (mean != mean.clamp(low, high)).any()
        ):
            return frames, torch.zeros_like(spreads[0].flatten())
        # A state that starts beyond these limits may stay there.
        old_mean, old_spreads = self._moments(state, executor)
        allowed = torch.maximum(self.ceiling, old_spreads)
        over = spreads > allowed
        scale = (torch.where(over, allowed, 1) / torch.where(over, spreads, 1)).amin(0)
        # One factor for all of a vector's components leaves it free of divergence.
        scale = torch.cat([part.amin(0).expand_as(part) for part in scale.split(self.components)])
        damping = 1 - scale.clamp(min=WEAKEST_SCALE)
        shift = (mean.maximum(low.minimum(old_mean)).minimum(high.maximum(old_mean)) - mean).float()

        def damped(_: int, region: Region) -> Tensor:
            values = frames.read(0, region).to(executor.device)
            return values + (shift - damping * (values - mean.to(values.dtype)))

        regions = executor.regions(frames.grid, frames.channels)
        moved = (shift.square() + (damping * spreads[0]).square()).detach().sqrt()
        return executor.collect(damped, frames.grid, 1, regions), moved.flatten()

    def _moments(self, frames: Frames, executor: Executor) -> tuple[Tensor, Tensor]:
        """Each channel's mean, and the standard deviations of the channel and of its field."""
        # Measured from a sample, a large mean costs no digits.
        sample = frames.read(0, whole((1, 1, 1))).to(executor.device).detach()
        sums = []
        for region in executor.regions(frames.grid, frames.channels):
            values = (frames.read(0, region).to(executor.device) - sample).float()
            planes = torch.stack([values.sum((2, 3)), values.square().sum((2, 3))])
            sums.append(planes.double().sum(2)[..., None, None, None])
        mean, square = torch.stack(sums).sum(0) / math.prod(frames.grid.shape)
        variance = square - mean.square()
        fields = [part.mean(0).expand_as(part) for part in variance.split(self.components)]
        # The root of zero has no gradient.
        spreads = torch.stack([variance, torch.cat(fields)]).clamp(min=1e-70).sqrt()
        return sample + mean, spreads.float()
