"""The scale split for statistics: a coarse Parent sees the site, and a fine Child the street."""

from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.functional import gelu, pixel_shuffle, pixel_unshuffle

from scalesplit.wind.pedestrian.features import SITE_CHANNELS, STREET_CHANNELS
from scalesplit.wind.pedestrian.les.approach import DEVIATION, KARMAN, UNIT_HEIGHT, log_profile
from scalesplit.wind.pedestrian.les.mesh import LEVEL_COUNT, LEVELS

Batch = Float[Tensor, "batch channel x y"]

PARENT_WIDTH, CHILD_WIDTH, WALL_WIDTH = 64, 48, 28
# The mean and the deviation; the likely errors in the logarithms of mean and gust; and the mean u,
# v and pressure, which only guide the training.
QUANTITIES = 7


class Answer(NamedTuple):
    """Each is (batch, quantity, level, x, y), in the solver's unit of speed."""

    speed: Tensor
    log_error: Tensor
    flow: Tensor


class Convolution(nn.Module):
    """Its weight is a matrix, which is what the Muon optimizer takes."""

    def __init__(
        self, inputs: int, outputs: int, size: int = 3, dilation: int = 1, gain: float = 1.0
    ) -> None:
        super().__init__()
        self.size, self.dilation = size, dilation
        fan = inputs * size**2
        self.weight = nn.Parameter(torch.randn(outputs, fan) * gain / fan**0.5)
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, values: Batch) -> Batch:
        kernel = self.weight.view(len(self.bias), self.size, self.size, -1).permute(0, 3, 1, 2)
        padding = self.dilation * (self.size // 2)
        return functional.conv2d(values, kernel, self.bias, 1, padding, self.dilation)


class Block(nn.Module):
    def __init__(self, width: int, dilation: int = 1) -> None:
        super().__init__()
        self.first = Convolution(width, width, dilation=dilation)
        self.second = Convolution(width, width, gain=0.3)

    def forward(self, values: Batch) -> Batch:
        return values + self.second(gelu(self.first(values)))


class Parent(nn.Module):
    """Works on cells four and eight times as wide as the lattice's."""

    def __init__(self) -> None:
        super().__init__()
        width = PARENT_WIDTH
        self.down = nn.Sequential(Convolution(CHILD_WIDTH, width, 1), Block(width))
        self.site = nn.Sequential(Block(width), Block(width, 2), Block(width, 3))
        self.up = nn.Sequential(Block(width), Convolution(width, CHILD_WIDTH, 1))

    def forward(self, values: Batch) -> Batch:
        values = self.down(functional.avg_pool2d(values, 2))
        coarse = functional.avg_pool2d(values, 2)
        return _refine(self.up(values + _refine(self.site(coarse) - coarse)))


class Child(nn.Module):
    """Works on 2 × 2 cells folded into one, and last on single cells."""

    def __init__(self) -> None:
        super().__init__()
        width = CHILD_WIDTH
        self.look = nn.Sequential(
            Convolution(SITE_CHANNELS + 4 * STREET_CHANNELS, width, 1), Block(width)
        )
        self.street = nn.Sequential(Block(width, 2), Block(width))
        self.unfold = Convolution(width, 4 * WALL_WIDTH, 1)
        self.walls = Convolution(STREET_CHANNELS, WALL_WIDTH)
        self.mix = Convolution(WALL_WIDTH, WALL_WIDTH)
        self.head = Convolution(WALL_WIDTH, QUANTITIES * LEVEL_COUNT, 1, gain=0.1)

    def forward(self, seen: Batch, street: Batch) -> Batch:
        values = pixel_shuffle(self.unfold(self.street(seen)), 2) + self.walls(street)
        return self.head(values + gelu(self.mix(gelu(values))))


class WindNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.parent, self.child = Parent(), Child()

    def forward(self, street: Batch, site: Batch, roughness: Float[np.ndarray, " batch"]) -> Answer:
        street = street.contiguous(memory_format=torch.channels_last)
        folded = torch.cat([pixel_unshuffle(street, 2), site], dim=1)
        seen = self.child.look(folded.contiguous(memory_format=torch.channels_last))
        raw = self.child(seen + self.parent(seen), street).contiguous().float()
        raw = raw.unflatten(1, (QUANTITIES, LEVEL_COUNT))
        # The buildings change the approach flow by a factor, which is 1 far from them.
        factor = (raw[:, :2] * street[:, -1:, None]).exp()
        return Answer(factor * approach_statistics(roughness), raw[:, 2:4] - 2, raw[:, 4:])


def approach_statistics(
    roughness: Float[np.ndarray, " batch"],
) -> Float[Tensor, "batch 2 level 1 1"]:
    """The mean and deviation of the undisturbed wind."""
    mean = np.stack([log_profile(LEVELS, length, UNIT_HEIGHT) for length in roughness])
    friction = KARMAN / np.log1p(UNIT_HEIGHT / roughness[:, None])
    both = np.stack(np.broadcast_arrays(mean, DEVIATION * friction), axis=1)
    return torch.from_numpy(both).float()[..., None, None]


def _refine(values: Batch) -> Batch:
    return functional.interpolate(values, scale_factor=2, mode="bilinear")
