"""The spectral convolution of an FNO, in real matrix products only.

Fields are laid out (z, x, y, batch, channel). Each transform then contracts one axis together with
the real/imaginary axis beside it, and the spectrum comes out mode-major, as the weights are
stored, with no transposition anywhere. On patches this is faster than an FFT, runs in bfloat16,
and is defined for any weights on any device.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn

from scalesplit.grid.grid import Shape

# On a CPU, weights are cast, multiplied and updated in pieces that stay in the cache.
CPU_PIECE = 2**20


class Transform(nn.Module):
    """Between a patch and its wavenumbers -m..m-1 along x and y and 0..m-1 along z.

    With `periods` longer than the patch, the field counts as zero in the rest.
    """

    def __init__(self, patch: Shape, modes: Shape, periods: Sequence[float] | None = None) -> None:
        super().__init__()
        periods = patch if periods is None else periods
        self.count = 4 * math.prod(modes)
        kept = [
            np.r_[: modes[0], -modes[0] : 0],
            np.r_[: modes[1], -modes[1] : 0],
            np.r_[: modes[2]],
        ]
        x, y, z = (wavenumbers / period for wavenumbers, period in zip(kept, periods, strict=True))
        # Each mode's cycles a cell along x, y and z.
        self.frequencies = np.reshape(np.meshgrid(z, x, y, indexing="ij"), (3, -1))[[1, 2, 0]]
        for name, size, period, wavenumbers in zip("xyz", patch, periods, kept, strict=True):
            angles = 2 * np.pi * np.outer(wavenumbers, np.arange(size)) / period
            cosine, sine = np.cos(angles), np.sin(angles)
            # Rows are (wavenumber, real or imaginary), columns (real or imaginary, point).
            matrix = np.stack([np.hstack([cosine, sine]), np.hstack([-sine, cosine])], axis=1)
            inverse = matrix / period
            if name == "z":
                # The field is real, so each positive wavenumber also stands for its negative.
                matrix = matrix[..., :size]
                inverse = inverse[..., :size] * np.where(wavenumbers == 0, 1, 2)[:, None, None]
            for key, values in ((f"forward_{name}", matrix), (f"inverse_{name}", inverse)):
                tensor = torch.tensor(values, dtype=torch.float32).flatten(0, 1)
                self.register_buffer(key, tensor, persistent=False)

    forward_x: Tensor
    forward_y: Tensor
    forward_z: Tensor
    inverse_x: Tensor
    inverse_y: Tensor
    inverse_z: Tensor

    def forward(
        self, field: Float[Tensor, "z x y batch channel"]
    ) -> Float[Tensor, "mode part_and_batch channel"]:
        groups, values = 1, field
        for matrix in (self.forward_z, self.forward_x, self.forward_y):
            values = _contract(matrix, values, groups)
            groups *= len(matrix) // 2
        return values.view(self.count, -1, field.shape[-1])

    def inverse(self, spectrum: Float[Tensor, "mode ..."]) -> Float[Tensor, "1 z rest"]:
        groups, values = self.count, spectrum
        for matrix in (self.inverse_y, self.inverse_x, self.inverse_z):
            groups //= len(matrix) // 2
            values = _contract(matrix.T, values, groups)
        return values


def _contract(matrix: Tensor, values: Tensor, groups: int) -> Tensor:
    matrices = matrix.to(values.dtype).expand(groups, -1, -1)
    return torch.bmm(matrices, values.reshape(groups, matrix.shape[1], -1))


class SpectralWeights(nn.Module):
    """A complex matrix for each mode, stored as (mode, input, [real outputs, imaginary outputs]).

    While `learn` is set, the backward pass hands it each piece of the weights' gradient as soon as
    that exists, so the whole gradient is never stored.
    """

    def __init__(self, modes: int, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.rand(modes, width, 2 * width).div_(width**2))
        self.learn: Callable[[slice, Tensor], None] | None = None
        self._cast: tuple[Any, Tensor] | None = None

    def pieces(self) -> list[slice]:
        modes = len(self.weight)
        step = max(CPU_PIECE // self.weight[0].numel(), 1) if self.weight.is_cpu else modes
        return [slice(start, start + step) for start in range(0, modes, step)]

    def forward(
        self, spectrum: Float[Tensor, "mode part_and_batch channel"]
    ) -> Float[Tensor, "mode part_and_batch part_and_channel"]:
        """All four real products; `complex_product` combines them."""
        if self.training and self.learn is not None:
            return _LearningProduct.apply(spectrum, self)
        if self.training or torch.is_grad_enabled():
            return torch.bmm(spectrum, self.weight.to(spectrum.dtype))
        key = (spectrum.dtype, self.weight.data_ptr(), self.weight._version)
        if self._cast is None or self._cast[0] != key:
            self._cast = key, self.weight.detach().to(spectrum.dtype)
        return torch.bmm(spectrum, self._cast[1])

    def train(self, mode: bool = True) -> "SpectralWeights":
        if mode:
            self._cast = None
        return super().train(mode)


def complex_product(
    products: Float[Tensor, "mode part_and_batch part_and_channel"],
) -> Float[Tensor, "mode part batch channel"]:
    real, imaginary = products.unflatten(1, (2, -1)).unflatten(-1, (2, -1)).unbind(1)
    (real_real, real_imaginary), (imaginary_real, imaginary_imaginary) = (
        real.unbind(2),
        imaginary.unbind(2),
    )
    return torch.stack([real_real - imaginary_imaginary, real_imaginary + imaginary_real], dim=1)


class _LearningProduct(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, spectrum: Tensor, layer: SpectralWeights) -> Tensor:
        context.save_for_backward(spectrum)
        context.layer = layer
        products = spectrum.new_empty(*spectrum.shape[:2], layer.weight.shape[-1])
        for piece in layer.pieces():
            torch.bmm(spectrum[piece], layer.weight[piece].to(spectrum.dtype), out=products[piece])
        return products

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        (spectrum,), layer, gradient = (
            context.saved_tensors,
            context.layer,
            gradients[0].contiguous(),
        )
        result = torch.empty_like(spectrum)
        for piece in layer.pieces():
            torch.bmm(gradient[piece], layer.weight[piece].to(spectrum.dtype).mT, out=result[piece])
            layer.learn(piece, torch.bmm(spectrum[piece].mT, gradient[piece]).float())
        return result, None
