"""The default Child: unpadded convolutions, so that a cell's result depends on its halo alone.

It has no statistics or coordinates of a patch. It therefore learns on small patches and runs on
large tiles, with no overlap and no seam. Hidden fields are laid out (batch, x, y, z, channel).
"""

import math
from typing import Literal

import torch
from jaxtyping import Float
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import conv3d, layer_norm, pad

from scalesplit.grid.grid import Shape
from scalesplit.hardware import compilable
from scalesplit.model.networks.backbone import Backbone, InputSpec
from scalesplit.model.networks.warp import upstream_differences
from scalesplit.settings import Settings

Hidden = Float[Tensor, "batch x y z channel"]

# Convolution kernels work on channels in groups of this many.
CHANNEL_GROUP = 8
# A sweep comes before each of these blocks: a first guess, then one from refined velocities.
SWEPT_BLOCKS = (0, 2)
SWEEP_HEADS = 2


class ConvolutionSettings(Settings):
    width: int = Field(ge=2, le=512)
    # The products that a block forms; by default as many as its width.
    products: int | None = Field(default=None, ge=1, le=1024)
    # Each block reaches one cell farther.
    depth: int = Field(ge=1, le=32)
    # How many cells upstream the first layer can look; 0 for flows that move less than a cell.
    sweep: int = Field(default=0, ge=0, le=32)

    def update_work(self, patch: Shape, batch: int) -> float:
        """In operations of equal cost, fitted to timings; the second term is memory traffic."""
        cells = sum(math.prod(size + 2 * rim + 1 for size in patch) for rim in range(self.depth))
        return (
            batch
            * cells
            * (90 * (self.products or self.width) + 2400)
            * self.width
            * (1.4 if self.sweep else 1)
        )


class LocalSettings(ConvolutionSettings):
    kind: Literal["local"] = "local"

    def build(self, spec: InputSpec) -> Backbone:
        return LocalNetwork(self, spec)


class Convolution(nn.Module):
    """Unpadded. The weight is a matrix, in the order that channels-last kernels read."""

    def __init__(self, inputs: int, outputs: int, side: int, gain: float = 1.0) -> None:
        super().__init__()
        self.kernel_shape = (outputs, side, side, side, inputs)
        taps = side**3 * inputs
        self.weight = nn.Parameter(torch.randn(outputs, taps) * (gain / math.sqrt(taps)))
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, values: Hidden) -> Hidden:
        kernel = self.weight.to(values.dtype).view(self.kernel_shape).movedim(-1, 1)
        return conv3d(values.movedim(-1, 1), kernel, self.bias.to(values.dtype)).movedim(1, -1)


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
    # With this epsilon, quiet cells keep their size and only loud ones are scaled down.
    return layer_norm(hidden, hidden.shape[-1:], eps=1.0)


def _added(hidden: Hidden, change: Hidden) -> Hidden:
    if torch.is_grad_enabled():
        # The gradient of three slices would be padded three times.
        return pad(hidden, (0, 0, *[-1] * 6)) + change
    return change.add_(hidden[:, 1:-1, 1:-1, 1:-1])


class Sweep(nn.Module):
    """Adds what lies upstream, which a long step would need many blocks to carry over."""

    def __init__(self, width: int, channels: int) -> None:
        super().__init__()
        self.aim = Convolution(width, 3 * SWEEP_HEADS, 1, gain=0.3)
        self.lift = Convolution(channels * SWEEP_HEADS, width, 1)

    def forward(self, hidden: Hidden, state: Tensor) -> Hidden:
        return self.lift(upstream_differences(state, self.aim(hidden))).add_(hidden)


class LocalNetwork(Backbone):
    def __init__(self, settings: ConvolutionSettings, spec: InputSpec) -> None:
        super().__init__()
        self.width, self.channels = width, channels = settings.width, spec.channels
        self.first_reach = max(settings.sweep, 1)
        self.halo = self.first_reach + settings.depth
        inputs = channels * (1 + spec.conditioned) + spec.context
        self.spare = -inputs % CHANNEL_GROUP
        self.lift = Convolution(inputs + self.spare, width, 3, gain=math.sqrt(2))
        swept = [index for index in SWEPT_BLOCKS if settings.sweep and index < settings.depth]
        self.sweeps = nn.ModuleDict({str(index): Sweep(width, channels) for index in swept})
        self.blocks = nn.ModuleList(
            Block(width, settings.products or width) for _ in range(settings.depth)
        )
        self.project = Convolution(width, channels, 1, gain=0.0)
        self.conditioned = spec.conditioned

    def forward(self, inputs: Tensor, condition: Tensor | None = None) -> Tensor:
        if self.conditioned and condition is None:
            condition = torch.zeros_like(inputs[:, : self.channels])
        parts = [part.movedim(1, -1) for part in (inputs, condition) if part is not None]
        values = self.surrounded(torch.cat(parts, -1), self.first_reach)
        near = pad(values.to(self.dtype), (0, self.spare, *[1 - self.first_reach] * 6))
        hidden = self.lift(near.contiguous())
        for index, block in enumerate(self.blocks):
            if str(index) in self.sweeps:
                hidden = self.sweeps[str(index)](hidden, values[..., : self.channels])
            hidden = block(self.block_input(index, hidden))
        return self.project(hidden).movedim(-1, 1).float()

    def surrounded(self, hidden: Hidden, cells: int) -> Hidden:
        """A patch comes with its halo."""
        return hidden

    def block_input(self, index: int, hidden: Hidden) -> Hidden:
        return hidden

    def bytes_per_cell(self) -> int:
        return 7 * self.width * self.dtype.itemsize + (40 if self.sweeps else 16) * self.channels
