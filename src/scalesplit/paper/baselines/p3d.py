"""P3D (Holzschuh et al., 2026) without its context network: convolutions around a transformer.

The makers condition every block on a time, a class and a parameter. With one flow these are
constant, and the scales and shifts of the norms take their place.
"""

import functools
import math
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import normalize, scaled_dot_product_attention

from scalesplit.grid.grid import Shape
from scalesplit.model.networks.backbone import Backbone, InputSpec, NetworkSettings
from scalesplit.paper.baselines.base import Baseline, Convolution, perceptron
from scalesplit.paper.baselines.windows import Tokens, from_windows, places, split_heads, to_windows

WINDOW = 4


class P3dSettings(NetworkSettings):
    kind: Literal["p3d"] = "p3d"
    # At full resolution: 64 in P3D-B and 128 in P3D-L. The transformer starts twice as wide.
    width: int = Field(ge=4, le=512, multiple_of=4)
    # Blocks in each stage.
    depth: int = Field(default=2, ge=1, le=8)

    def build(self, spec: InputSpec) -> Backbone:
        return P3d(self, spec)

    def update_work(self, patch: Shape, batch: int) -> float:
        return batch * math.prod(patch) * self.width * (150 * self.depth * self.width + 12_000)


class Residual(nn.Sequential):
    def forward(self, hidden: Tensor) -> Tensor:
        return hidden + super().forward(hidden)


class Shuffle(nn.Module):
    """Spreads every eight channels over 2³ cells."""

    def forward(self, hidden: Tensor) -> Tensor:
        windows = hidden.movedim(1, -1).reshape(-1, 8, hidden.shape[1] // 8)
        shape = [2 * size for size in hidden.shape[2:]]
        return from_windows(windows, (2, 2, 2), shape).movedim(-1, 1)


class Attention(nn.Module):
    """Cosine attention within windows, with a bias made from the tokens' offsets."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.project = nn.Linear(width, 3 * width, bias=False)
        self.log_temperature = nn.Parameter(torch.full((heads, 1, 1), math.log(10)))
        self.offset_bias = nn.Sequential(
            nn.Linear(3, 512), nn.ReLU(), nn.Linear(512, heads, bias=False)
        )

    def forward(self, tokens: Tokens) -> Tokens:
        shape = tokens.shape[1:4]
        window = [max(n for n in range(1, WINDOW + 1) if size % n == 0) for size in shape]
        projected = self.project(to_windows(tokens, window))
        queries, keys, values = split_heads(projected, len(self.log_temperature))
        queries = normalize(queries, dim=-1) * self.log_temperature.exp().clamp(max=100)
        bias = self._bias(window, tokens.device)
        mixed = scaled_dot_product_attention(
            queries, normalize(keys, dim=-1), values, bias, scale=1
        )
        return from_windows(mixed.transpose(1, 2).flatten(2), window, shape)

    def _bias(self, window: list[int], device: torch.device) -> Tensor:
        spans = [2 * side - 1 for side in window]
        offsets = places(spans, device) * (8 / (WINDOW - 1))
        table = 16 * self.offset_bias(offsets.sign() * (offsets.abs() + 1).log2() / 3).sigmoid()
        x, y, z = places(window, device).T
        flat = (x * spans[1] + y) * spans[2] + z
        return table[(flat[:, None] - flat).long() + len(table) // 2].movedim(-1, 0)


class Stage(nn.Sequential):
    """Transformer blocks on a (batch, channel, x, y, z) field."""

    def __init__(self, width: int, heads: int, depth: int) -> None:
        super().__init__()
        for _ in range(depth):
            self.append(Residual(nn.LayerNorm(width), Attention(width, heads)))
            self.append(Residual(nn.LayerNorm(width), perceptron(width, 4 * width, width)))

    def forward(self, hidden: Tensor) -> Tensor:
        return super().forward(hidden.movedim(1, -1)).movedim(-1, 1)


class P3d(Baseline):
    def __init__(self, settings: P3dSettings, spec: InputSpec) -> None:
        super().__init__(spec)
        self.width, width = settings.width, 2 * settings.width
        convolution = functools.partial(Convolution, wraps=all(spec.periodic))
        stage = functools.partial(Stage, heads=max(width // 32, 2), depth=settings.depth)

        def half() -> list[nn.Module]:
            return [nn.GroupNorm(math.gcd(width, 32), width), nn.GELU(), convolution(width, width)]

        def blocks() -> list[nn.Module]:
            return [Residual(*half(), *half()) for _ in range(settings.depth)]

        self.lift = convolution(self.inputs, self.width)
        self.to_half = nn.Sequential(convolution(self.width, width, stride=2), *blocks())
        self.to_tokens = nn.Sequential(convolution(width, width, stride=2), stage(width))
        self.downs = nn.ModuleList(
            nn.Sequential(Convolution(w, 2 * w, stride=2, bias=False), stage(2 * w))
            for w in (width, 2 * width)
        )
        self.ups = nn.ModuleList(
            nn.Sequential(convolution(w, 2 * w, bias=False), Shuffle())
            for w in (4 * width, 2 * width)
        )
        self.joins = nn.ModuleList(
            nn.Sequential(nn.Conv3d(w, 2 * width, 1), stage(2 * width))
            for w in (3 * width, 3 * width // 2)
        )
        self.norm, self.close = nn.LayerNorm(2 * width), convolution(2 * width, width)
        for parameter in self.close.parameters():
            nn.init.zeros_(parameter)
        self.from_tokens = nn.Sequential(nn.Conv3d(width, 8 * width, 1), Shuffle())
        self.from_half = nn.Sequential(*blocks(), nn.Conv3d(width, 8 * self.width, 1), Shuffle())
        self.project = convolution(self.width, spec.channels)

    def compute(self, inputs: Tensor) -> Tensor:
        inputs = self.lengthened(inputs, 16).contiguous(memory_format=torch.channels_last_3d)
        full = self.lift(inputs)
        half = self.to_half(full)
        skips = [self.to_tokens(half)]
        for down in self.downs:
            skips.append(down(skips[-1]))
        hidden = skips.pop()
        for up, join in zip(self.ups, self.joins, strict=True):
            hidden = join(torch.cat([up(hidden), skips.pop()], 1))
        hidden = self.close(self.norm(hidden.movedim(1, -1)).movedim(-1, 1))
        return self.project(self.from_half(self.from_tokens(hidden) + half) + full)

    def bytes_per_cell(self) -> int:
        return 16 * self.width * self.dtype.itemsize
