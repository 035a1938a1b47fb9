"""ReViT (Wei et al., 2026): a U-shaped transformer on tokens that rotations leave unchanged.

Each token has a frame, made from its mean vector and mean vorticity. Vectors and offsets enter in
that frame, and predicted vectors are turned back out of it.
"""

import math
from typing import Literal

import torch
from jaxtyping import Float
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import avg_pool3d, interpolate, normalize, scaled_dot_product_attention

from scalesplit.errors import ScaleSplitError
from scalesplit.grid.differences import derivative
from scalesplit.grid.grid import Shape
from scalesplit.model.networks.backbone import Backbone, InputSpec, NetworkSettings, recomputed
from scalesplit.paper.baselines.base import Baseline, perceptron
from scalesplit.paper.baselines.windows import Tokens, from_windows, places, split_heads, to_windows

# A frame's three axes, one after another.
Frames = Float[Tensor, "batch x y z 9"]
WINDOW = (2, 2, 2)


class RevitSettings(NetworkSettings):
    kind: Literal["revit"] = "revit"
    width: int = Field(ge=8, le=512, multiple_of=8)
    # Blocks at the bottom; each level above has half as many, so 4 is 1-2-4-2-1.
    depth: int = Field(default=4, ge=1, le=32)
    heads: Literal[1, 2, 4, 8] = 8
    # The side of a token, in cells.
    token: int = Field(default=2, ge=2, le=16)
    checkpointing: bool = False

    def build(self, spec: InputSpec) -> Backbone:
        return Revit(self, spec)

    def update_work(self, patch: Shape, batch: int) -> float:
        cells = batch * math.prod(patch)
        return cells * (self.width + 16) * (1500 + 24_000 / self.token**3)


def _in_frames(vectors: Tensor, frames: Tensor) -> Float[Tensor, "... vector 3"]:
    return vectors @ frames.unflatten(-1, (3, 3)).mT


class Pool(nn.Module):
    """One token from each block of cells, by attention over the cells and their places."""

    def __init__(self, inputs: int, width: int, side: int) -> None:
        super().__init__()
        self.window = (side, side, side)
        self.describe, self.score = perceptron(inputs + 3, width, width), nn.Linear(width, 1)

    def forward(self, members: Float[Tensor, "window cell input"], frames: Frames) -> Tokens:
        offsets = _in_frames(places(self.window, frames.device), frames.flatten(0, 3))
        members = self.describe(torch.cat([members, offsets], -1))
        return (members * self.score(members).softmax(1)).sum(1).view(*frames.shape[:4], -1)


class Block(nn.Module):
    def __init__(self, width: int, heads: int, shift: int) -> None:
        super().__init__()
        self.heads, self.shift = heads, shift
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.offset_bias, self.merge = perceptron(3, 4 * heads, heads), nn.Linear(width, width)
        self.mix = nn.Sequential(nn.LayerNorm(width), perceptron(width, 4 * width, width))

    def forward(self, tokens: Tokens, frames: Frames) -> Tokens:
        windows, axes = (
            to_windows(part.roll([self.shift] * 3, (1, 2, 3)), WINDOW) for part in (tokens, frames)
        )
        corners = places(WINDOW, tokens.device)
        bias = self.offset_bias(_in_frames(corners - corners[:, None], axes)).movedim(-1, 1)
        queries, keys, values = split_heads(self.project(windows), self.heads)
        mixed = scaled_dot_product_attention(queries, keys, values, bias)
        windows = windows + self.merge(mixed.transpose(1, 2).flatten(2))
        windows = windows + self.mix(windows)
        return from_windows(windows, WINDOW, tokens.shape[1:4]).roll([-self.shift] * 3, (1, 2, 3))


class Revit(Baseline):
    equivariant = True

    def __init__(self, settings: RevitSettings, spec: InputSpec) -> None:
        super().__init__(spec)
        if max(spec.ranks) != 1:
            raise ScaleSplitError("ReViT needs a vector field, and takes no tensor fields.")
        self.settings = settings
        ranks = [rank for rank in spec.ranks for _ in range(3**rank)] + [0] * spec.context
        order = torch.tensor(sorted(range(len(ranks)), key=lambda index: -ranks[index]))
        self.register_buffer("vectors_first", order, persistent=False)
        self.components = sum(ranks)
        widths = [settings.width * factor for factor in (1, 2, 4, 2, 1)]
        self.pools = nn.ModuleList(
            map(Pool, [self.inputs, *widths], widths, (settings.token, 2, 2))
        )
        self.joins = nn.ModuleList(nn.Linear(3 * width + 3, width) for width in widths[3:])
        self.stages = nn.ModuleList(
            nn.ModuleList(
                Block(width, settings.heads, shift=(block + (index > 2)) % 2)
                for block in range(max(settings.depth * width // widths[2], 1))
            )
            for index, width in enumerate(widths)
        )
        self.project = perceptron(settings.width, settings.width, spec.channels)

    vectors_first: Tensor

    def compute(self, inputs: Tensor) -> Tensor:
        side, split = self.settings.token, self.components
        inputs = self.lengthened(inputs, 8 * side)[:, self.vectors_first]
        frames = self._frames(inputs[:, :3])
        cells = to_windows(inputs.movedim(1, -1), (side, side, side))
        vectors = cells[..., :split].reshape(len(cells), -1, 3)
        vectors = _in_frames(vectors, frames[0].flatten(0, 3)).reshape(*cells.shape[:2], -1)
        members, skips = torch.cat([vectors, cells[..., split:]], -1), []
        for level, pool in enumerate(self.pools):
            skips.append(self._stage(level, pool(members, frames[level]), frames[level]))
            members = to_windows(skips[-1], WINDOW)
        tokens = skips.pop()
        for level, join in zip((1, 0), self.joins, strict=True):
            offsets = _in_frames(places(WINDOW, inputs.device), frames[level + 1].flatten(0, 3))
            above = tokens.flatten(0, 3)[:, None].expand(-1, 8, -1)
            joined = join(torch.cat([above, to_windows(skips[level], WINDOW), offsets], -1))
            tokens = from_windows(joined, WINDOW, skips[level].shape[1:4])
            tokens = self._stage(4 - level, tokens, frames[level])
        return self._decode(self.project(tokens), frames[0])

    def _frames(self, vector: Tensor) -> list[Frames]:
        """For the three levels."""
        along = [derivative(vector, 2 + axis, self.periodic[axis]) for axis in range(3)]
        curl = [along[i - 2][:, i - 1] - along[i - 1][:, i - 2] for i in range(3)]
        means, frames = torch.cat([vector, torch.stack(curl, 1)], 1), []
        for side in (self.settings.token, 2, 2):
            means = avg_pool3d(means, side)
            first, vorticity = means.movedim(1, -1).chunk(2, -1)
            first = normalize(first, dim=-1)
            third = normalize(torch.linalg.cross(first, vorticity), dim=-1)
            frames.append(torch.cat([first, torch.linalg.cross(third, first), third], -1))
        return frames

    def _stage(self, index: int, tokens: Tokens, frames: Frames) -> Tokens:
        for block in self.stages[index].children():
            if self.settings.checkpointing:
                tokens = recomputed(block, tokens, frames)
            else:
                tokens = block(tokens, frames)
        return tokens

    def _decode(self, tokens: Tokens, frames: Frames) -> Tensor:
        """One value a token, interpolated linearly."""
        side, split = self.settings.token, self.components
        vectors = tokens[..., :split].unflatten(-1, (-1, 3)) @ frames.unflatten(-1, (3, 3))
        values = torch.cat([vectors.flatten(-2), tokens[..., split:]], -1).movedim(-1, 1)
        values = values[:, self.vectors_first[: values.shape[1]].argsort()].float()
        for axis, size in enumerate(values.shape[2:]):
            values = self.sampled(values, axis, torch.arange(-1, size + 1, device=values.device))
        fine = interpolate(values, scale_factor=side, mode="trilinear")
        return fine[..., side:-side, side:-side, side:-side]

    def bytes_per_cell(self) -> int:
        return 5 * (self.settings.width + 16) * self.dtype.itemsize
