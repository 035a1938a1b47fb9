"""The default Parent: the local network on a whole field, with one layer that sees all of it.

Pressure answers at once to the whole flow, through filters such as k_i k_j / k². They are smooth
in the wavenumber, so a few weights a channel describe them, where an FNO spends a matrix a mode.
"""

import itertools
from typing import ClassVar, Literal

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn

from scalesplit.grid.grid import Periodicity, Shape
from scalesplit.model.networks.backbone import Backbone, Edges, InputSpec
from scalesplit.model.networks.layers import Convolution, Hidden, surrounded
from scalesplit.model.networks.local import ConvolutionSettings, LocalNetwork
from scalesplit.model.networks.spectral import Transform

MOST_MODES = 12
# The widths of the radial profiles, in cycles a cell.
BANDS = (0.07, 0.15, 0.3, np.inf)
# An open axis is taken as this much longer and empty there, so that its ends stay apart.
OPEN_PERIOD = 1.5


class HybridSettings(ConvolutionSettings):
    kind: Literal["hybrid"] = "hybrid"
    takes_any_extent: ClassVar[bool] = True

    def build(self, spec: InputSpec) -> Backbone:
        return HybridNetwork(self, spec)


class Filter(nn.Module):
    """Multiplies each channel's spectrum by its own sum of directional and radial profiles."""

    profiles: Float[Tensor, "mode profile"]

    def __init__(
        self, width: int, shape: Shape, periodic: Periodicity, trained: Shape | None = None
    ) -> None:
        super().__init__()
        # On a longer field, more modes cover the wavelengths that it learned on.
        x, y, z = (
            max(min(size // 2, round(min(old // 2, MOST_MODES) * size / old)), 1)
            for size, old in zip(shape, trained or shape, strict=True)
        )
        periods = np.where(periodic, 1, OPEN_PERIOD) * shape
        self.transform = Transform(shape, (x, y, z), periods.tolist())
        frequencies = self.transform.frequencies
        size = np.linalg.norm(frequencies, axis=0)
        directions = frequencies / np.where(size > 0, size, 1)
        profiles = [
            first * second * np.exp(-((size / band) ** 2))
            for first, second in itertools.combinations_with_replacement(directions, 2)
            for band in BANDS
        ]
        # The mean has no direction, and so needs a profile of its own.
        table = torch.tensor(np.stack([*profiles, size == 0], 1), dtype=torch.float32)
        self.register_buffer("profiles", table, persistent=False)
        channels = width // 2
        self.weight = nn.Parameter(0.3 * torch.randn(channels, table.shape[1]))
        self.narrow = Convolution(width, channels, 1)
        self.widen = Convolution(channels, width, 1, gain=0.3)

    def forward(self, hidden: Hidden) -> Hidden:
        field = self.narrow(hidden).permute(3, 1, 2, 0, 4)
        gains = (self.profiles @ self.weight.T).to(hidden.dtype)
        field = self.transform.inverse(self.transform(field) * gains[:, None]).view(field.shape)
        return hidden + self.widen(field.permute(3, 1, 2, 0, 4).contiguous())


class HybridNetwork(LocalNetwork):
    def __init__(self, settings: HybridSettings, spec: InputSpec) -> None:
        super().__init__(settings, spec)
        self.halo, self.narrow_halo = 0, None
        self.edges = Edges((True, True, True), spec.periodic, {})
        shape, trained = (
            (-(-x // self.fold), -(-y // self.fold), -(-z // self.fold))
            for x, y, z in (spec.patch, spec.trained_patch or spec.patch)
        )
        self.filter = Filter(settings.width, shape, spec.periodic, trained)

    def forward(
        self, inputs: Tensor, condition: Tensor | None = None, edges: Edges | None = None
    ) -> Tensor:
        shape = inputs.shape[2:]
        for axis, size in enumerate(shape):
            if size % self.fold:
                # An odd axis gets one more cell: the far side's, or the last one again.
                extra = 0 if self.edges.periodic[axis] else -1
                inputs = torch.cat([inputs, inputs.narrow(2 + axis, extra, 1)], 2 + axis)
                if condition is not None:
                    condition = torch.cat(
                        [condition, condition.narrow(2 + axis, extra, 1)], 2 + axis
                    )
        return super().forward(inputs, condition, self.edges)[:, :, *map(slice, shape)]

    def with_halo(self, values: Hidden) -> Hidden:
        return surrounded(values, self.first_reach, self.edges)

    def block_input(self, index: int, hidden: Hidden) -> Hidden:
        return self.filter(hidden) if index == len(self.blocks) // 2 else hidden
