"""The paper's backbone: an FNO of residual blocks, with a zero-initialized condition pathway."""

import math
from typing import Any, ClassVar, Literal

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import gelu

from scalesplit.errors import ScaleSplitError
from scalesplit.grid.grid import Shape
from scalesplit.hardware import compilable
from scalesplit.model.networks.backbone import (
    Backbone,
    InputSpec,
    NetworkSettings,
    Pointwise,
    pointwise,
    recomputed,
)
from scalesplit.model.networks.spectral import SpectralWeights, Transform, complex_product


class FourierSettings(NetworkSettings):
    kind: Literal["fourier"] = "fourier"
    width: int = Field(ge=1, le=512)
    depth: int = Field(ge=1, le=64)
    # Four corner blocks of modes³ complex matrices; an axis of n points has at most n // 2.
    modes: int = Field(ge=1)
    # Whether the condition's weights start at zero.
    zero_condition: bool = True
    takes_patch_coordinates: ClassVar[bool] = True

    def build(self, spec: InputSpec) -> "FourierNetwork":
        return FourierNetwork(self, spec)

    def update_work(self, patch: Shape, batch: int) -> float:
        """In operations of equal cost, fitted to timings: mostly memory traffic, not products."""
        modes = 4 * math.prod(min(self.modes, size // 2) for size in patch)
        return (
            self.depth * self.width * (7000 * batch * math.prod(patch) + 350 * self.width * modes)
        )


def instance_norm(field: Tensor, centred: bool = False) -> Tensor:
    """Over the three leading axes, in float32. `centred` promises that the mean is zero."""
    # Lines first: a single sum down the whole field would stride through memory.
    lines = field.float().flatten(0, 1)
    mean: Tensor | float = 0.0
    if not centred:
        # Measured from a sample, both moments come from one pass without losing digits.
        lines = lines - lines[0, 0].detach()
        mean = lines.mean(1).mean(0)
    variance = lines.square().mean(1).mean(0) - mean**2
    return ((lines - mean) * torch.rsqrt(variance + 1e-5)).view(field.shape)


class Block(nn.Module):
    def __init__(self, width: int, modes: int, condition_channels: int) -> None:
        super().__init__()
        self.spectral = SpectralWeights(modes, width)
        self.first, self.second = Pointwise(width, width), Pointwise(width, width)
        self.skip = Pointwise(width, width)
        self.inject = Pointwise(condition_channels, width) if condition_channels else None


@compilable
def analyse(hidden: Tensor, transform: Transform, dtype: torch.dtype) -> Tensor:
    return transform(instance_norm(hidden).to(dtype))


@compilable
def synthesize(products: Tensor, *others: Any) -> Tensor:
    if products.is_cuda and products.requires_grad:
        # A GPU has time to compute this again, and is short of memory to keep it.
        return recomputed(_synthesize, products, *others)
    return _synthesize(products, *others)


def _synthesize(
    products: Tensor, hidden: Tensor, condition: Tensor | None, block: Block, transform: Transform
) -> Tensor:
    dtype = products.dtype
    mixed = transform.inverse(complex_product(products)).view(hidden.shape)
    # The spectral layer's input had no mean, so neither has its output.
    mixed = block.second(gelu(block.first(instance_norm(mixed, centred=True).to(dtype))))
    hidden = hidden + gelu(mixed + block.skip(hidden.to(dtype)))
    if condition is None or block.inject is None:
        return hidden
    return hidden + block.inject(condition)


class FourierNetwork(Backbone):
    def __init__(self, settings: FourierSettings, spec: InputSpec) -> None:
        super().__init__()
        if 2 * settings.modes > max(spec.patch):
            raise ScaleSplitError(
                f"{settings.modes} modes need {2 * settings.modes} points, but the patch is "
                f"{spec.patch}; lower the modes or enlarge the patch."
            )
        x, y, z = (min(settings.modes, size // 2) for size in spec.patch)
        width, channels = settings.width, spec.channels
        self.transform = Transform(spec.patch, (x, y, z))
        self.lift = Pointwise(channels + spec.context, width)
        self.blocks = nn.ModuleList(
            Block(width, self.transform.count, channels * spec.conditioned)
            for _ in range(settings.depth)
        )
        self.widen, self.project = Pointwise(width, 2 * width), Pointwise(2 * width, channels)
        if spec.conditioned:
            self.lift_condition = Pointwise(channels, width, bias=False)
            self.inject = Pointwise(channels, width)
        for name, parameter in self.named_parameters():
            if settings.zero_condition and ("inject" in name or "condition" in name):
                nn.init.zeros_(parameter)

    def forward(self, inputs: Tensor, condition: Tensor | None = None) -> Tensor:
        hidden, condition = self._enter(inputs, condition)
        for block in self.blocks:
            assert isinstance(block, Block)
            products = block.spectral(analyse(hidden, self.transform, self.dtype))
            hidden = synthesize(products, hidden, condition, block, self.transform)
        return self._leave(hidden).permute(3, 4, 1, 2, 0)

    def gains_by_compiling(self, device: torch.device) -> bool:
        return True

    def bytes_per_cell(self) -> int:
        return 40 * self.lift.out_features

    # The first and last maps and the residual sum stay in float32: the Child predicts the whole
    # state, so rounding there would go straight into the result.
    @compilable
    def _enter(self, inputs: Tensor, condition: Tensor | None) -> tuple[Tensor, Tensor | None]:
        inputs = inputs.permute(4, 2, 3, 0, 1)
        if condition is None:
            return self.lift(inputs.contiguous()), None
        condition = condition.permute(4, 2, 3, 0, 1).contiguous()
        weight = torch.cat([self.lift.weight, self.lift_condition.weight + self.inject.weight], 1)
        hidden = pointwise(
            torch.cat([inputs, condition], -1), weight, self.lift.bias + self.inject.bias
        )
        return hidden, condition.to(self.dtype)

    @compilable
    def _leave(self, hidden: Tensor) -> Tensor:
        return self.project(gelu(self.widen(hidden.to(self.dtype)).float()))
