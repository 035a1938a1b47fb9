"""The layers of the default networks. Hidden fields are laid out (batch, x, y, z, channel)."""

import math

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import channel_shuffle, hardtanh, layer_norm, pad

from scalesplit.hardware import compilable
from scalesplit.model.frames import is_traced
from scalesplit.model.networks.backbone import Edges, convolved
from scalesplit.model.networks.warp import Windows

Hidden = Float[Tensor, "batch _x _y _z _channel"]

# Hidden values are of about unit size; a folded block clips them here before it multiplies them.
CLIP = 4.0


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

    def forward(self, values: Hidden, weight: Tensor | None = None) -> Hidden:
        weight = (self.weight if weight is None else weight).to(values.dtype)
        kernel = weight.unflatten(1, (self.side,) * 3 + (-1,))
        return convolved(values, kernel, self.bias.to(values.dtype), self.stride)


class Block(nn.Module):
    """Products of neighbouring values, as in advection; the result is one cell smaller all round.

    Two 2³ kernels reach as far as one 3³ kernel, and have room for the product between them.
    """

    def __init__(self, width: int, products: int, clipped: bool) -> None:
        super().__init__()
        self.clipped = clipped
        # Made apart, the two factors are contiguous, which uncompiled code needs to be fast.
        self.gate, self.value = (Convolution(width, products, 2, gain=0.7) for _ in range(2))
        self.mix = Convolution(products, width, 2, gain=0.5)
        # A half-open gate lets linear terms through from the start.
        nn.init.constant_(self.gate.bias, 0.5)

    def forward(self, hidden: Hidden) -> Hidden:
        bounded = hardtanh(hidden, -CLIP, CLIP) if self.clipped else _bounded(hidden)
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


class CellProducts(nn.Module):
    """Products within a hidden cell. Folded, that holds neighbours too, for little work."""

    def __init__(self, width: int, products: int) -> None:
        super().__init__()
        self.gate, self.value = (Convolution(width, products, 1, gain=0.7) for _ in range(2))
        self.mix = Convolution(products, width, 1, gain=0.3)

    def forward(self, hidden: Hidden) -> Hidden:
        clipped = hardtanh(hidden, -CLIP, CLIP)
        return hidden + self.mix(self.gate(clipped) * self.value(clipped))


class Sweep(nn.Module):
    """Adds what lies upstream, which a long step would need many blocks to carry over."""

    def __init__(self, width: int, values: int, heads: int) -> None:
        super().__init__()
        self.aim = Convolution(width, 3 * heads, 1, gain=0.3)
        self.lift = Convolution(values * heads, width, 1)
        self.heads = heads

    def forward(self, hidden: Hidden, windows: Windows, reach: int) -> tuple[Hidden, Hidden]:
        """The new hidden field, and the differences from upstream that it took in."""
        differences = windows.upstream_differences(self.aim(hidden), reach)
        # The weight's columns run by value and then by head.
        weight = self.lift.weight.unflatten(1, (-1, self.heads)).mT.flatten(1)
        weight = windows.arranged(weight)
        return self.lift(differences.to(hidden.dtype), weight) + hidden, differences


def surrounded(hidden: Hidden, cells: int, edges: Edges) -> Hidden:
    """More cells at both ends of each whole axis: the far side's if it is periodic, else zeros."""
    axes = list(zip(edges.whole, edges.periodic, strict=True))
    for axis, (whole, periodic) in reversed(list(enumerate(axes, start=1))):
        if whole and periodic:
            size = hidden.shape[axis]
            copies = torch.cat([hidden] * -(-cells // size), axis) if cells > size else hidden
            ends = copies.narrow(axis, -cells, cells), hidden, copies.narrow(axis, 0, cells)
            hidden = torch.cat(ends, axis)
    zeros = [cells * (whole and not periodic) for whole, periodic in axes[::-1] for _ in range(2)]
    return pad(hidden, (0, 0, *zeros)) if any(zeros) else hidden


def channels_last(values: Float[Tensor, "batch _channel _x _y _z"]) -> Hidden:
    moved = values.movedim(1, -1)
    if not values.is_cpu or is_traced() or moved.is_contiguous():
        return moved.contiguous()
    # A shuffle of channels is a transposition, and its kernel is vectorized, unlike a copy's.
    column = values.reshape(len(values), 1, 1, -1).permute(0, 3, 1, 2)
    return channel_shuffle(column, values.shape[1]).view(moved.shape)


def inner(values: Tensor, cells: int, first_axis: int) -> Tensor:
    """Without so many cells on each side of three axes."""
    return values[(slice(None),) * first_axis + (slice(cells, -cells or None),) * 3]
