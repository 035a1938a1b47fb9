"""Spectral weights as a complex Tucker tensor: a small core, and a factor for each axis."""

import math
from collections.abc import Sequence

import torch
from jaxtyping import Float
from torch import Tensor, nn

from scalesplit.grid.grid import Shape


def tucker_ranks(sizes: Sequence[int], share: float) -> list[int]:
    """The same fraction of every axis, so that core and factors are `share` of the dense size."""
    from scipy.optimize import brentq

    squares = sum(size**2 for size in sizes) / math.prod(sizes)
    fraction = brentq(lambda part: part ** len(sizes) + squares * part - share, 0, 1)
    return [max(round(size * fraction), 1) for size in sizes]


class TuckerWeights(nn.Module):
    """Over (input, output, x, y, z), with the wavenumbers in the order of `Transform`."""

    def __init__(self, modes: Shape, width: int, share: float) -> None:
        super().__init__()
        sizes = width, width, 2 * modes[0], 2 * modes[1], modes[2]
        ranks = tucker_ranks(sizes, share)
        self.core = nn.Parameter(torch.randn(*ranks, 2) * (0.1 / math.sqrt(width)))
        self.factors = nn.ParameterList(
            torch.randn(size, rank, 2) / math.sqrt(2 * rank)
            for size, rank in zip(sizes, ranks, strict=True)
        )

    def forward(
        self, spectrum: Float[Tensor, "mode part_and_batch channel"]
    ) -> Float[Tensor, "mode part batch channel"]:
        core, inputs, outputs, x, y, z = map(torch.view_as_complex, (self.core, *self.factors))
        # The channel factors act on the spectrum, so the dense weights never exist.
        matrices = torch.einsum("abcde,xc,yd,ze->zxyab", core, x, y, z).flatten(0, 2)
        values = torch.complex(*spectrum.float().unflatten(1, (2, -1)).unbind(1))
        values = torch.bmm(values @ inputs, matrices.contiguous()) @ outputs.T
        return torch.stack([values.real, values.imag], 1).to(spectrum.dtype)
