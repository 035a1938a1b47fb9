"""Gradients of a vector field, block by block, on any rectilinear grid and around solids."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from scalesplit.grid.grid import Grid
from scalesplit.grid.patches import Patches
from scalesplit.grid.regions import Region, blocks
from scalesplit.model.frames import Frames

# Small enough for any memory limit that can run a model.
BLOCK_CELLS = 64**3


class Samples(NamedTuple):
    """Fluid cells in a row. Gradients are given only where no stencil touches a solid."""

    vector: Float[Tensor, "3 cell"]
    volume: Float[Tensor, " cell"]
    gradient: Float[Tensor, "component direction clear_cell"]
    clear_volume: Float[Tensor, " clear_cell"]


def difference_matrix(
    grid: Grid, axis: int, span: slice, reach: int
) -> Float[Tensor, "cell padded"]:
    """Differentiates the cells of `span`, given with `reach` more cells at either end.

    Each row differentiates the polynomial through 2 reach + 1 points, which are one-sided at a
    face that is not periodic; a span at such a face must be longer than `reach`.
    """
    coordinates = np.asarray(grid.coordinates[axis])
    size, cells = len(coordinates), np.arange(span.start, span.stop)
    width, first = 2 * reach + 1, cells - reach
    if not grid.periodic[axis]:
        width = min(width, size)
        first = first.clip(0, size - width)
    stencils = first[:, None] + np.arange(width)
    period = np.ptp(coordinates) + grid.cell_sizes(axis)[[0, -1]].mean()
    places = coordinates[stencils % size] + period * (stencils // size)
    unit = grid.spacing[axis]
    offsets = (places - coordinates[cells, None]) / unit
    powers = offsets[:, None, :] ** np.arange(width)[:, None]
    matrix = np.zeros((len(cells), len(cells) + 2 * reach))
    weights = np.linalg.inv(powers)[:, :, 1] / unit
    np.put_along_axis(matrix, stencils - span.start + reach, weights, axis=1)
    return torch.from_numpy(matrix).float()


def cell_volumes(grid: Grid, region: Region) -> Float[Tensor, "x y z"]:
    """As multiples of the mean cell's volume."""
    x, y, z = (
        torch.from_numpy(grid.cell_sizes(axis)[span] / grid.spacing[axis]).float()
        for axis, span in enumerate(region)
    )
    return x[:, None, None] * y[:, None] * z


def gradient_samples(
    frames: Frames, channels: slice, solids: Frames | None, block_cells: int = BLOCK_CELLS
) -> Iterator[Samples]:
    """Fourth-order differences; with solids second-order, which reaches closer to the walls."""
    grid, reach, row = frames.grid, 2 if solids is None else 1, np.zeros(1, int)
    core = slice(reach, -reach)
    for region in blocks(grid.shape, block_cells):
        padded = Patches.covering(region).grown(reach)
        matrices = [difference_matrix(grid, axis, span, reach) for axis, span in enumerate(region)]
        vector = frames.cut(row, padded)[0, channels].cpu()
        volume = cell_volumes(grid, region).flatten()
        # A large mean would cost the differences their digits.
        level = vector.mean((1, 2, 3), keepdim=True)
        gradient = _along_each_axis((vector - level).float(), matrices, reach)
        vector = vector[:, core, core, core].flatten(1)
        if solids is None:
            yield Samples(vector, volume, gradient, volume)
            continue
        solid = (solids.cut(row, padded)[0, :1].cpu() >= 0.5).float()
        touched = _along_each_axis(solid, [matrix.abs() for matrix in matrices], reach)
        fluid = solid[0, core, core, core].flatten() == 0
        clear = fluid & (touched.sum((0, 1)) == 0)
        # Indexed by a mask, these would come out with the components interleaved, and slowly.
        fluid, clear = fluid.nonzero()[:, 0], clear.nonzero()[:, 0]
        gradient = gradient.flatten(0, 1).index_select(1, clear).unflatten(0, (3, 3))
        yield Samples(vector.index_select(1, fluid), volume[fluid], gradient, volume[clear])


def _along_each_axis(
    values: Float[Tensor, "component x y z"], matrices: list[Tensor], reach: int
) -> Float[Tensor, "component direction cell"]:
    (x, y, z), core = matrices, slice(reach, -reach)
    along_x = x @ values[:, :, core, core].flatten(2)
    along_y = y @ values[:, core, :, core]
    along_z = values[:, core, core, :] @ z.T
    return torch.stack([along.flatten(1) for along in (along_x, along_y, along_z)], 1)
