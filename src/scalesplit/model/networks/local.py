"""The default Child: unpadded convolutions, so that a cell's result depends on its halo alone.

It has no statistics or coordinates of a patch. It therefore learns on small patches and runs on
large tiles, with no overlap and no seam. Hidden fields are laid out (batch, x, y, z, channel).
"""

import math
import os
from typing import ClassVar, Literal

import torch
from jaxtyping import Float
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import conv3d, layer_norm, pad

from scalesplit.grid.grid import Shape
from scalesplit.hardware import compilable
from scalesplit.model.networks.backbone import Backbone, InputSpec, NetworkSettings, pointwise
from scalesplit.model.networks.warp import Windows

Hidden = Float[Tensor, "batch _x _y _z _channel"]

# Convolution kernels work on channels in groups of this many.
CHANNEL_GROUP = 8
X = os.environ.get("X", "")


class ConvolutionSettings(NetworkSettings):
    width: int = Field(ge=2, le=512)
    # The products that a block forms; by default as many as its width.
    products: int | None = Field(default=None, ge=1, le=1024)
    # Each block reaches one hidden cell farther.
    depth: int = Field(ge=1, le=32)
    # How many cells upstream the first layer can look; 0 for flows that move less than a cell.
    sweep: int = Field(default=0, ge=0, le=32)
    # The blocks that a sweep comes before, and the places that each sweep looks at.
    swept_blocks: tuple[int, ...] = (0, 2)
    heads: int = Field(default=2, ge=1, le=8)

    def update_work(self, patch: Shape, batch: int) -> float:
        """In operations of equal cost, fitted to timings; the second term is memory traffic."""
        sides = [size // self.fold for size in patch]
        cells = sum(math.prod(side + 2 * rim + 1 for side in sides) for rim in range(self.depth))
        each = (90 * (self.products or self.width) + 2400) * self.width
        return batch * cells * each * (1.4 if self.sweep else 1)


class LocalSettings(ConvolutionSettings):
    kind: Literal["local"] = "local"
    # With 2, each 2³ cells become the channels of one hidden cell: an eighth of the work a layer.
    fold: int = Field(default=1, ge=1, le=2)
    has_halo: ClassVar[bool] = True

    def build(self, spec: InputSpec) -> Backbone:
        return LocalNetwork(self, spec)


class Convolution(nn.Module):
    """Unpadded. The weight is a matrix, in the order that channels-last kernels read."""

    def __init__(
        self, inputs: int, outputs: int, side: int, gain: float = 1.0, stride: int = 1
    ) -> None:
        super().__init__()
        self.side, self.stride = side, stride
        taps = side**3 * inputs
        self.weight = nn.Parameter(torch.randn(outputs, taps) * (gain / math.sqrt(taps)))
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, values: Hidden) -> Hidden:
        if self.side == 1:
            return pointwise(values, self.weight, self.bias)
        kernel = self.weight.to(values.dtype).unflatten(1, (self.side,) * 3 + (-1,)).movedim(-1, 1)
        bias = self.bias.to(values.dtype)
        return conv3d(values.movedim(-1, 1), kernel, bias, self.stride).movedim(1, -1)


class Block(nn.Module):
    """Products of neighbouring values, as in advection; the result is one cell smaller all round.

    Two 2³ kernels reach as far as one 3³ kernel, and have room for the product between them.
    """

    def __init__(self, width: int, products: int) -> None:
        super().__init__()
        # Made apart, the two factors are contiguous, which uncompiled code needs to be fast.
        self.gate, self.value = (Convolution(width, products, 2, gain=0.7) for _ in range(2))
        self.mix = Convolution(products, width, 2, gain=0.5)
        # A half-open gate lets linear terms through from the start.
        nn.init.constant_(self.gate.bias, 0.5)

    def forward(self, hidden: Hidden) -> Hidden:
        bounded = _bounded(hidden)
        return _added(hidden, self.mix(self.gate(bounded) * self.value(bounded)))


# Compiled alone: given the whole network, the compiler's CPU code is slower than none.
@compilable
def _bounded(hidden: Hidden) -> Hidden:
    if "clamp" in X and hidden.shape[-1] > 16:
        return nn.functional.hardtanh(hidden, -4, 4)
    # With this epsilon, quiet cells keep their size and only loud ones are scaled down.
    return layer_norm(hidden, hidden.shape[-1:], eps=1.0)


def _added(hidden: Hidden, change: Hidden) -> Hidden:
    if torch.is_grad_enabled():
        # The gradient of three slices would be padded three times.
        return pad(hidden, (0, 0, *[-1] * 6)) + change
    return change.add_(hidden[:, 1:-1, 1:-1, 1:-1])


class Sweep(nn.Module):
    """Adds what lies upstream, which a long step would need many blocks to carry over."""

    def __init__(self, width: int, values: int, heads: int) -> None:
        super().__init__()
        self.aim = Convolution(width, 3 * heads, 1, gain=0.3)
        self.lift = Convolution(values * heads, width, 1)
        self.heads = heads

    def forward(self, hidden: Hidden, windows: Windows) -> Hidden:
        differences = windows.upstream_differences(self.aim(hidden))
        # The weight's columns run by value and then by head.
        weight = self.lift.weight.unflatten(1, (-1, self.heads)).mT.flatten(1)
        return pointwise(differences.to(hidden.dtype), weight, self.lift.bias) + hidden


class LocalNetwork(Backbone):
    def __init__(self, settings: ConvolutionSettings, spec: InputSpec) -> None:
        super().__init__()
        self.width, self.channels = width, channels = settings.width, spec.channels
        self.fold = fold = settings.fold
        self.first_reach = max(settings.sweep, 1)
        self.halo = self.first_reach + fold * settings.depth
        self.conditioned = spec.conditioned
        others = channels * spec.conditioned + spec.context
        # Folded, only the state needs to be seen past a hidden cell's own block.
        lifted = channels + others * (fold == 1)
        self.spare = -lifted % CHANNEL_GROUP * (fold == 1)
        self.lift = Convolution(lifted + self.spare, width, fold + 2, math.sqrt(2), fold)
        self.tell = Convolution(others, width, fold, 1, fold) if others and fold > 1 else None
        swept = [index for index in settings.swept_blocks if index < settings.depth]
        self.sweeps = nn.ModuleDict(
            {
                str(index): Sweep(width, channels * fold**3, settings.heads)
                for index in (swept if settings.sweep else ())
            }
        )
        self.blocks = nn.ModuleList(
            Block(width, settings.products or width) for _ in range(settings.depth)
        )
        self.project = Convolution(width, channels * fold**3, 1, gain=0.0)
        self.inputs = channels + others

    def forward(self, inputs: Tensor, condition: Tensor | None = None) -> Tensor:
        if self.conditioned and condition is None:
            condition = torch.zeros_like(inputs[:, : self.channels])
        parts = [inputs] if condition is None else [inputs, condition]
        hidden, state = self._lifted(parts) if self.fold == 1 else self._folded(parts)
        windows = Windows(state, self.fold) if self.sweeps else None
        for index, block in enumerate(self.blocks):
            if str(index) in self.sweeps:
                hidden = self.sweeps[str(index)](hidden, windows)
            hidden = block(self.block_input(index, hidden))
        return self._unfolded(self.project(hidden))

    def _lifted(self, parts: list[Tensor]) -> tuple[Hidden, Hidden]:
        """The first hidden field, and the state as sweeps sample it."""
        values = torch.cat([part.movedim(1, -1) for part in parts], -1)
        values = self.surrounded(values, self.first_reach)
        near = pad(values.to(self.dtype), (0, self.spare, *[1 - self.first_reach] * 6))
        return self.lift(near.contiguous()), values[..., : self.channels]

    def _folded(self, parts: list[Tensor]) -> tuple[Hidden, Hidden]:
        def narrowed(values: Tensor) -> Hidden:
            return values.movedim(1, -1).to(self.dtype, memory_format=torch.contiguous_format)

        state = narrowed(parts[0][:, : self.channels]).contiguous()
        hidden = self.lift(_inner(state, self.first_reach - 1, 1).contiguous())
        if self.tell is None:
            return hidden, state
        others = [parts[0][:, self.channels :], *parts[1:]]
        told = torch.cat([_inner(part, self.first_reach, 2) for part in others], 1)
        return hidden + self.tell(narrowed(told).contiguous()), state

    def _unfolded(self, output: Hidden) -> Tensor:
        batch, *blocks, _ = output.shape
        output = output.view(batch, *blocks, self.channels, *[self.fold] * 3)
        output = output.permute(0, 4, 1, 5, 2, 6, 3, 7).float()
        return output.reshape(batch, self.channels, *(self.fold * count for count in blocks))

    def surrounded(self, hidden: Hidden, cells: int) -> Hidden:
        """A patch comes with its halo."""
        return hidden

    def block_input(self, index: int, hidden: Hidden) -> Hidden:
        return hidden

    def gains_by_compiling(self, device: torch.device) -> bool:
        """On a CPU nearly all the time is in convolutions, which the compiler leaves alone."""
        return device.type == "cuda"

    def bytes_per_cell(self) -> int:
        size = self.dtype.itemsize
        windows = 3 * self.fold**3 * self.channels * size if self.sweeps else 0
        return 7 * self.width * size // self.fold**3 + 16 * self.inputs + windows


def _inner(values: Tensor, cells: int, first_axis: int) -> Tensor:
    """Without so many cells on each side of three axes."""
    return values[(slice(None),) * first_axis + (slice(cells, -cells or None),) * 3]
