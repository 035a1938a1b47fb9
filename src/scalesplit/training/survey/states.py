"""What the frames themselves show of a direction: means, profiles and moments.

A domain's mean is exact. Profiles and moments belong to a few large eddies, so in a short record
only a gross departure counts.
"""

import math

import numpy as np
import torch

from scalesplit.grid.grid import Grid
from scalesplit.grid.regions import blocks
from scalesplit.grid.symmetry import Symmetry
from scalesplit.model.executor import SUM_BLOCK
from scalesplit.model.frames import Frames, Rows
from scalesplit.training.survey.evidence import Misfit, Ranks, invariance
from scalesplit.training.survey.samples import Samples

# A symmetry may change a domain's mean by this share of the field's spread: in a periodic box,
# where means are conserved, and between walls, where they wander.
PERIODIC_MEAN, OPEN_MEAN = 0.03, 0.25
# Between walls: a plane's mean by this share of its spread, and that spread by this factor.
PLANE_MEAN, PLANE_SPREAD = 1.0, 1.6
# A steady profile along a periodic axis counts once it holds this share of a field's variance.
STEADY_SHARE = 0.35
# In units of correlation: the moments among fields, and between fields and gradients.
STATE_MOMENT, MIXED_MOMENT = 1.8, 1.4
# Among gradients, as a multiple of the Taylor microscale over the side of the box.
GRADIENT_MOMENT, GRADIENT_MOMENT_RANGE = 13.0, (0.5, 1.7)


class Profiles:
    """The mean and the variance of each channel over the planes across each axis, and over time."""

    def __init__(self, frames: Frames, rows: Rows, ranks: Ranks) -> None:
        self.grid, self.ranks = frames.grid, ranks
        shape = self.grid.shape
        sums = [torch.zeros(2, frames.channels, size, dtype=torch.float64) for size in shape]
        offset = None
        for row in rows.tolist():
            for region in blocks(shape, SUM_BLOCK):
                values = frames.read(row, region).cpu()
                offset = values.mean((1, 2, 3), keepdim=True) if offset is None else offset
                values = (values - offset).double()
                for power, powers in enumerate((values, values.square())):
                    plane = powers.sum(3)
                    lines = plane.sum(2), plane.sum(1), powers.sum(1).sum(1)
                    for total, span, line in zip(sums, region, lines, strict=True):
                        total[power, :, span] += line
        assert offset is not None
        moments = [total.numpy() * total.shape[2] / len(rows) / math.prod(shape) for total in sums]
        self.variances = [np.maximum(square - mean**2, 0) for mean, square in moments]
        self.means = [mean + offset.view(-1, 1).numpy() for mean, _ in moments]
        variance = self.variances[0].mean(1) + self.means[0].var(1)
        rounding = 1e-12 * np.square(self.means[0]).mean(1) + 1e-60
        self.spread = np.sqrt(_field_means(variance + rounding, ranks))[:, None]

    def misfit(self, symmetry: Symmetry) -> float:
        turn, grid = symmetry.channel_matrix(self.ranks), self.grid
        mean = self.means[0].mean(1, keepdims=True)
        allowed = PERIODIC_MEAN if all(grid.periodic) else OPEN_MEAN
        misfits = [np.abs(turn @ mean - mean) / (allowed * self.spread)]
        for new, (old, sign) in enumerate(zip(symmetry.order, symmetry.signs, strict=True)):
            means, variances = self.means[new], self.variances[new]
            other_means = turn @ self.means[old][:, ::sign]
            if grid.periodic[new]:
                # A steady profile may lie anywhere along the axis, so only its size is compared.
                less, more = np.sort([means.var(1), other_means.var(1)], axis=0)[..., None]
                misfits.append(more * (more > 2 * less) / (STEADY_SHARE * self._total_variance))
                continue
            floor = (0.02 * self.spread) ** 2
            one, other = variances + floor, np.abs(turn) @ self.variances[old][:, ::sign] + floor
            misfits.append(np.abs(other_means - means) / (PLANE_MEAN * np.sqrt((one + other) / 2)))
            misfits.append(np.abs(np.log(one / other)) / (2 * math.log(PLANE_SPREAD)))
        return max(float(part.max()) for part in misfits)

    @property
    def _total_variance(self) -> np.ndarray:
        sizes = np.power(3, self.ranks)
        return self.spread**2 * np.repeat(sizes, sizes)[:, None]


def moments(middle: Samples, ranks: Ranks, grid: Grid) -> Misfit:
    """Of the fields and their gradients.

    They show a jet or a layer, strong helicity, and a vector that mirrors like vorticity.
    """
    spacing = [size / min(grid.spacing) for size in grid.spacing]
    products = np.zeros((4 * middle.shape[1],) * 2)
    for sample in middle:
        slopes = torch.stack(torch.gradient(sample, spacing=spacing, dim=(1, 2, 3)), 1)
        values = torch.cat([sample, slopes.flatten(0, 1)]).flatten(1)
        products += (values @ values.T).numpy()
    all_ranks, channels = (*ranks, *(rank + 1 for rank in ranks)), middle.shape[1]
    sizes = np.sqrt(_field_means(products.diagonal(), all_ranks)) + 1e-30
    # The fewer eddies a box holds, the farther their gradients lie from isotropy by chance.
    eddy = np.median(sizes[:channels] / sizes[channels::3]) / np.cbrt(math.prod(grid.shape))
    tolerance = np.full(products.shape, MIXED_MOMENT)
    tolerance[:channels, :channels] = STATE_MOMENT
    tolerance[channels:, channels:] = np.clip(GRADIENT_MOMENT * eddy, *GRADIENT_MOMENT_RANGE)
    return invariance(products / np.outer(sizes, sizes), tolerance, all_ranks, all_ranks)


def _field_means(values: np.ndarray, ranks: Ranks) -> np.ndarray:
    """One value for all channels of a field, so that it is the same in every orientation."""
    sizes = np.power(3, ranks)
    return (np.add.reduceat(values, np.cumsum(sizes) - sizes) / sizes).repeat(sizes)
