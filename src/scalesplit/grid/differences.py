"""Derivatives of fields on a grid."""

import torch
from torch import Tensor


def derivative(values: Tensor, dimension: int, periodic: bool) -> Tensor:
    """Central differences a cell, one-sided at the ends of an open axis."""
    if periodic:
        return (values.roll(-1, dimension) - values.roll(1, dimension)) / 2
    return torch.gradient(values, dim=dimension)[0]
