"""Holding the values at walls, by the least change along each line of points that meets them."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float
from torch import Tensor

from scalesplit.data.constraints.kinds import Wall
from scalesplit.errors import ScaleSplitError
from scalesplit.grid.grid import Grid
from scalesplit.grid.nodes import wall_weights
from scalesplit.grid.regions import Region
from scalesplit.model.constraints.pencils import Pencils, multiply
from scalesplit.model.frames import Frames, Values


def weights_of(wall: Wall, grid: Grid) -> Float[np.ndarray, " point"]:
    if (weights := wall_weights(grid, wall.axis, wall.end, wall.reach)) is None:
        raise ScaleSplitError(f"This grid has too few points to hold {wall.description}.")
    return weights


def keeping_walls(walls: Sequence[Wall], grid: Grid, axis: int) -> Float[np.ndarray, "point point"]:
    """Takes from a change along this axis the part that would move these walls' values."""
    rows = np.reshape(
        [weights_of(w, grid) for w in walls if w.axis == axis], (-1, grid.shape[axis])
    )
    return np.eye(grid.shape[axis]) - np.linalg.pinv(rows, 1e-9) @ rows


def hold_walls(
    frames: Frames, state: Frames, walls: Sequence[Wall], channels: Sequence[str], pencils: Pencils
) -> Frames:
    for axis in sorted({wall.axis for wall in walls}):
        own = [wall for wall in walls if wall.axis == axis]
        frames = _hold_axis(frames, state, own, channels, pencils)
    return frames


def _hold_axis(
    frames: Frames, state: Frames, walls: Sequence[Wall], channels: Sequence[str], pencils: Pencils
) -> Frames:
    grid, axis = frames.grid, walls[0].axis
    weights = np.zeros((len(channels), 2, grid.shape[axis]))
    given, steady = np.zeros((2, len(channels), 2))
    for wall in walls:
        place = channels.index(wall.channel), wall.end
        weights[place] = weights_of(wall, grid)
        given[place], steady[place] = wall.value or 0, wall.value is None
    shape = [len(channels), *(2 if other == axis else 1 for other in range(3))]
    inverse = np.linalg.pinv(weights)

    def compute(region: Region) -> Values:
        values = pencils.read(frames, region)

        def constant(array: np.ndarray) -> Tensor:
            return pencils.constant(array, values)

        wanted = constant(given.reshape(shape))
        if steady.any():
            kept = constant(weights * steady[..., None])
            wanted = wanted + multiply(kept, pencils.read(state, region), axis)
        error = wanted - multiply(constant(weights), values, axis)
        shift = multiply(constant(inverse), error, axis)
        return pencils.replaced(values, 0, values + shift, shift)

    return pencils.along(axis, grid, compute)
