"""The restriction D and the interpolation I between the fine and the coarse grid.

Both are separable, one small matrix an axis: Fourier on a periodic axis and cosine on others, so
that nothing wraps from an outlet to an inlet. They act in index space. Coarse points lie at the
centres of equal shares of an axis, so both commute with reflections.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from jaxtyping import Float

from scalesplit.grid.grid import Grid, Shape
from scalesplit.grid.regions import Region, blocks

Array = TypeVar("Array", bound=Any)

# Axes are not coarsened below this many points: a thin layer would lose its profile.
FEWEST_COARSE_POINTS = 8


def coarse_shape(shape: Shape, longest: int) -> Shape:
    """Shrink all axes alike, so that the longest has `longest` points."""
    x, y, z = (
        min(size, max(round(size * longest / max(shape)), min(FEWEST_COARSE_POINTS, longest)))
        for size in shape
    )
    return x, y, z


def coarsen_grid(grid: Grid, coarse_shape: Shape) -> Grid:
    x, y, z = (
        tuple(np.interp(_centres(count) * len(fine) - 0.5, np.arange(len(fine)), fine).tolist())
        for fine, count in zip(grid.coordinates, coarse_shape, strict=True)
    )
    return Grid((x, y, z), grid.periodic)


def waves(
    points: int, count: int, periodic: bool
) -> tuple[Float[np.ndarray, "wave point"], Float[np.ndarray, " wave"]]:
    """The `count` smoothest real waves of an axis, and their wavenumbers in radians per cell.

    The rows are orthonormal.
    """
    order = np.arange(count)
    if periodic:
        wavenumbers = 2 * np.pi * ((order + 1) // 2)
        phases = np.where(order % 2 == 1, np.pi / 2, 0.0)
    else:
        wavenumbers, phases = np.pi * order, np.zeros(count)
    rows = np.cos(np.outer(wavenumbers, _centres(points)) - phases[:, None])
    return rows / np.linalg.norm(rows, axis=1, keepdims=True), wavenumbers / points


def interpolation_matrices(
    grid: Grid, coarse_shape: Shape
) -> list[Float[np.ndarray, "fine coarse"]]:
    return [
        _transfer(coarse, fine, periodic)
        for fine, coarse, periodic in zip(grid.shape, coarse_shape, grid.periodic, strict=True)
    ]


def restriction_matrices(grid: Grid, coarse_shape: Shape) -> list[Float[np.ndarray, "coarse fine"]]:
    return [
        matrix.T * (matrix.shape[1] / matrix.shape[0])
        for matrix in interpolation_matrices(grid, coarse_shape)
    ]


def restrict(
    read: Callable[[Region], Array],
    grid: Grid,
    coarse_shape: Shape,
    max_cells: int,
    convert: Callable[[np.ndarray], Any] = np.asarray,
) -> Array:
    """Apply D to a field that `read` supplies block by block.

    The matrices are float64 arrays; for a field of tensors, `convert` makes a tensor of each.
    """
    matrices = list(map(convert, restriction_matrices(grid, coarse_shape)))
    parts = (
        multiply_axes(
            read(region), [matrix[:, span] for matrix, span in zip(matrices, region, strict=True)]
        )
        for region in blocks(grid.shape, max_cells)
    )
    return functools.reduce(operator.add, parts)


def multiply_axes(values: Array, matrices: Sequence[Array]) -> Array:
    """Apply a matrix to each spatial axis of (..., channel, x, y, z), in NumPy or torch.

    The matrices may have the same leading axes as `values`.
    """
    x, y, z = matrices
    *batch, channels, _, size_y, size_z = values.shape
    values = x[..., None, :, :] @ values.reshape(*batch, channels, -1, size_y * size_z)
    values = values.reshape(*batch, -1, size_z) @ z.swapaxes(-1, -2)
    values = y[..., None, :, :] @ values.reshape(*batch, -1, size_y, z.shape[-2])
    return values.reshape(*batch, channels, x.shape[-2], y.shape[-2], z.shape[-2])


def _centres(points: int) -> np.ndarray:
    return (np.arange(points) + 0.5) / points


@functools.lru_cache(maxsize=64)
def _transfer(coarse: int, fine: int, periodic: bool) -> np.ndarray:
    if coarse == fine:
        return np.eye(fine)
    # An even periodic axis holds only one phase of its last wave, so that wave is left out.
    count = coarse - 1 if periodic and coarse % 2 == 0 else coarse
    fine_waves, coarse_waves = waves(fine, count, periodic)[0], waves(coarse, count, periodic)[0]
    return np.sqrt(fine / coarse) * fine_waves.T @ coarse_waves
