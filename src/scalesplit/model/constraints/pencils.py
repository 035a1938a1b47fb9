"""Working along one axis of a field of any size, a bundle of whole lines at a time."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from scalesplit.grid.grid import Grid
from scalesplit.grid.regions import Region, blocks, extent
from scalesplit.model.executor import Executor
from scalesplit.model.frames import Frames, Values, is_traced, upload


class Pencils:
    """Passes over the frames of one step. They tally what they add to each channel."""

    def __init__(self, executor: Executor, grid: Grid, channels: int) -> None:
        self.executor, self.grid = executor, grid
        self.regions = executor.regions(grid, channels)
        self._squares: list[Tensor] = []

    def along(self, axis: int, grid: Grid, compute: Callable[[Region], Values]) -> Frames:
        """A frame on `grid`, computed in boxes that span the axis."""
        regions = self.bundles(axis, grid)
        return self.executor.collect(lambda _, region: compute(region), grid, 1, regions)

    def bundles(self, axis: int, grid: Grid) -> list[Region]:
        x, y, z = (1 if other == axis else size for other, size in enumerate(grid.shape))
        lines = math.prod(extent(self.regions[0])) // grid.shape[axis]
        parts = blocks((x, y, z), x * y * z if len(self.regions) == 1 else lines)
        return [spanning(part, axis, grid) for part in parts]

    def read(self, frames: Frames, region: Region, axis: int | None = None) -> Values:
        """With an `axis`, all of these frames' points along it."""
        box = region if axis is None else spanning(region, axis, frames.grid)
        return frames.read(0, box).to(self.executor.device)

    def constant(self, values: np.ndarray, like: Tensor) -> Tensor:
        return upload(np.ascontiguousarray(values, f"f{like.dtype.itemsize}"), like.device)

    def replaced(self, values: Values, first: int, new: Values, shift: Values) -> Values:
        """With `new`, which differs by `shift`, in the channels from `first` on."""
        last = first + len(new)
        squares = torch.linalg.vector_norm(shift.detach().flatten(1), dim=1).square()
        self._squares.append(torch.nn.functional.pad(squares, (first, len(values) - last)))
        if len(new) == len(values):
            return new
        if values.requires_grad or is_traced():
            return torch.cat([values[:first], new, values[last:]])
        values[first:last] = new
        return values

    def added(self) -> Tensor:
        """The root mean square of all shifts since the last call, for each channel."""
        total, self._squares = torch.stack(self._squares).sum(0), []
        return (total / math.prod(self.grid.shape)).sqrt()


def spanning(region: Region, axis: int, grid: Grid) -> Region:
    x, y, z = (slice(0, grid.shape[a]) if a == axis else region[a] for a in range(3))
    return x, y, z


def multiply(matrices: Tensor, values: Values, axis: int) -> Values:
    """Apply each channel's own matrix along an axis."""
    channels, x, y, z = values.shape
    if axis == 0:
        return (matrices @ values.reshape(channels, x, y * z)).reshape(channels, -1, y, z)
    if axis == 1:
        return torch.stack([matrix @ own for matrix, own in zip(matrices, values, strict=True)])
    return (values.reshape(channels, x * y, z) @ matrices.mT).reshape(channels, x, y, -1)
