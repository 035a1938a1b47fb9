"""Per-channel statistics of the training frames, kept with the network that they serve."""

from collections.abc import Sequence

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn

from scalesplit.execution.frames import Frames
from scalesplit.execution.pairs import FramePairs
from scalesplit.execution.workspace import SUM_BLOCK
from scalesplit.grid.regions import blocks
from scalesplit.progress import track

# Variation below this share of the mean is float32 rounding, not signal.
ROUNDING = 2e-7


class Scaling(nn.Module):
    """Shifts and scales channels. A constant channel has scale zero and maps to zero."""

    mean: Float[Tensor, "channel 1 1 1"]
    scale: Float[Tensor, "channel 1 1 1"]

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(channels, 1, 1, 1))
        self.register_buffer("scale", torch.ones(channels, 1, 1, 1))

    def forward(self, values: Tensor) -> Tensor:
        return self.scaled(values - self.mean)

    def scaled(self, values: Tensor) -> Tensor:
        return values * torch.where(self.scale > 0, self.scale, torch.inf).reciprocal()

    def inverse(self, values: Tensor) -> Tensor:
        return values * self.scale + self.mean

    def assign(self, mean: Tensor, variance: Tensor, floor: Tensor) -> None:
        scale = variance.clamp(min=0).sqrt()
        self.mean.copy_(mean.view_as(self.mean))
        self.scale.copy_(torch.where(scale > floor, scale, 0).view_as(self.scale))


class _Moments:
    """Streamed float64 moments of channels, and their regression on the solid fraction."""

    def __init__(self) -> None:
        self.offset: Tensor | None = None
        self.sums = torch.zeros((), dtype=torch.float64)
        self.lowest, self.highest = torch.tensor(torch.inf), torch.tensor(-torch.inf)

    def add(self, values: Tensor, solid: Tensor | None = None) -> None:
        values = values.flatten(1)
        self.lowest = torch.minimum(self.lowest, values.amin(1).cpu())
        self.highest = torch.maximum(self.highest, values.amax(1).cpu())
        values = values.double()
        # Measured from a sample, a large mean costs no digits and a constant is exactly constant.
        self.offset = values[:, :1].clone() if self.offset is None else self.offset
        values = values - self.offset
        solid = values.new_zeros(values.shape[1]) if solid is None else solid.to(values).flatten()
        terms = torch.broadcast_tensors(
            values.new_tensor(values.shape[1]),
            values.sum(1),
            torch.linalg.vector_norm(values, dim=1).square(),
            solid.sum(),
            solid @ solid,
            values @ solid,
        )
        self.sums = self.sums + torch.stack(terms).cpu()

    def result(self) -> tuple[Tensor, Tensor, Tensor]:
        """The mean and the variance in the fluid, and how much solids differ from that mean."""
        assert self.offset is not None
        _, mean, square, solid, solid_square, product = self.sums / self.sums[0]
        covariance, spread = product - mean * solid, solid_square - solid**2
        shift = torch.where(spread > 1e-12, covariance / spread, 0)
        variance = (square - mean**2 - shift * covariance) / (1 - solid)
        return mean - shift * solid + self.offset.cpu()[:, 0], variance, shift


class Normalization(nn.Module):
    # What files hold inside solids (often zero kelvin) minus the fluid's mean.
    solid_shift: Float[Tensor, "channel 1 1 1"]
    # The farthest that training values lay from the mean.
    peak: Float[Tensor, "channel 1 1 1"]

    def __init__(self, channels: int, static_channels: int) -> None:
        super().__init__()
        self.state, self.change = Scaling(channels), Scaling(channels)
        self.static = Scaling(static_channels)
        self.register_buffer("solid_shift", torch.zeros(channels, 1, 1, 1))
        self.register_buffer("peak", torch.zeros(channels, 1, 1, 1))

    def fit(
        self, steps: FramePairs, indices: np.ndarray, interval: float, has_solids: bool
    ) -> None:
        """Measure the picked steps; changes are taken per `interval`."""
        state, change = _Moments(), _Moments()
        regions = blocks(steps.state.grid.shape, SUM_BLOCK)
        starts = set(steps.starts[indices].tolist())
        for index in track(indices.tolist(), "Measuring", len(indices)):
            for region in regions:
                solid = None
                if has_solids and steps.static is not None:
                    solid = steps.static.read(steps.trajectories[index], region)[0]
                start = steps.state.read(steps.starts[index], region)
                end = steps.state.read(steps.ends[index], region)
                state.add(start, solid)
                if steps.ends[index] not in starts:
                    state.add(end, solid)
                change.add((end - start) * (interval / steps.intervals[index]), solid)
        mean, variance, shift = state.result()
        floor = ROUNDING * torch.maximum(mean.abs(), shift.abs())
        self.state.assign(mean, variance, floor)
        self.change.assign(*change.result()[:2], floor)
        self.solid_shift.copy_(shift.view_as(self.solid_shift))
        peak = torch.maximum(state.highest - mean, mean - state.lowest)
        self.peak.copy_(peak.view_as(self.peak))
        if steps.static is not None:
            self._fit_static(steps.static, np.unique(steps.trajectories[indices]))

    def tie_components(self, ranks: Sequence[int]) -> None:
        """Give each vector one scale and no shift, so that normalizing and rotating commute."""
        self.peak += self.state.mean.abs()
        sizes = [3**rank for rank in ranks]
        for scaling in (self.state, self.change):
            for mean, scale in zip(
                scaling.mean.split(sizes), scaling.scale.split(sizes), strict=True
            ):
                if len(mean) > 1:
                    scale.fill_(torch.hypot(mean, scale).double().square().mean().sqrt())
                    mean.zero_()

    def _fit_static(self, static: Frames, trajectories: np.ndarray) -> None:
        moments = _Moments()
        for scene in trajectories.tolist():
            for region in blocks(static.grid.shape, SUM_BLOCK):
                moments.add(static.read(scene, region))
        mean, variance, _ = moments.result()
        self.static.assign(mean, variance, ROUNDING * mean.abs())
