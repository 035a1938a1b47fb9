"""Numbered fields on one grid that patches are cut from, wherever they are kept."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable

import h5py
import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from scalesplit.grid.grid import Grid
from scalesplit.grid.patches import Patches
from scalesplit.grid.regions import Region, whole
from scalesplit.grid.resampling import interpolation_matrices, multiply_axes

Rows = Int[np.ndarray, " patch"]
Batch = Float[Tensor, "patch channel x y z"]
Values = Float[Tensor, "channel x y z"]


def upload(values: np.ndarray, device: torch.device) -> Tensor:
    """Copy a small array without waiting for the device's queue."""
    return torch.from_numpy(values).to(device, non_blocking=True)


class Frames(ABC):
    def __init__(self, grid: Grid, count: int, channels: int) -> None:
        self.grid, self.count, self.channels = grid, count, channels

    @abstractmethod
    def read(self, row: int, region: Region) -> Values: ...

    def write(self, row: int, region: Region, values: Values) -> None:
        raise NotImplementedError(f"{type(self).__name__} cannot be written.")

    def cut(self, rows: Rows, patches: Patches) -> Batch:
        """One patch from each row, wrapped round periodic axes and held constant past others."""
        result = np.empty((len(patches), self.channels, *patches.shape), np.float32)
        for row, corner, patch in zip(rows.tolist(), patches.corners.tolist(), result, strict=True):
            runs = list(map(_runs, corner, patches.shape, self.grid.shape, self.grid.periodic))
            for (x, to_x), (y, to_y), (z, to_z) in itertools.product(*runs):
                patch[:, to_x, to_y, to_z] = self.read(row, (x, y, z)).numpy()
            for axis, spans in enumerate(runs):
                first, last = spans[0][1].start, spans[-1][1].stop
                along = patch.swapaxes(0, axis + 1)
                along[:first], along[last:] = along[first], along[last - 1]
        return torch.from_numpy(result)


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
        super().__init__(grid, *values.shape[:2])
        self.values = values

    def read(self, row: int, region: Region) -> Values:
        return self.values[row, :, *region]

    def write(self, row: int, region: Region, values: Values) -> None:
        self.values[row, :, *region] = values

    def cut(self, rows: Rows, patches: Patches) -> Batch:
        if self.values.is_cpu and not (self.values.requires_grad or torch.compiler.is_exporting()):
            return super().cut(rows, patches)
        # One gather for the whole batch: a GPU is slow at many small copies.
        indices = upload(np.hstack([rows[:, None], *patches.cells(self.grid)]), self.values.device)
        row, x, y, z = indices.split([1, *patches.shape], dim=1)
        cells = x[:, :, None, None], y[:, None, :, None], z[:, None, None, :]
        return self.values[row[:, :, None, None], :, *cells].movedim(-1, 1)


class StoredFrames(Frames):
    """In the user's files, read on demand."""

    def __init__(
        self, load: Callable[[int, Region], np.ndarray], grid: Grid, count: int, channels: int
    ) -> None:
        super().__init__(grid, count, channels)
        self.load = load

    def read(self, row: int, region: Region) -> Values:
        return torch.from_numpy(np.require(self.load(row, region), np.float32, ["C", "W"]))


class ComputedFrames(Frames):
    """Each row is computed whole whenever it is read."""

    def __init__(
        self, compute: Callable[[int], Values], grid: Grid, count: int, channels: int
    ) -> None:
        super().__init__(grid, count, channels)
        self.compute = compute

    def read(self, row: int, region: Region) -> Values:
        return self.compute(row)[:, *region]


class ScratchFrames(Frames):
    """In a temporary file, for what does not fit the memory."""

    def __init__(self, file: h5py.File, grid: Grid, count: int, channels: int) -> None:
        super().__init__(grid, count, channels)
        chunk = (1, channels, *(min(size, 32) for size in grid.shape))
        self.values = file.create_dataset(
            "values", (count, channels, *grid.shape), "f4", chunks=chunk
        )

    def read(self, row: int, region: Region) -> Values:
        return torch.from_numpy(self.values[row, :, *region])

    def write(self, row: int, region: Region, values: Values) -> None:
        self.values[row, :, *region] = values.numpy(force=True)


class Interpolated(Frames):
    """Coarse frames seen on the fine grid. Only the patches asked for are ever computed."""

    def __init__(self, coarse: Frames, grid: Grid, device: torch.device) -> None:
        super().__init__(grid, coarse.count, coarse.channels)
        self.coarse, self.device = coarse, device
        self.matrices = [
            upload(matrix.astype(np.float32), device)
            for matrix in interpolation_matrices(grid, coarse.grid.shape)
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
        matrices = [matrix[index] for matrix, index in zip(self.matrices, cells, strict=True)]
        return multiply_axes(coarse.expand(len(rows), -1, -1, -1, -1), matrices)
