"""Deciding where fields are kept, so that a job of any size stays within its memory."""

import math
import tempfile
import weakref
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path

import h5py
import torch
from torch import Tensor

from scalesplit.execution import ranks
from scalesplit.execution.stores import ScratchFrames, StoredFrames
from scalesplit.grid.grid import Grid
from scalesplit.grid.regions import Region, blocks
from scalesplit.memory import GIB, MIB, Budget, keep_freed_memory
from scalesplit.model.executor import SUM_BLOCK, Executor
from scalesplit.model.frames import Frames, HeldFrames, UniformFrames, Values
from scalesplit.progress import track

# Left free beside held frames, for that working set, blocks in flight and the compiler.
RESERVE = {"cpu": 896 * MIB, "cuda": 8 * GIB}


class Workspace(Executor):
    """Keeps frames on the device if they fit, else in memory, else in a file under `folder`."""

    def __init__(
        self,
        budget: Budget,
        device: torch.device,
        folder: Path | None = None,
        reserve: int = 0,
    ) -> None:
        super().__init__(device)
        self.budget, self.folder, self.reserve = budget, folder, reserve
        ranks.require_own_card(device)
        keep_freed_memory()

    @property
    def share(self) -> slice:
        return ranks.share()

    def add_up(self, tensor: Tensor) -> None:
        ranks.add_up(tensor)

    @property
    def room(self) -> int:
        """The bytes that networks may still take."""
        return self._device_room() if self.device.type == "cuda" else self.budget.spare

    def allocate(
        self, grid: Grid, count: int, channels: int, dtype: torch.dtype = torch.float32
    ) -> Frames:
        if (held := self._try_holding(grid, count, channels, dtype)) is not None:
            return held
        # A nameless file vanishes with the process, however that ends.
        handle = tempfile.TemporaryFile(dir=self.folder)  # noqa: SIM115
        # Without room for a chunk in the cache, HDF5 reads and writes a box line by line.
        file = h5py.File(handle, "w", rdcc_nbytes=4 * MIB)
        frames = ScratchFrames(file, grid, count, channels, dtype)
        closing = ExitStack()
        closing.callback(handle.close)
        closing.callback(file.close)
        weakref.finalize(frames, closing.close)
        return frames

    def hold(self, frames: Frames) -> Frames:
        """A copy that is quicker to cut from if there is room, else the frames themselves."""
        if isinstance(frames, HeldFrames | UniformFrames):
            return frames
        if isinstance(frames, StoredFrames) and frames.ahead is not None:
            ahead, frames.ahead = frames.ahead, None
            return ahead
        held = self._try_holding(frames.grid, frames.count, frames.channels, frames.dtype)
        if held is None:
            return frames
        for row in _rows(frames.count, "Reading"):
            for region in blocks(frames.grid.shape, 8 * SUM_BLOCK):
                held.write(row, region, frames.read(row, region))
        return held

    def read_ahead(self, frames: Frames) -> None:
        """Read now what `hold` will. Unlike held frames, these free the copy once it is taken."""
        if isinstance(frames, StoredFrames) and (held := self.hold(frames)) is not frames:
            frames.ahead = held

    def collect(
        self,
        compute: Callable[[int, Region], Values],
        grid: Grid,
        count: int,
        regions: list[Region],
    ) -> Frames:
        if count == len(regions) == 1:
            return super().collect(compute, grid, count, regions)
        frames = None
        for row in _rows(count, "Preparing"):
            for region in regions:
                values = compute(row, region)
                frames = frames or self.allocate(grid, count, len(values), values.dtype)
                frames.write(row, region, values)
        assert frames is not None
        return frames

    def regions(self, grid: Grid, channels: int) -> list[Region]:
        # About eight float32 copies of a box are alive at once.
        bytes_per_cell = 32 * channels
        if self.device.type == "cuda":
            return blocks(grid.shape, RESERVE["cuda"] // 2 // bytes_per_cell)
        return blocks(grid.shape, self._affordable(128**3, 2 * bytes_per_cell))

    def tile_cells(self, bytes_per_cell: int) -> int:
        cells = super().tile_cells(bytes_per_cell)
        return self._affordable(cells, bytes_per_cell) if self.device.type == "cpu" else cells

    def _affordable(self, cells: int, bytes_per_cell: int) -> int:
        # Ranks must cut a field alike, whatever memory each has left.
        return int(ranks.least(min(cells, self.budget.block_cells(bytes_per_cell))))

    def _try_holding(
        self, grid: Grid, count: int, channels: int, dtype: torch.dtype
    ) -> HeldFrames | None:
        size = dtype.itemsize * count * channels * math.prod(grid.shape)
        if self.device.type == "cuda" and size <= self._device_room():
            device = self.device
        elif size <= max(self.budget.spare - self.reserve - RESERVE["cpu"], 16 * MIB):
            device = torch.device("cpu")
        else:
            return None
        # Zeros touch the pages, so the next look at the budget counts them.
        return HeldFrames(
            torch.zeros(count, channels, *grid.shape, device=device, dtype=dtype), grid
        )

    def _device_room(self) -> int:
        total = torch.cuda.get_device_properties(self.device).total_memory
        taken = torch.cuda.memory_allocated(self.device)
        # Half the card at most: others may be using it.
        return total // 2 - taken - self.reserve - min(RESERVE["cuda"], total // 4)


def _rows(count: int, description: str) -> Iterable[int]:
    return track(range(count), description, count) if count > 1 else range(count)
