"""The 48 rotations and reflections of the cube, acting on scalar, vector and tensor fields."""

import functools
import itertools
import math
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from scalesplit.grid.grid import SPACING_TOLERANCE, Grid


@dataclass(frozen=True)
class Symmetry:
    """New axis `a` is old axis `order[a]`, reversed where `signs[a]` is -1."""

    order: tuple[int, ...] = (0, 1, 2)
    signs: tuple[int, ...] = (1, 1, 1)

    @property
    def matrix(self) -> Float[np.ndarray, "3 3"]:
        return np.diag(self.signs) @ np.eye(3)[list(self.order)]

    def after(self, first: "Symmetry") -> "Symmetry":
        order = tuple(first.order[axis] for axis in self.order)
        signs = (
            sign * first.signs[axis] for sign, axis in zip(self.signs, self.order, strict=True)
        )
        return Symmetry(order, tuple(signs))

    def channel_matrix(self, ranks: tuple[int, ...]) -> Float[np.ndarray, "channel channel"]:
        """The signed permutation of the channels of fields with these tensor ranks."""
        by_rank: list[np.ndarray] = [np.eye(1)]
        for _ in range(max(ranks)):
            by_rank.append(np.kron(by_rank[-1], self.matrix))
        return torch.block_diag(*(torch.from_numpy(by_rank[rank]) for rank in ranks)).numpy()

    def turn(
        self, values: Float[Tensor, "batch channel x y z"], ranks: tuple[int, ...]
    ) -> Float[Tensor, "batch channel x y z"]:
        if self == IDENTITY:
            return values
        sources, signs = _channel_moves(self, ranks, values.device)
        values = values.permute(0, 1, *(2 + axis for axis in self.order))
        values = values.flip([2 + axis for axis in range(3) if self.signs[axis] < 0])
        return values[:, sources] * signs


IDENTITY = Symmetry()


def generated(symmetries: set[Symmetry]) -> set[Symmetry]:
    """The smallest group that holds them."""
    products = symmetries | {second.after(first) for first in symmetries for second in symmetries}
    return symmetries if products == symmetries else generated(products)


def grid_symmetries(grid: Grid) -> list[Symmetry]:
    """Those that map the grid onto itself, the identity first.

    Only evenly spaced periodic axes take part: a floor is not a ceiling, nor an inlet an outlet.
    """
    free = [grid.periodic[axis] and not grid.is_stretched(axis) for axis in range(3)]

    def allowed(new: int, old: int, sign: int) -> bool:
        return (new == old and sign > 0) or (
            free[new]
            and free[old]
            and grid.shape[new] == grid.shape[old]
            and math.isclose(grid.spacing[new], grid.spacing[old], rel_tol=SPACING_TOLERANCE)
        )

    return [
        Symmetry(order, signs)
        for order in itertools.permutations(range(3))
        for signs in itertools.product((1, -1), repeat=3)
        if all(map(allowed, range(3), order, signs))
    ]


@functools.cache
def _channel_moves(
    symmetry: Symmetry, ranks: tuple[int, ...], device: torch.device
) -> tuple[Tensor, Tensor]:
    matrix = torch.from_numpy(symmetry.channel_matrix(ranks)).to(device, torch.float32)
    return matrix.abs().argmax(1), matrix.sum(1).view(-1, 1, 1, 1)
