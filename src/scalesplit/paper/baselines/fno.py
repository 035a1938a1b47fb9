"""FNO (Li et al., 2021) and MG-TFNO (Kossaifi et al., 2024), with neuraloperator's blocks.

They run on our real-valued transforms, which work in bfloat16. Hidden fields are laid out
(z, x, y, batch, channel).
"""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import gelu

from scalesplit.grid.grid import Shape
from scalesplit.model.networks.backbone import Backbone, InputSpec, NetworkSettings, recomputed
from scalesplit.model.networks.spectral import SpectralWeights, Transform, complex_product
from scalesplit.paper.baselines.base import Baseline, perceptron
from scalesplit.paper.baselines.tucker import TuckerWeights


class FnoSettings(NetworkSettings):
    kind: Literal["fno"] = "fno"
    width: int = Field(ge=2, le=512)
    depth: int = Field(default=4, ge=1, le=64)
    # Four corner blocks of modes³ complex matrices, as in the Child.
    modes: int = Field(ge=1)

    def build(self, spec: InputSpec) -> Backbone:
        return Fno(self, spec)

    def update_work(self, patch: Shape, batch: int) -> float:
        modes = 4 * math.prod(min(self.modes, size // 2) for size in patch)
        cells = batch * math.prod(patch)
        return self.width * (
            (self.depth + 1) * 2500 * cells + self.depth * 200 * self.width * modes
        )


class MultigridSettings(NetworkSettings):
    kind: Literal["mg-tfno"] = "mg-tfno"
    width: int = Field(ge=2, le=512)
    depth: int = Field(default=4, ge=1, le=64)
    # Along an axis, counting both signs, as in neuraloperator.
    modes: int = Field(ge=2)
    # The factorized weights' size as a share of the dense ones'.
    rank: float = Field(default=0.1, gt=0, le=1)
    padding: int = Field(default=8, ge=0)
    # Whether to recompute each patch in the backward pass, instead of keeping all eight.
    checkpointing: bool = False

    def build(self, spec: InputSpec) -> Backbone:
        return MultigridTfno(self, spec)

    def padded(self, shape: Shape) -> Shape:
        x, y, z = (math.ceil(size / 2) + 2 * self.padding for size in shape)
        return x, y, z

    def update_work(self, patch: Shape, batch: int) -> float:
        return self.width * (self.depth + 1) * 3300 * 8 * batch * math.prod(self.padded(patch))


class DenseWeights(nn.Module):
    def __init__(self, modes: Shape, width: int) -> None:
        super().__init__()
        self.products = SpectralWeights(4 * math.prod(modes), width)

    def forward(self, spectrum: Tensor) -> Tensor:
        return complex_product(self.products(spectrum))


class Block(nn.Module):
    def __init__(self, spectral: nn.Module, width: int, last: bool) -> None:
        super().__init__()
        self.spectral, self.skip = spectral, nn.Linear(width, width)
        self.mix = perceptron(width, round(width / 2), width)
        self.gate = nn.Parameter(torch.ones(width))
        self.last = last

    def forward(self, hidden: Tensor, transform: Transform) -> Tensor:
        mixed = transform.inverse(self.spectral(transform(hidden))).view(hidden.shape)
        mixed = mixed + self.skip(hidden)
        mixed = self.mix(mixed if self.last else gelu(mixed)) + self.gate.to(hidden.dtype) * hidden
        return mixed if self.last else gelu(mixed)


class Layers(nn.Module):
    """Maps (batch, channel, x, y, z) fields; `weights` makes a block's spectral part."""

    def __init__(
        self,
        settings: FnoSettings | MultigridSettings,
        inputs: int,
        outputs: int,
        transform: Transform,
        weights: Callable[[], nn.Module],
    ) -> None:
        super().__init__()
        width, depth = settings.width, settings.depth
        self.transform = transform
        self.lift = perceptron(inputs + 3, 2 * width, width)
        self.blocks = nn.ModuleList(Block(weights(), width, i == depth - 1) for i in range(depth))
        self.project = perceptron(width, 2 * width, outputs)

    def forward(self, inputs: Tensor) -> Tensor:
        lines = (torch.arange(size, device=inputs.device) / size for size in inputs.shape[2:])
        places = torch.stack(torch.meshgrid(*lines, indexing="ij"))
        inputs = torch.cat([inputs, places.expand(len(inputs), *places.shape)], 1)
        hidden = self.lift(inputs.permute(4, 2, 3, 0, 1).contiguous())
        for block in self.blocks:
            hidden = block(hidden, self.transform)
        return self.project(hidden).permute(3, 4, 1, 2, 0)


class Fno(Baseline):
    def __init__(self, settings: FnoSettings, spec: InputSpec) -> None:
        super().__init__(spec)
        self.width = settings.width
        x, y, z = (min(settings.modes, size // 2) for size in spec.patch)
        weights = functools.partial(DenseWeights, (x, y, z), settings.width)
        transform = Transform(spec.patch, (x, y, z))
        self.layers = Layers(settings, self.inputs, spec.channels, transform, weights)

    def compute(self, inputs: Tensor) -> Tensor:
        return self.layers(inputs)

    def bytes_per_cell(self) -> int:
        return 8 * self.width * self.dtype.itemsize


class MultigridTfno(Baseline):
    """One network for the eight octants, each with a view twice as wide at half the resolution."""

    def __init__(self, settings: MultigridSettings, spec: InputSpec) -> None:
        super().__init__(spec)
        self.settings, self.shape = settings, settings.padded(spec.patch)
        self.excess = 8 * math.prod(self.shape) / math.prod(spec.patch)
        x, y, z = (max(min(settings.modes, size - 1) // 2, 1) for size in self.shape)
        modes = x, y, min(z + 1, math.ceil(self.shape[2] / 2))
        weights = functools.partial(TuckerWeights, modes, settings.width, settings.rank)
        transform = Transform(self.shape, modes)
        self.layers = Layers(settings, 2 * self.inputs, spec.channels, transform, weights)

    def patch(self, inputs: Tensor, octant: tuple[int, ...]) -> Tensor:
        """The octant with its padding, then every second cell of the view around it."""
        near = far = inputs
        padding = self.settings.padding
        for axis, (half, length) in enumerate(zip(octant, self.shape, strict=True)):
            side, cells = length - 2 * padding, torch.arange(length, device=inputs.device)
            near = self.sampled(near, axis, half * side - padding + cells)
            far = self.sampled(far, axis, half * side - side // 2 - 2 * padding + 2 * cells)
        return torch.cat([near, far], 1)

    def compute(self, inputs: Tensor) -> Tensor:
        patches = [self.patch(inputs, octant) for octant in itertools.product((0, 1), repeat=3)]
        if self.settings.checkpointing:
            outputs = torch.cat([recomputed(self.layers, patch) for patch in patches])
        else:
            outputs = self.layers(torch.cat(patches))
        padding = self.settings.padding
        cores = outputs[..., *[slice(padding, -padding or None)] * 3].unflatten(0, (2, 2, 2, -1))
        return cores.permute(3, 4, 0, 5, 1, 6, 2, 7).flatten(6).flatten(4, 5).flatten(2, 3)

    def bytes_per_cell(self) -> int:
        share = self.excess / (8 if self.settings.checkpointing else 1)
        return math.ceil(14 * self.settings.width * self.dtype.itemsize * share)
