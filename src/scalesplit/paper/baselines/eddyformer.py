"""EddyFormer (Du and Krishnapriyan, 2025): a fine and a coarse stream on spectral elements.

The fine stream is convolved; the coarse one also attends across elements. Hidden fields are laid
out (batch, x, y, z, channel), where an axis lists the nodes of one element after another.
"""

import math
from typing import Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import layer_norm, scaled_dot_product_attention

from scalesplit.grid.grid import Periodicity, Shape
from scalesplit.model.networks.backbone import Backbone, InputSpec, NetworkSettings
from scalesplit.paper.baselines import elements
from scalesplit.paper.baselines.base import Baseline, perceptron
from scalesplit.paper.baselines.windows import Tokens, from_windows, to_windows

# Kernels and the gains between the streams start this small.
QUIET = 1e-7


class EddyFormerSettings(NetworkSettings):
    kind: Literal["eddyformer"] = "eddyformer"
    width: int = Field(ge=8, le=256, multiple_of=8)
    depth: int = Field(default=4, ge=1, le=32)
    # Nodes along an element's side; the coarse stream has about half as many.
    modes: int = Field(default=13, ge=7, le=33)
    elements: int = Field(default=8, ge=2, le=32)

    def build(self, spec: InputSpec) -> Backbone:
        return EddyFormer(self, spec)

    def update_work(self, patch: Shape, batch: int) -> float:
        nodes = batch * (self.elements * self.modes) ** 3
        return nodes * (self.depth + 1) * self.width * (50 * self.modes * self.width + 12_000)


class AxisMap(nn.Module):
    """Applies a fixed matrix along each axis."""

    def __init__(self, matrices: list[np.ndarray]) -> None:
        super().__init__()
        for name, matrix in zip("xyz", matrices, strict=True):
            self.register_buffer(name, torch.tensor(matrix).float(), persistent=False)

    def forward(self, values: Tokens) -> Tokens:
        for axis, matrix in enumerate(self.buffers(), start=1):
            before, after = values.shape[:axis], values.shape[axis + 1 :]
            lines = values.reshape(before.numel(), -1, after.numel())
            values = torch.bmm(matrix.expand(len(lines), -1, -1), lines).view(*before, -1, *after)
        return values


class Convolutions(nn.Module):
    """One along each axis, with kernels that reach an element's length each way."""

    table: Tensor

    def __init__(self, inputs: int, outputs: int, nodes: int, periodic: Periodicity) -> None:
        super().__init__()
        self.nodes, self.periodic = nodes, periodic
        table = torch.tensor(elements.convolution_table(nodes)).float()
        self.register_buffer("table", table, persistent=False)
        self.weight = nn.Parameter(QUIET * torch.randn(3, table.shape[-1], inputs, outputs))

    def forward(self, hidden: Tokens) -> list[Tokens]:
        kernels = torch.einsum("nstw,awio->ansito", self.table, self.weight)
        results = []
        for axis, (kernel, wraps) in enumerate(zip(kernels, self.periodic, strict=True), start=1):
            lines = hidden.movedim(axis, 3).unflatten(3, (-1, self.nodes)).flatten(-2)
            first, last = lines[..., :1, :] * wraps, lines[..., -1:, :] * wraps
            lines = torch.cat([last, lines, first], -2).to(kernel.dtype)
            neighbours = torch.cat([lines[..., :-2, :], lines[..., 1:-1, :], lines[..., 2:, :]], -1)
            mixed = neighbours @ kernel.flatten(0, 2).flatten(1)
            results.append(mixed.view(*mixed.shape[:3], -1, kernel.shape[-1]).movedim(3, axis))
        return results


class Mixer(nn.Module):
    def __init__(self, width: int, nodes: int, periodic: Periodicity) -> None:
        super().__init__()
        self.convolutions = Convolutions(width, width, nodes, periodic)
        self.mix = perceptron(width, 4 * width, width)

    def forward(self, hidden: Tokens) -> Tokens:
        x, y, z = self.convolutions(hidden)
        return hidden + self.mix(z + y + x)


class Attention(nn.Module):
    """Across the elements, apart for each place within an element."""

    angles: Tensor

    def __init__(self, settings: EddyFormerSettings, nodes: int, periodic: Periodicity) -> None:
        super().__init__()
        width, self.heads, self.window = settings.width, settings.width // 8, (nodes, nodes, nodes)
        self.project = Convolutions(width, 3 * self.heads * width, nodes, periodic)
        self.bias = nn.Parameter(torch.zeros(2, 3, self.heads, 1, width))
        self.scale = nn.Parameter(torch.ones(2, 3, 1, nodes**3, width))
        self.merge = nn.Linear(3 * self.heads * width, width)
        line = (np.arange(settings.elements)[:, None] + elements.nodes(nodes)) / settings.elements
        places = torch.cartesian_prod(*[torch.tensor(line.ravel()).float()] * 3)
        places = to_windows(places.view(1, *[line.size] * 3, 3), self.window).transpose(1, 2)
        angles = places[:, None, :, None, :, None] * torch.arange(width // 2)
        self.register_buffer("angles", angles, persistent=False)

    def forward(self, hidden: Tokens) -> Tokens:
        batch, *shape, width = hidden.shape
        parts = torch.stack([to_windows(part, self.window) for part in self.project(hidden)], 1)
        # Now (batch, element, role, axis, head, node, feature).
        parts = parts.view(batch, -1, *parts.shape[1:3], 3, self.heads, width)
        parts = parts.permute(0, 1, 4, 2, 5, 3, 6)
        matched = layer_norm(parts[:, :, :2] + self.bias, parts.shape[-2:]) * self.scale
        real, imaginary = matched.chunk(2, -1)
        real, cosine, sine = real + 1, self.angles.cos(), self.angles.sin()
        turned = torch.cat([real * cosine - imaginary * sine, real * sine + imaginary * cosine], -1)
        queries, keys, values = (
            part.permute(0, 4, 3, 1, 2, 5).flatten(4).flatten(0, 1)
            for part in (*turned.unbind(2), parts[:, :, 2])
        )
        mixed = scaled_dot_product_attention(queries, keys, values).unflatten(0, (batch, -1))
        mixed = self.merge(mixed.permute(0, 3, 1, 2, 4).flatten(3))
        return hidden + from_windows(mixed, self.window, shape)


class EddyFormer(Baseline):
    places: Tensor

    def __init__(self, settings: EddyFormerSettings, spec: InputSpec) -> None:
        super().__init__(spec)
        width, count, periodic = settings.width, settings.elements, spec.periodic
        fine, coarse = settings.modes, (settings.modes - 1) // 2
        self.footprint = width * (count * fine) ** 3 / math.prod(spec.patch)
        axes = [
            (size, count, fine, wraps) for size, wraps in zip(spec.patch, periodic, strict=True)
        ]
        self.from_grid = AxisMap([elements.from_grid(*axis) for axis in axes])
        self.to_grid = AxisMap([elements.to_grid(*axis) for axis in axes])
        self.lower, self.lift_order = (
            AxisMap([np.kron(np.eye(count), elements.change_order(*orders))] * 3)
            for orders in ((fine, coarse), (coarse, fine))
        )
        line = torch.tensor(elements.nodes(fine)).float().repeat(count)
        places = torch.stack(torch.meshgrid(line, line, line, indexing="ij"), -1)
        self.register_buffer("places", places, persistent=False)
        self.stem = nn.Sequential(nn.Linear(self.inputs + 3, width), Mixer(width, fine, periodic))
        self.coarse_layers = nn.ModuleList(
            nn.Sequential(Attention(settings, coarse, periodic), Mixer(width, coarse, periodic))
            for _ in range(settings.depth)
        )
        self.fine_layers = nn.ModuleList(
            Mixer(width, fine, periodic) for _ in range(settings.depth)
        )
        self.gains = nn.Parameter(torch.full((settings.depth, 1, width), QUIET))
        self.fine_head, self.coarse_head = (
            perceptron(width, 4 * width, spec.channels) for _ in range(2)
        )
        self.head_gain = nn.Parameter(torch.full((spec.channels,), QUIET))

    def compute(self, inputs: Tensor) -> Tensor:
        values = self.from_grid(inputs.movedim(1, -1))
        places = self.places.to(values.dtype).expand(len(values), *self.places.shape)
        fine = self.stem(torch.cat([values, places], -1))
        coarse = self.lower(fine)
        layers = zip(self.coarse_layers, self.fine_layers, self.gains, strict=True)
        for coarse_layer, fine_layer, gain in layers:
            coarse = coarse_layer(coarse)
            fine = fine_layer(fine + self.lift_order(gain * coarse))
        detail = self.head_gain.to(fine.dtype) * self.fine_head(fine)
        return self.to_grid(self.lift_order(self.coarse_head(coarse)) + detail).movedim(-1, 1)

    def bytes_per_cell(self) -> int:
        return math.ceil(70 * self.footprint * self.dtype.itemsize)
