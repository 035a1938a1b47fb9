"""From cells to modes and back, for a field of any size."""

from collections.abc import Callable

import torch
from torch import Tensor

from scalesplit.grid.regions import Region
from scalesplit.grid.resampling import multiply_axes
from scalesplit.model.closure.bands import Bands, basis
from scalesplit.model.constraints.pencils import Pencils, multiply
from scalesplit.model.executor import Executor
from scalesplit.model.frames import Frames, Values, upload

Read = Callable[[Region], Values]


class Transforms:
    """Of fields with up to `channels` channels."""

    def __init__(self, bands: Bands, executor: Executor, channels: int) -> None:
        self.bands, self.grid = bands, bands.grid
        self.pencils = Pencils(executor, self.grid, channels)
        self.regions = self.pencils.regions
        self.bases = [
            upload(matrix, executor.device)
            for matrix in map(basis, self.grid.shape, self.grid.periodic)
        ]

    def lowest_modes(self, read: Read, corner: Region) -> Values:
        """Far cheaper than all of them."""
        parts = (multiply_axes(read(box), self._parts(corner, box)) for box in self.regions)
        return sum(parts, next(parts))

    def from_lowest_modes(self, modes: Values, corner: Region, region: Region) -> Values:
        return multiply_axes(modes, [matrix.T for matrix in self._parts(corner, region)])

    def to_modes(self, read: Read) -> Frames:
        x, y, z = self.bases
        stage = self._along(2, lambda region: _times(z, read(region), 2))
        stage = self._along(1, lambda region: _times(y, self.pencils.read(stage, region), 1))
        return self._along(0, lambda region: _times(x, self.pencils.read(stage, region), 0))

    def to_cells(self, read: Read, finish: Callable[[Values, Region], Values]) -> Frames:
        x, y, z = (matrix.T for matrix in self.bases)
        stage = self._along(0, lambda region: _times(x, read(region), 0))
        stage = self._along(1, lambda region: _times(y, self.pencils.read(stage, region), 1))
        return self._along(
            2, lambda region: finish(_times(z, self.pencils.read(stage, region), 2), region)
        )

    def summed(self, modes: Frames, measure: Callable[[Tensor], Tensor]) -> Tensor:
        """Over each band; `measure` is given some modes of every channel at a time."""
        sums = [
            band_sums(
                measure(self.pencils.read(modes, box).flatten(1)),
                self.bands.of(box),
                self.bands.count,
            )
            for box in self.regions
        ]
        return torch.stack(sums).sum(0)

    def _along(self, axis: int, compute: Read) -> Frames:
        return self.pencils.along(axis, self.grid, compute)

    def _parts(self, corner: Region, region: Region) -> list[Tensor]:
        spans = zip(self.bases, corner, region, strict=True)
        return [matrix[modes, cells] for matrix, modes, cells in spans]


def _times(matrix: Tensor, values: Values, axis: int) -> Values:
    return matrix @ values if axis == 1 else multiply(matrix, values, axis)


def band_sums(values: Tensor, bands: Tensor, count: int) -> Tensor:
    """Over the last axis, whose entries lie in `bands`."""
    return values.new_zeros(*values.shape[:-1], count).index_add(
        -1, bands.to(values.device), values
    )
