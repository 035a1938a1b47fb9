"""Per-channel statistics of the training frames, kept with the network that they serve."""

from collections.abc import Sequence

import torch
from jaxtyping import Float
from torch import Tensor, nn

from scalesplit.data.fields import channel_names
from scalesplit.model.specification import Problem

PerChannel = Float[Tensor, "channel 1 1 1"]


class Scaling(nn.Module):
    """Shifts and scales channels. A constant channel has scale zero and maps to zero.

    The offset comes off in the fields' own precision; what is left is float32.
    """

    mean: PerChannel
    scale: PerChannel

    def __init__(self, channels: int, dtype: torch.dtype = torch.float32) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(channels, 1, 1, 1, dtype=dtype))
        self.register_buffer("scale", torch.ones(channels, 1, 1, 1))

    def forward(self, values: Tensor) -> Tensor:
        return self.scaled(values - self.mean)

    def scaled(self, values: Tensor) -> Tensor:
        return values.float() * torch.where(self.scale > 0, self.scale, torch.inf).reciprocal()

    def inverse(self, values: Tensor) -> Tensor:
        return values.to(self.mean.dtype) * self.scale + self.mean

    def assign(self, mean: Tensor, variance: Tensor, floor: Tensor) -> None:
        scale = variance.clamp(min=0).sqrt()
        self.mean.copy_(mean.view_as(self.mean))
        self.scale.copy_(torch.where(scale > floor, scale, 0).view_as(self.scale))


class Normalization(nn.Module):
    # What files hold inside solids (often zero kelvin) minus the fluid's mean.
    solid_shift: PerChannel
    # The farthest that training values lay from the mean.
    peak: PerChannel
    forcing_peak: PerChannel

    def __init__(self, problem: Problem) -> None:
        super().__init__()
        channels, self.has_solids = len(problem.channels), problem.has_solids
        self.state, self.change = Scaling(channels, problem.dtype), Scaling(channels)
        self.static = Scaling(len(problem.static_channels))
        if problem.forcing:
            self.forcing = Scaling(len(channel_names(problem.forcing)), problem.dtype)
            self.register_buffer("forcing_peak", torch.full_like(self.forcing.scale, torch.inf))
        self.register_buffer("solid_shift", torch.zeros_like(self.state.mean))
        self.register_buffer("peak", torch.zeros(channels, 1, 1, 1))

    def filled(self, state: Tensor, static: Tensor | None) -> Tensor:
        """The state with solids at the fluid's mean, whatever the file holds in them."""
        if static is None or not self.has_solids:
            return state
        return state - self.solid_shift * static[..., :1, :, :, :]

    def tie_components(self, ranks: Sequence[int]) -> None:
        """Give each vector one scale and no shift, so that normalizing and rotating commute."""
        sizes = [3**rank for rank in ranks]
        self.peak += self.state.mean.abs()
        for scaling in (self.state, self.change):
            for mean, scale in zip(
                scaling.mean.split(sizes), scaling.scale.split(sizes), strict=True
            ):
                if len(mean) > 1:
                    scale.fill_(torch.hypot(mean.double(), scale.double()).square().mean().sqrt())
                    mean.zero_()


def fluid_cells(static: Tensor) -> Tensor:
    """Which cells are not solid, by the first static channel of a problem with solids."""
    return static[..., :1, :, :, :] < 0.5
