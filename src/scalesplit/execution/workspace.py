"""Deciding where fields are kept, so that a job of any size stays within its memory."""

import math
import tempfile
import weakref
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

import h5py
import torch

from scalesplit.execution import ranks
from scalesplit.execution.frames import Frames, HeldFrames, ScratchFrames, upload
from scalesplit.grid.grid import Grid, Shape
from scalesplit.grid.regions import Region, blocks
from scalesplit.grid.resampling import coarsen_grid, multiply_axes, restriction_matrices
from scalesplit.memory import GIB, MIB, Budget
from scalesplit.progress import track

# Sums over a field go in blocks of this many cells whatever the budget, so that they round alike.
SUM_BLOCK = 2**19
# A network's working set: on a CPU, more than this only falls out of the cache.
WORKING_BYTES = {"cpu": 256 * MIB, "cuda": 4 * GIB}
# Left free beside held frames, for that working set, blocks in flight and the compiler.
RESERVE = {"cpu": 896 * MIB, "cuda": 8 * GIB}


class Workspace:
    """Keeps frames on the device if they fit, else in memory, else in a file under `folder`."""

    def __init__(
        self,
        budget: Budget,
        device: torch.device,
        folder: Path | None = None,
        reserve: int = 0,
    ) -> None:
        self.budget, self.device, self.folder, self.reserve = budget, device, folder, reserve

    @property
    def room(self) -> int:
        """The bytes that networks may still take."""
        return self._device_room() if self.device.type == "cuda" else self.budget.spare

    def allocate(self, grid: Grid, count: int, channels: int) -> Frames:
        if (held := self._try_holding(grid, count, channels)) is not None:
            return held
        # A nameless file vanishes with the process, however that ends.
        handle = tempfile.TemporaryFile(dir=self.folder)  # noqa: SIM115
        # Without room for a chunk in the cache, HDF5 reads and writes a box line by line.
        file = h5py.File(handle, "w", rdcc_nbytes=4 * MIB)
        frames = ScratchFrames(file, grid, count, channels)
        closing = ExitStack()
        closing.callback(handle.close)
        closing.callback(file.close)
        weakref.finalize(frames, closing.close)
        return frames

    def hold(self, frames: Frames) -> Frames:
        """A copy that is quicker to cut from if there is room, else the frames themselves."""
        if isinstance(frames, HeldFrames):
            return frames
        held = self._try_holding(frames.grid, frames.count, frames.channels)
        if held is None:
            return frames
        for row in _rows(frames, "Reading"):
            for region in blocks(frames.grid.shape, 8 * SUM_BLOCK):
                held.write(row, region, frames.read(row, region))
        return held

    def coarsen(self, frames: Frames, shape: Shape) -> Frames:
        """Apply the restriction D to every row, block by block and in float64."""
        matrices = [
            upload(matrix, self.device) for matrix in restriction_matrices(frames.grid, shape)
        ]
        coarse = self.allocate(coarsen_grid(frames.grid, shape), frames.count, frames.channels)
        cells = SUM_BLOCK if self.device.type == "cpu" else 32 * SUM_BLOCK
        for row in _rows(frames, "Coarsening"):
            total = torch.zeros(frames.channels, *shape, dtype=torch.float64, device=self.device)
            for region in blocks(frames.grid.shape, cells):
                parts = [matrix[:, span] for matrix, span in zip(matrices, region, strict=True)]
                total += multiply_axes(frames.read(row, region).to(self.device).double(), parts)
            coarse.write(row, (slice(None),) * 3, total.float())
        return coarse

    def regions(self, grid: Grid, channels: int) -> list[Region]:
        """Boxes small enough to predict, score and write one at a time."""
        # About eight float32 copies of a box are alive at once.
        bytes_per_cell = 32 * channels
        if self.device.type == "cuda":
            return blocks(grid.shape, RESERVE["cuda"] // 2 // bytes_per_cell)
        return blocks(grid.shape, self._affordable(128**3, 2 * bytes_per_cell))

    def tile_cells(self, bytes_per_cell: int) -> int:
        """How many cells a network may take in one call."""
        cells = WORKING_BYTES[self.device.type] // bytes_per_cell
        return self._affordable(cells, bytes_per_cell) if self.device.type == "cpu" else cells

    def _affordable(self, cells: int, bytes_per_cell: int) -> int:
        # Ranks must cut a field alike, whatever memory each has left.
        return int(ranks.least(min(cells, self.budget.block_cells(bytes_per_cell))))

    def _try_holding(self, grid: Grid, count: int, channels: int) -> HeldFrames | None:
        size = 4 * count * channels * math.prod(grid.shape)
        if self.device.type == "cuda" and size <= self._device_room():
            device = self.device
        elif size <= max(self.budget.spare - self.reserve - RESERVE["cpu"], 16 * MIB):
            device = torch.device("cpu")
        else:
            return None
        # Zeros touch the pages, so the next look at the budget counts them.
        return HeldFrames(torch.zeros(count, channels, *grid.shape, device=device), grid)

    def _device_room(self) -> int:
        total = torch.cuda.get_device_properties(self.device).total_memory
        taken = torch.cuda.memory_allocated(self.device)
        # Half the card at most: others may be using it.
        return total // 2 - taken - self.reserve - min(RESERVE["cuda"], total // 4)


def _rows(frames: Frames, description: str) -> Iterable[int]:
    rows = range(frames.count)
    return track(rows, description, frames.count) if frames.count > 1 else rows
