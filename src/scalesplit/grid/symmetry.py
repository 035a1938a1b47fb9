"""The 48 rotations and reflections of the cube, acting on scalar, vector and tensor fields."""

import functools
import itertools
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from scalesplit.errors import ScaleSplitError
from scalesplit.grid.grid import SPACING_TOLERANCE, Grid
from scalesplit.grid.patches import Patches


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
        return _channel_matrix(self, ranks)

    def turn(
        self, values: Float[Tensor, "batch channel x y z"], ranks: tuple[int, ...]
    ) -> Float[Tensor, "batch channel x y z"]:
        if self == IDENTITY:
            return values
        sources, signs = _channel_moves(self, ranks, values.device)
        values = values.permute(0, 1, *(2 + axis for axis in self.order))
        values = values.flip([2 + axis for axis in range(3) if self.signs[axis] < 0])
        return values[:, sources] * signs

    def turn_patches(self, patches: Patches, grid: Grid) -> Patches:
        """Where the patches lie once the whole grid is turned."""
        order = list(self.order)
        mirrored = np.subtract(grid.shape, patches.shape) - patches.corners
        corners = np.where(np.less(self.signs, 0), mirrored[:, order], patches.corners[:, order])
        x, y, z = (patches.shape[axis] for axis in order)
        return Patches(corners, (x, y, z))


IDENTITY = Symmetry()
# To rotate is a quarter turn about an axis, and to flip is a half turn.
_NAMED = {
    "mirror-x": Symmetry(signs=(-1, 1, 1)),
    "mirror-y": Symmetry(signs=(1, -1, 1)),
    "mirror-z": Symmetry(signs=(1, 1, -1)),
    "swap-xy": Symmetry((1, 0, 2)),
    "swap-xz": Symmetry((2, 1, 0)),
    "swap-yz": Symmetry((0, 2, 1)),
    "rotate-x": Symmetry((0, 2, 1), (1, -1, 1)),
    "rotate-y": Symmetry((2, 1, 0), (1, 1, -1)),
    "rotate-z": Symmetry((1, 0, 2), (-1, 1, 1)),
    "flip-x": Symmetry(signs=(1, -1, -1)),
    "flip-y": Symmetry(signs=(-1, 1, -1)),
    "flip-z": Symmetry(signs=(-1, -1, 1)),
}


def generated(symmetries: set[Symmetry]) -> set[Symmetry]:
    """The smallest group that holds them."""
    products = symmetries | {second.after(first) for first in symmetries for second in symmetries}
    return symmetries if products == symmetries else generated(products)


def grid_symmetries(grid: Grid, mirror_walls: bool = False) -> list[Symmetry]:
    """Those that map the grid onto itself, the identity first.

    A floor need not be a ceiling, nor an inlet an outlet. So open axes take part only with
    `mirror_walls`, and only if their cells are the same from both ends.
    """
    free = [grid.periodic[axis] and not grid.is_stretched(axis) for axis in range(3)]
    cells = [
        grid.cell_sizes(axis) if grid.is_stretched(axis) else np.array([grid.spacing[axis]])
        for axis in range(3)
    ]

    def allowed(new: int, old: int, sign: int) -> bool:
        if new == old and sign > 0:
            return True
        walls = mirror_walls and not grid.periodic[new] and not grid.periodic[old]
        return (
            (walls or (free[new] and free[old]))
            and grid.shape[new] == grid.shape[old]
            and np.allclose(cells[new], cells[old][::sign], SPACING_TOLERANCE, atol=0)
        )

    return [
        Symmetry(order, signs)
        for order in itertools.permutations(range(3))
        for signs in itertools.product((1, -1), repeat=3)
        if all(map(allowed, range(3), order, signs))
    ]


def named_symmetries(names: Sequence[str], grid: Grid) -> list[Symmetry]:
    """The group that these make, such as `mirror-z`, `swap-xy`, `rotate-z` or `flip-x`."""
    allowed, chosen = grid_symmetries(grid, mirror_walls=True), {IDENTITY}
    for name in names:
        members = set(allowed) if name == "all" else _named(name)
        if not members <= set(allowed):
            raise ScaleSplitError(
                f"The symmetry {name} does not map this grid onto itself. A mirrored axis needs "
                "the same cells from both ends; exchanged axes need the same cells, as many of "
                "them, and to be both periodic or both open."
            )
        chosen |= members
    group = generated(chosen)
    return [symmetry for symmetry in allowed if symmetry in group]


def symmetry_names(group: Collection[Symmetry]) -> list[str]:
    """A few names that make the group, or as much of it as names can."""
    names, made = [], {IDENTITY}
    for name, symmetry in _NAMED.items():
        if symmetry in group and symmetry not in made:
            names.append(name)
            made = generated(made | {symmetry})
    return names


def _named(name: str) -> set[Symmetry]:
    if name == "none":
        return set()
    kind, _, axes = name.partition("-")
    # mirror-xz stands for two mirrors, and swap-zx is swap-xz.
    parts = ["".join(sorted(axes))] if kind == "swap" else axes
    if not parts or any(f"{kind}-{part}" not in _NAMED for part in parts):
        raise ScaleSplitError(
            f"There is no symmetry '{name}'; choose from all, none, {', '.join(_NAMED)}."
        )
    return {_NAMED[f"{kind}-{part}"] for part in parts}


@functools.lru_cache(maxsize=1024)
def _channel_matrix(symmetry: Symmetry, ranks: tuple[int, ...]) -> np.ndarray:
    by_rank: list[np.ndarray] = [np.eye(1)]
    for _ in range(max(ranks)):
        by_rank.append(np.kron(by_rank[-1], symmetry.matrix))
    return torch.block_diag(*(torch.from_numpy(by_rank[rank]) for rank in ranks)).numpy()


@functools.cache
def _channel_moves(
    symmetry: Symmetry, ranks: tuple[int, ...], device: torch.device
) -> tuple[Tensor, Tensor]:
    matrix = torch.from_numpy(symmetry.channel_matrix(ranks)).to(device, torch.float32)
    return matrix.abs().argmax(1), matrix.sum(1).view(-1, 1, 1, 1)
