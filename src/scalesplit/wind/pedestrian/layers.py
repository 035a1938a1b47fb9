"""The layers of the wind networks. Every weight is a matrix, as the SOAP optimizer needs."""

from collections.abc import Sequence

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn import functional

Batch = Float[Tensor, "batch channel x y"]


class Convolution(nn.Module):
    def __init__(
        self, inputs: int, outputs: int, size: int = 3, dilation: int = 1, gain: float = 1.0
    ) -> None:
        super().__init__()
        self.size, self.dilation = size, dilation
        fan = inputs * size**2
        self.weight = nn.Parameter(torch.randn(outputs, fan) * gain / fan**0.5)
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, values: Batch) -> Batch:
        kernel = self.weight.view(len(self.bias), self.size, self.size, -1).to(values.dtype)
        kernel, bias = self.expand(kernel, self.bias.to(values.dtype))
        padding = self.dilation * (self.size // 2)
        return functional.conv2d(
            values, kernel.permute(0, 3, 1, 2), bias, 1, padding, self.dilation
        )

    def expand(
        self, kernel: Float[Tensor, "output x y input"], bias: Tensor
    ) -> tuple[Tensor, Tensor]:
        return kernel, bias


class Mirrored(Convolution):
    """The second half of its outputs is what the first would be on the site's mirror image.

    So whatever is learned on one side of the wind holds on the other too. `twins` names the input
    that takes each one's place in the mirror; by default they are halves like the outputs.
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        size: int = 3,
        dilation: int = 1,
        gain: float = 1.0,
        twins: Sequence[int] | None = None,
    ) -> None:
        super().__init__(inputs, outputs // 2, size, dilation, gain)
        self.twins = twins
        # With the kernel's rows among the outputs, the matrix is nearly square and cheap for SOAP.
        self.weight = nn.Parameter(self.weight.detach().view(-1, size * inputs))

    def expand(
        self, kernel: Float[Tensor, "output x y input"], bias: Tensor
    ) -> tuple[Tensor, Tensor]:
        swapped = kernel[..., self.twins] if self.twins else kernel.roll(kernel.shape[3] // 2, 3)
        return torch.cat([kernel, swapped.flip(2)]), bias.repeat(2)


class Head(Convolution):
    """From mirrored halves to quantities that a mirror multiplies by `signs`."""

    def __init__(self, inputs: int, signs: Sequence[int]) -> None:
        super().__init__(inputs // 2, len(signs), 1, gain=0.07)
        self.signs = signs

    def expand(
        self, kernel: Float[Tensor, "output x y input"], bias: Tensor
    ) -> tuple[Tensor, Tensor]:
        signs = bias.new_tensor(self.signs)
        return torch.cat([kernel, signs[:, None, None, None] * kernel], 3), bias * (signs > 0)


class Block(nn.Module):
    def __init__(self, width: int, dilation: int = 1) -> None:
        super().__init__()
        self.first = Mirrored(width, width, dilation=dilation)
        self.second = Mirrored(width, width, gain=0.3)

    def forward(self, values: Batch) -> Batch:
        return values + self.second(functional.gelu(self.first(normalize(values))))


def normalize(values: Batch) -> Batch:
    """Each place by itself. Without this, a rare site's features grow from layer to layer."""
    return functional.layer_norm(values.movedim(1, 3), values.shape[1:2], eps=0.01).movedim(3, 1)


def coarsen(values: Batch) -> Batch:
    return functional.avg_pool2d(values, 2)


def refine(values: Batch) -> Batch:
    return functional.interpolate(values, scale_factor=2, mode="bilinear")
