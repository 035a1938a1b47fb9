"""Numbered fields on one grid, which patches are cut from."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from scalesplit.grid.grid import Grid
from scalesplit.grid.patches import Patches
from scalesplit.grid.regions import Region, extent, whole
from scalesplit.grid.resampling import interpolation_matrices, multiply_axes

Rows = Int[np.ndarray, " patch"]
# An axis along which nothing varies may have length one.
Batch = Float[Tensor, "patch _channel _x _y _z"]
Values = Float[Tensor, "_channel _x _y _z"]


def upload(values: np.ndarray, device: torch.device) -> Tensor:
    """Copy a small array without waiting for the device's queue."""
    return torch.from_numpy(values).to(device, non_blocking=True)


def is_traced() -> bool:
    """Whether tensors are stand-ins, of `torch.func` or an export, whose values cannot be read."""
    return torch._C._are_functorch_transforms_active() or torch.compiler.is_exporting()


class Frames(ABC):
    def __init__(
        self, grid: Grid, count: int, channels: int, dtype: torch.dtype = torch.float32
    ) -> None:
        self.grid, self.count, self.channels, self.dtype = grid, count, channels, dtype

    @abstractmethod
    def read(self, row: int, region: Region) -> Values: ...

    def write(self, row: int, region: Region, values: Values) -> None:
        raise NotImplementedError(f"{type(self).__name__} cannot be written.")

    def add(self, shift: Values, regions: Sequence[Region]) -> None:
        """Shift row 0 by a number for each channel."""
        for region in regions:
            self.write(0, region, self.read(0, region).to(shift.device) + shift)

    def cut(self, rows: Rows, patches: Patches) -> Batch:
        """One patch from each row, wrapped round periodic axes and held constant past others."""
        result = torch.empty(len(patches), self.channels, *patches.shape, dtype=self.dtype)
        for row, corner, patch in zip(
            rows.tolist(), patches.corners.tolist(), result.numpy(), strict=True
        ):
            runs = list(map(_runs, corner, patches.shape, self.grid.shape, self.grid.periodic))
            for (x, to_x), (y, to_y), (z, to_z) in itertools.product(*runs):
                patch[:, to_x, to_y, to_z] = self.read(row, (x, y, z)).numpy(force=True)
            for axis, spans in enumerate(runs):
                first, last = spans[0][1].start, spans[-1][1].stop
                along = patch.swapaxes(0, axis + 1)
                along[:first], along[last:] = along[first], along[last - 1]
        return result


def _runs(start: int, length: int, size: int, periodic: bool) -> list[tuple[slice, slice]]:
    """The contiguous stretches of the grid in a span, each with its place in the span."""
    copies = range(start // size * size, start + length, size) if periodic else [0]
    bounds = [(copy, max(start, copy), min(start + length, copy + size)) for copy in copies]
    return [
        (slice(low - copy, high - copy), slice(low - start, high - start))
        for copy, low, high in bounds
    ]


class HeldFrames(Frames):
    """In one tensor, on any device. Gradients flow through it."""

    def __init__(self, values: Float[Tensor, "row channel x y z"], grid: Grid) -> None:
        super().__init__(grid, values.shape[0], values.shape[1], values.dtype)
        self.values = values

    def read(self, row: int, region: Region) -> Values:
        return self.values[row, :, *region]

    def write(self, row: int, region: Region, values: Values) -> None:
        self.values[row, :, *region] = values

    def add(self, shift: Values, regions: Sequence[Region]) -> None:
        self.values += shift.to(self.values.device)

    def cut(self, rows: Rows, patches: Patches) -> Batch:
        values = self.values
        if values.is_cpu and not (values.requires_grad or is_traced()):
            return super().cut(rows, patches)
        # One gather for the whole batch: a GPU is slow at many small copies.
        indices = upload(np.hstack([rows[:, None], *patches.cells(self.grid)]), values.device)
        row, x, y, z = indices.split([1, *patches.shape], dim=1)
        cells = x[:, :, None, None], y[:, None, :, None], z[:, None, None, :]
        return values[row[:, :, None, None], :, *cells].movedim(-1, 1)


class UniformFrames(Frames):
    """Numbers that are the same in every cell, such as a case's parameters."""

    def __init__(self, values: Float[Tensor, "row channel"], grid: Grid) -> None:
        super().__init__(grid, values.shape[0], values.shape[1], values.dtype)
        self.values = values[..., None, None, None]

    def read(self, row: int, region: Region) -> Values:
        return self.values[row].expand(-1, *extent(region))

    def cut(self, rows: Rows, patches: Patches) -> Batch:
        return self.values[upload(rows, self.values.device)]


class ChosenFrames(Frames):
    """Rows of other frames, in any order and any number of times."""

    def __init__(self, source: Frames, rows: Int[np.ndarray, " row"]) -> None:
        super().__init__(source.grid, len(rows), source.channels, source.dtype)
        self.source, self.rows = source, rows

    def read(self, row: int, region: Region) -> Values:
        return self.source.read(int(self.rows[row]), region)

    def cut(self, rows: Rows, patches: Patches) -> Batch:
        return self.source.cut(self.rows[rows], patches)


class ComputedFrames(Frames):
    """Each row is computed whole whenever it is read."""

    def __init__(
        self, compute: Callable[[int], Values], grid: Grid, count: int, channels: int
    ) -> None:
        super().__init__(grid, count, channels)
        self.compute = compute

    def read(self, row: int, region: Region) -> Values:
        return self.compute(row)[:, *region]


class Interpolated(Frames):
    """Coarse frames seen on the fine grid. Only the patches asked for are ever computed."""

    def __init__(self, coarse: Frames, grid: Grid, device: torch.device) -> None:
        super().__init__(grid, coarse.count, coarse.channels, coarse.dtype)
        self.coarse, self.device = coarse, device
        self.matrices = [
            upload(matrix, device) for matrix in interpolation_matrices(grid, coarse.grid.shape)
        ]

    def read(self, row: int, region: Region) -> Values:
        return self.cut(np.array([row]), Patches.covering(region))[0]

    def cut(self, rows: Rows, patches: Patches) -> Batch:
        everywhere = whole(self.coarse.grid.shape)
        fields = {row: self.coarse.read(row, everywhere) for row in set(rows.tolist())}
        # In prediction all patches share one field, which then need not be copied for each.
        order = list(fields) if len(fields) == 1 else rows.tolist()
        coarse = torch.stack([fields[row] for row in order]).to(self.device, non_blocking=True)
        cells = upload(np.hstack(patches.cells(self.grid)), self.device).split(patches.shape, 1)
        matrices = [
            matrix[index].to(coarse.dtype)
            for matrix, index in zip(self.matrices, cells, strict=True)
        ]
        return multiply_axes(coarse.expand(len(rows), -1, -1, -1, -1), matrices)
