"""Means and variances over the fluid, summed block by block in float64."""

import torch
from torch import Tensor

from scalesplit.grid.regions import blocks
from scalesplit.model.executor import SUM_BLOCK
from scalesplit.model.frames import Frames


class Moments:
    """Solids are taken out by a regression on the solid share, which serves coarse cells too."""

    def __init__(self, offset: Tensor | None = None) -> None:
        # Measured from a sample, a large mean costs no digits and a constant is exactly constant.
        self.offset = offset
        self.sums = torch.zeros((), dtype=torch.float64)
        self.lowest, self.highest = torch.tensor(torch.inf), torch.tensor(-torch.inf)

    @classmethod
    def of(
        cls, frames: Frames, row: int, solids: Frames | None = None, offset: Tensor | None = None
    ) -> "Moments":
        """Of one row. The first channel of the same row of `solids` is the solid share."""
        moments = cls(offset)
        for region in blocks(frames.grid.shape, SUM_BLOCK):
            moments.add(frames.read(row, region), solids.read(row, region)[0] if solids else None)
        return moments

    def add(self, values: Tensor, solid: Tensor | None = None) -> None:
        values = values.detach().flatten(1)
        self._widen(values.amin(1).cpu(), values.amax(1).cpu())
        if self.offset is None:
            first = 0 if solid is None else int(solid.argmin())
            self.offset = values[:, first, None].to(torch.float64, copy=True)
        values = values.to(torch.float64, copy=True).sub_(self.offset)
        terms = [
            values.new_tensor(values.shape[1]),
            values.sum(1),
            torch.linalg.vector_norm(values, dim=1).square(),
        ]
        if solid is None:
            terms += [values.new_zeros(())] * 3
        else:
            solid = solid.to(values).flatten()
            terms += [solid.sum(), solid @ solid, values @ solid]
        self.sums = self.sums + torch.stack(torch.broadcast_tensors(*terms)).cpu()

    def include(self, other: "Moments") -> None:
        """`other` must have been given this one's offset."""
        self.offset, self.sums = other.offset, self.sums + other.sums
        self._widen(other.lowest, other.highest)

    def result(self) -> tuple[Tensor, Tensor, Tensor]:
        """The mean and the variance in the fluid, and how much solids differ from that mean."""
        assert self.offset is not None
        _, mean, square, solid, solid_square, product = self.sums / self.sums[0]
        covariance, spread = product - mean * solid, solid_square - solid**2
        shift = torch.where(spread > 1e-12, covariance / spread, 0)
        variance = ((square - mean**2 - shift * covariance) / (1 - solid)).clamp(min=0)
        return mean - shift * solid + self.offset.cpu()[:, 0], variance, shift

    def mean_and_spread(self) -> Tensor:
        mean, variance, _ = self.result()
        return torch.stack([mean, variance.sqrt()])

    def farthest_from(self, mean: Tensor) -> Tensor:
        """How far each channel's values lay from `mean` at most, shaped to broadcast."""
        return torch.maximum(self.highest - mean, mean - self.lowest).view(-1, 1, 1, 1)

    def _widen(self, lowest: Tensor, highest: Tensor) -> None:
        self.lowest = torch.minimum(self.lowest, lowest)
        self.highest = torch.maximum(self.highest, highest)
