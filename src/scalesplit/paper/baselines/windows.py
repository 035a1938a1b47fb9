"""Cutting a grid of tokens into the windows that attention works within."""

from collections.abc import Sequence

import torch
from jaxtyping import Float
from torch import Tensor

Tokens = Float[Tensor, "batch x y z channel"]
Windows = Float[Tensor, "window token channel"]


def to_windows(tokens: Tokens, window: Sequence[int]) -> Windows:
    for axis in (3, 2, 1):
        tokens = tokens.unflatten(axis, (-1, window[axis - 1]))
    return tokens.permute(0, 1, 3, 5, 2, 4, 6, 7).flatten(4, 6).flatten(0, 3)


def from_windows(windows: Windows, window: Sequence[int], shape: Sequence[int]) -> Tokens:
    counts = [size // side for size, side in zip(shape, window, strict=True)]
    tokens = windows.reshape(-1, *counts, *window, windows.shape[-1])
    return tokens.permute(0, 1, 4, 2, 5, 3, 6, 7).reshape(len(tokens), *shape, -1)


def places(window: Sequence[int], device: torch.device) -> Float[Tensor, "token 3"]:
    """Each token's offset from the middle of its window."""
    lines = (torch.arange(side, device=device) - (side - 1) / 2 for side in window)
    return torch.cartesian_prod(*lines)


def split_heads(projected: Windows, heads: int) -> tuple[Tensor, ...]:
    """Queries, keys and values, each (window, head, token, channel)."""
    return projected.unflatten(-1, (3, heads, -1)).permute(2, 0, 3, 1, 4).unbind()
