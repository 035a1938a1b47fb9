"""Removing a vector field's divergence, by the least change that keeps its values at walls.

The divergence is a sum of three products of one matrix an axis. In the right basis for each axis
the equation for the pressure is diagonal, whatever the scheme and the stretching (fast
diagonalization). So the projection is a few matrix products along one axis after another, which
needs no whole field in memory, and which gradients and ONNX can follow.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float

from scalesplit.data.constraints.kinds import Divergence, Wall
from scalesplit.errors import ScaleSplitError
from scalesplit.grid.grid import AXES, Grid
from scalesplit.grid.regions import Region
from scalesplit.grid.schemes import LONGEST_AXIS, SHORTEST_AXIS, AxisRule, operators
from scalesplit.model.constraints.pencils import Pencils, multiply
from scalesplit.model.constraints.walls import keeping_walls
from scalesplit.model.frames import Frames, Values

# Modes that a matrix shrinks below this are those that it removes.
NEGLIGIBLE = 1e-8


class Basis(NamedTuple):
    """Of one axis; first for the slope, then for the average."""

    forward: Float[np.ndarray, "2 mode point"]
    backward: Float[np.ndarray, "2 point mode"]
    eigenvalues: Float[np.ndarray, "2 mode"]


@functools.lru_cache(maxsize=12)
def basis_of(grid: Grid, axis: int, rule: AxisRule, walls: tuple[tuple[Wall, ...], ...]) -> Basis:
    """`walls` are those of the component along the axis, and those of the other two."""
    if (found := operators(grid, axis, rule)) is None:
        raise ScaleSplitError(
            f"This model removes the divergence, which takes {SHORTEST_AXIS} to {LONGEST_AXIS} "
            f"points along an axis, and not {grid.shape[axis]} along {AXES[axis]}."
        )
    matrices = np.stack([found.slope * min(grid.spacing), found.average])
    allowed = matrices @ np.stack([keeping_walls(own, grid, axis) for own in walls])
    # Whitening both together, and then diagonalizing one, diagonalizes the other too.
    vectors, sizes, _ = np.linalg.svd(np.hstack(list(allowed)), full_matrices=False)
    whitening = (vectors / sizes.clip(NEGLIGIBLE)).T[sizes > NEGLIGIBLE * sizes[0]]
    modes = np.linalg.svd(whitening @ allowed[0])[0].T @ whitening
    backward = modes @ allowed
    backward *= np.linalg.norm(backward, axis=2, keepdims=True) > NEGLIGIBLE
    return Basis(modes @ matrices, backward.swapaxes(1, 2), np.square(backward).sum(2))


def project(
    frames: Frames,
    first: int,
    divergence: Divergence,
    walls: Sequence[list[Wall]],
    pencils: Pencils,
) -> Frames:
    """The vector begins at channel `first`, and `walls` holds those of each component."""
    grid = frames.grid
    x, y, z = (
        basis_of(grid, axis, rule, (tuple(walls[axis]), (*walls[axis - 1], *walls[axis - 2])))
        for axis, rule in enumerate(divergence.rules)
    )
    modes_y, modes_z = (basis.eigenvalues.shape[1] for basis in (y, z))
    half = _index_grid(grid.shape[0], grid.shape[1], modes_z)
    full = _index_grid(grid.shape[0], modes_y, modes_z)

    def times(matrices: np.ndarray, values: Values, axis: int) -> Values:
        return multiply(pencils.constant(matrices, values), values, axis)

    def forward_z(region: Region) -> Values:
        return times(z.forward[[1, 1, 0]], pencils.read(frames, region, 2)[first : first + 3], 2)

    def forward_y(region: Region) -> Values:
        u, v, w = pencils.read(stage, region, 1)
        slope, average = pencils.constant(y.forward, u)
        # The last two terms have the same matrix along x.
        return torch.stack([average @ u, slope @ v + average @ w])

    def solve_x(region: Region) -> Values:
        values = pencils.read(stage, region)
        slope_y, average_y = y.eigenvalues[:, region[1]]
        slope_z, average_z = z.eigenvalues[:, region[2]]
        across = (
            np.outer(average_y, average_z),
            np.outer(slope_y, average_z) + np.outer(average_y, slope_z),
        )
        along, others = (
            pencils.constant(each, values)
            for each in (x.eigenvalues.T, np.reshape(across, (2, -1)))
        )
        eigenvalues = along @ others
        source = pencils.constant(np.hstack(list(x.forward)), values) @ values.flatten(2).flatten(
            0, 1
        )
        pressure = source / eigenvalues.masked_fill_(eigenvalues == 0, torch.inf)
        return (pencils.constant(np.vstack(list(x.backward)), values) @ pressure).view_as(values)

    def backward_y(region: Region) -> Values:
        own, shared = pencils.read(stage, region, 1)
        slope, average = pencils.constant(y.backward, own)
        return torch.stack([average @ own, slope @ shared, average @ shared])

    def backward_z(region: Region) -> Values:
        values = pencils.read(frames, region)
        shift = times(z.backward[[1, 1, 0]], pencils.read(stage, region, 2), 2)
        return pencils.replaced(values, first, values[first : first + 3] - shift, shift)

    stage = pencils.along(2, half, forward_z)
    stage = pencils.along(1, full, forward_y)
    stage = pencils.along(0, full, solve_x)
    stage = pencils.along(1, half, backward_y)
    return pencils.along(2, grid, backward_z)


@functools.lru_cache(maxsize=8)
def _index_grid(x: int, y: int, z: int) -> Grid:
    return Grid.uniform((x, y, z))
