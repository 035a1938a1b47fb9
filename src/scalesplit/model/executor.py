"""Where a step keeps its fields, and how it cuts its work into pieces."""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from scalesplit.grid.grid import Grid, Shape
from scalesplit.grid.regions import Region, whole
from scalesplit.grid.resampling import coarsen_grid, restrict
from scalesplit.memory import GIB, MIB
from scalesplit.model.frames import (
    ChosenFrames,
    Frames,
    HeldFrames,
    UniformFrames,
    Values,
    upload,
)
from scalesplit.model.noise import NoiseFrames

# Sums over a field go in blocks of this many cells whatever the budget, so that they round alike.
SUM_BLOCK = 2**19
# A network's working set: on a CPU, more than this only falls out of the cache.
WORKING_BYTES = {"cpu": 256 * MIB, "cuda": 4 * GIB}


class Executor:
    """This one keeps whole tensors in one process, so gradients and `torch.func` pass through."""

    def __init__(self, device: torch.device) -> None:
        self.device = device

    def regions(self, grid: Grid, channels: int) -> list[Region]:
        """Boxes small enough to predict, score and write one at a time."""
        return [whole(grid.shape)]

    def tile_cells(self, bytes_per_cell: int) -> int:
        """How many cells a network may take in one call."""
        return WORKING_BYTES[self.device.type] // bytes_per_cell

    @property
    def share(self) -> slice:
        """This process's part of a list of tiles."""
        return slice(0, None, 1)

    def add_up(self, tensor: Tensor) -> None:
        """Replace the tensor by its sum over the processes."""

    def collect(
        self,
        compute: Callable[[int, Region], Values],
        grid: Grid,
        count: int,
        regions: list[Region],
    ) -> Frames:
        """Frames of `count` rows, each computed a region at a time."""
        rows = [compute(row, whole(grid.shape)) for row in range(count)]
        return HeldFrames(rows[0][None] if count == 1 else torch.stack(rows), grid)

    def coarsen(self, frames: Frames, shape: Shape) -> Frames:
        """Apply the restriction D to every row."""
        grid = coarsen_grid(frames.grid, shape)
        if isinstance(frames, UniformFrames):
            return frames
        if isinstance(frames, NoiseFrames):
            # The Child alone draws; the Parent always gives its best estimate.
            return UniformFrames(torch.zeros(frames.count, frames.channels), grid)
        cells = SUM_BLOCK if self.device.type == "cpu" else 32 * SUM_BLOCK

        def coarse(row: int, _: Region) -> Values:
            # Measured from a sample, a large mean costs no digits, and a constant stays exact.
            sample = frames.read(row, whole((1, 1, 1))).to(self.device).detach()
            return sample + restrict(
                lambda region: (frames.read(row, region).to(self.device) - sample).float(),
                frames.grid,
                shape,
                cells,
                lambda matrix: upload(matrix, self.device).float(),
            )

        return self.collect(coarse, grid, frames.count, [whole(shape)])


def mapped(inputs: Mapping[str, Frames], change: Callable[[Frames], Frames]) -> dict[str, Frames]:
    """The inputs with `change` applied once to each store, however many of them choose from it."""
    done: dict[int, Frames] = {}

    def changed(frames: Frames) -> Frames:
        if isinstance(frames, ChosenFrames):
            return ChosenFrames(changed(frames.source), frames.rows)
        if id(frames) not in done:
            done[id(frames)] = change(frames)
        return done[id(frames)]

    return {name: changed(frames) for name, frames in inputs.items()}
