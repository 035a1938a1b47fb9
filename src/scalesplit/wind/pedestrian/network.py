"""The scale split for statistics: a coarse Parent sees the site, and a fine Child the street."""

from abc import ABC, abstractmethod
from typing import ClassVar, Literal, NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import gelu, pixel_unshuffle

from scalesplit.wind.pedestrian.features import SITE_TWINS, STREET_CHANNELS
from scalesplit.wind.pedestrian.layers import (
    Batch,
    Block,
    Head,
    Mirrored,
    coarsen,
    normalize,
    refine,
)
from scalesplit.wind.pedestrian.les.approach import DEVIATION, KARMAN, UNIT_HEIGHT, log_profile
from scalesplit.wind.pedestrian.les.mesh import LEVEL_COUNT, LEVELS

# The channels on cells that are one, two, four and eight times as wide as the lattice's.
WALL_WIDTH, STREET_WIDTH, BLOCK_WIDTH, SITE_WIDTH = 32, 48, 96, 128
# The mean and the deviation; the likely errors in the logarithms of mean and gust; and the mean u,
# v and pressure, which only guide the training. Each has every level, and a mirror reverses v.
OUTPUT_SIGNS = [sign for sign in (1, 1, 1, 1, 1, -1, 1) for _ in range(LEVEL_COUNT)]


class Answer(NamedTuple):
    """Each is (batch, quantity, level, x, y), in the solver's unit of speed."""

    speed: Tensor
    log_error: Tensor
    flow: Tensor


class Network(nn.Module, ABC):
    """What the networks of all stored models share."""

    format_version: ClassVar[Literal[1, 2]]

    def forward(
        self,
        street: Batch,
        site: Batch,
        roughness: Float[np.ndarray, " batch"],
        draft: bool = False,
    ) -> Answer:
        """With `draft`, the answer is that of a simulation on cells twice as wide."""
        street = street.contiguous(memory_format=torch.channels_last)
        folded = torch.cat([pixel_unshuffle(street, 2), site], dim=1)
        raw = self.outputs(street, folded.contiguous(memory_format=torch.channels_last), draft)
        raw = raw.contiguous().float().unflatten(1, (-1, LEVEL_COUNT))
        # The buildings change the approach flow by a factor, which is 1 far from them.
        influence = street[:, -1:, None, :: 1 + draft, :: 1 + draft]
        factor = (raw[:, :2] * influence).exp()
        return Answer(factor * approach_statistics(roughness), raw[:, 2:4] - 2, raw[:, 4:])

    @abstractmethod
    def outputs(self, street: Batch, folded: Batch, draft: bool) -> Batch:
        """A channel for each of `OUTPUT_SIGNS`. `folded` has all features on the site's cells."""


class Cycle(nn.Module):
    """Corrects its input by what `inner` finds on cells twice as wide, as multigrid does."""

    def __init__(self, width: int, inner_width: int, *inner: nn.Module) -> None:
        super().__init__()
        self.down = Mirrored(width, inner_width, 1)
        self.up = Mirrored(inner_width, width, 1, gain=0.5)
        self.inner = nn.Sequential(*inner)

    def forward(self, values: Batch) -> Batch:
        return values + refine(self.up(normalize(self.inner(self.down(coarsen(values))))))


class WindNetwork(Network):
    """Answers first as a draft would, and then adds what the full detail changes."""

    format_version = 2

    def __init__(self) -> None:
        super().__init__()
        wall, street, block, site = WALL_WIDTH, STREET_WIDTH, BLOCK_WIDTH, SITE_WIDTH
        # Folding turns each 2 × 2 cells into four channels, and a mirror swaps them in pairs.
        twins = [channel ^ 1 for channel in range(4 * STREET_CHANNELS)]
        twins += [len(twins) + twin for twin in SITE_TWINS]
        self.look = nn.Sequential(Mirrored(len(twins), street, 1, twins=twins), Block(street))
        self.parent = Cycle(
            street,
            block,
            Block(block),
            Cycle(block, site, Block(site), Block(site, 2), Block(site, 3)),
            Block(block),
            Cycle(block, site, Block(site, 2), Block(site)),
            Block(block),
        )
        self.child = nn.Sequential(Block(street, 2), Block(street))
        self.draft = Head(street, OUTPUT_SIGNS)
        self.narrow = Mirrored(street, wall, 1)
        self.walls = Mirrored(STREET_CHANNELS, wall, twins=list(range(STREET_CHANNELS)))
        self.mix = Mirrored(wall, wall)
        self.detail = Head(wall, OUTPUT_SIGNS)

    def outputs(self, street: Batch, folded: Batch, draft: bool) -> Batch:
        seen = self.child(self.parent(self.look(folded)))
        if draft:
            return self.draft(seen)
        values = refine(self.narrow(seen)) + self.walls(street)
        return refine(self.draft(seen)) + self.detail(values + gelu(self.mix(gelu(values))))


def approach_statistics(
    roughness: Float[np.ndarray, " batch"],
) -> Float[Tensor, "batch 2 level 1 1"]:
    """The mean and deviation of the undisturbed wind."""
    mean = np.stack([log_profile(LEVELS, length, UNIT_HEIGHT) for length in roughness])
    friction = KARMAN / np.log1p(UNIT_HEIGHT / roughness[:, None])
    both = np.stack(np.broadcast_arrays(mean, DEVIATION * friction), axis=1)
    return torch.from_numpy(both).float()[..., None, None]
