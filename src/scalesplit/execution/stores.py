"""Frames that live in files: the user's own, or temporary ones."""

from collections.abc import Callable, Sequence

import h5py
import numpy as np
import torch

from scalesplit.data.dataset import Dataset
from scalesplit.grid.grid import Grid
from scalesplit.grid.regions import Region
from scalesplit.model.frames import Frames, Values

# A (trajectory, frame) pair for each row.
Places = Sequence[Sequence[int]]


def numpy_dtype(dtype: torch.dtype) -> np.dtype:
    return np.dtype(f"f{dtype.itemsize}")


class StoredFrames(Frames):
    """Read on demand."""

    def __init__(
        self,
        load: Callable[[int, Region], np.ndarray],
        grid: Grid,
        count: int,
        channels: int,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        super().__init__(grid, count, channels, dtype)
        self.load = load
        # A copy in memory, which serves reads until a workspace takes it over.
        self.ahead: Frames | None = None

    def read(self, row: int, region: Region) -> Values:
        if self.ahead is not None:
            return self.ahead.read(row, region)
        values = np.require(self.load(row, region), numpy_dtype(self.dtype), ["C", "W"])
        return torch.from_numpy(values)


class ScratchFrames(Frames):
    """In a temporary file, for what does not fit the memory."""

    def __init__(
        self, file: h5py.File, grid: Grid, count: int, channels: int, dtype: torch.dtype
    ) -> None:
        super().__init__(grid, count, channels, dtype)
        chunk = (1, channels, *(min(size, 32) for size in grid.shape))
        self.values = file.create_dataset(
            "values", (count, channels, *grid.shape), numpy_dtype(dtype), chunks=chunk
        )

    def read(self, row: int, region: Region) -> Values:
        return torch.from_numpy(self.values[row, :, *region])

    def write(self, row: int, region: Region, values: Values) -> None:
        self.values[row, :, *region] = values.numpy(force=True)


def stored_frames(data: Dataset, places: Places, dtype: torch.dtype | None = None) -> Frames:
    """The places must share one grid. `dtype` is the data's own by default."""
    return StoredFrames(
        lambda row, region: data.read(places[row][1], region, places[row][0]),
        data.grid_of(places[0][0]),
        len(places),
        len(data.channels),
        dtype or getattr(torch, data.dtype.name),
    )


def stored_forcing(data: Dataset, places: Places, dtype: torch.dtype) -> Frames:
    return StoredFrames(
        lambda row, region: data.read_forcing(places[row][1], region, places[row][0]),
        data.grid_of(places[0][0]),
        len(places),
        len(data.forcing_channels),
        dtype,
    )


def stored_static(data: Dataset, trajectories: Sequence[int]) -> Frames | None:
    if not data.static_channels:
        return None
    return StoredFrames(
        lambda row, region: data.read_static(region, trajectories[row]),
        data.grid_of(trajectories[0]),
        len(trajectories),
        len(data.static_channels),
    )
