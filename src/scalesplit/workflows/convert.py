"""Rewriting a dataset for fast patch reads, or as coarse fields alone."""

import functools
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from scalesplit.data.dataset import Dataset
from scalesplit.data.writers.folder import create_folder, lay_out
from scalesplit.data.writers.inputs import protect_input
from scalesplit.data.writers.series import check_format, create_series, holds_trajectories
from scalesplit.errors import ScaleSplitError
from scalesplit.grid.grid import AXES, Shape
from scalesplit.grid.regions import Region, blocks
from scalesplit.grid.resampling import coarse_shape, coarsen_grid, restrict
from scalesplit.memory import Budget
from scalesplit.progress import note, progress_bar

# For each value of a block: the stored one (float64 at worst), and the copies made of it.
WORKING_BYTES = 32
# Larger blocks copy no faster.
LARGEST_COPY = 128**3


def convert(
    data: Dataset,
    out: str | Path,
    *,
    coarse: int | None = None,
    memory: str | int | None = None,
    overwrite: bool = False,
) -> Path:
    """Write `data` to `out`, which becomes a folder where one file cannot hold it.

    With `coarse`, only fields restricted to that many points along the longest axis are stored.
    """
    out = Path(out).expanduser()
    protect_input(data, out)
    suffix = out.suffix.lower() or ".h5"
    if out.suffix:
        check_format(out)
    if (coarse is not None or data.fine_shape) and not holds_trajectories(suffix):
        raise ScaleSplitError(f"Coarse fields are stored in .h5 files only, not in {out}.")
    shape = data.shape if coarse is None else _coarse_shape(data, coarse)
    max_cells = _block_cells(data, shape, Budget(memory))
    counts = [data.frame_count(trajectory) for trajectory in range(data.trajectory_count)]
    files = lay_out(counts, data.given_split, suffix)
    done = itertools.count(1)
    with progress_bar("Converting") as show:
        copier = _Copier(data, shape, max_cells, lambda: show(next(done) / sum(counts)))
        if len(files) == 1 and out.suffix and not data.given_split:
            copier.write(out, *files.values(), overwrite=overwrite)
        else:
            with create_folder(out, overwrite=overwrite) as folder:
                for name, trajectories in files.items():
                    copier.write(folder / name, trajectories)
            kept = "the given split" if data.given_split else "the trajectories"
            note(f"{out} is a folder, which keeps {kept}; give it as DATA like a file.")
    if data.lag > 1:
        note(f"Every frame was written; give --lag {data.lag} again when you read {out}.")
    return out


def _coarse_shape(data: Dataset, longest: int) -> Shape:
    if not 2 <= longest < max(data.shape):
        raise ScaleSplitError(
            f"--coarse is the number of points to keep along the longest axis; for {data.name} "
            f"give 2 to {max(data.shape) - 1}, not {longest}."
        )
    return coarse_shape(data.fine_shape or data.shape, longest)


def _block_cells(data: Dataset, shape: Shape, budget: Budget) -> int:
    cell_bytes = WORKING_BYTES * max(len(data.channels), len(data.static_channels))
    if shape == data.shape:
        return min(budget.block_cells(cell_bytes), LARGEST_COPY)
    # A coarse frame is summed whole, in the half of the budget that blocks leave free.
    budget.require(2 * cell_bytes * math.prod(shape), "A coarse frame of this size")
    return budget.block_cells(cell_bytes)


@dataclass(frozen=True)
class _Copier:
    data: Dataset
    shape: Shape
    max_cells: int
    frame_done: Callable[[], None]

    def write(self, path: Path, trajectories: list[int], *, overwrite: bool = False) -> None:
        data = self.data
        grid, fine_shape = data.grid, data.fine_shape
        if self.shape != data.shape:
            grid, fine_shape = coarsen_grid(grid, self.shape), fine_shape or data.shape
        marks = zip(AXES, fine_shape, strict=True) if fine_shape else ()
        with create_series(
            path,
            grid=grid,
            fields=data.fields,
            times=[data.times(trajectory) for trajectory in trajectories],
            static_channels=data.static_channels,
            parameters={f"fine_shape_{axis}": size for axis, size in marks},
            overwrite=overwrite,
        ) as series:
            for target, source in enumerate(trajectories):
                if data.static_channels:
                    self._copy(
                        functools.partial(data.read_static, trajectory=source),
                        functools.partial(series.write_static, trajectory=target),
                    )
                for frame in range(data.frame_count(source)):
                    self._copy(
                        functools.partial(data.read, frame, trajectory=source),
                        functools.partial(series.write, frame=frame, trajectory=target),
                    )
                    self.frame_done()

    def _copy(self, read: Callable[[Region], np.ndarray], write: Callable[..., None]) -> None:
        if self.shape != self.data.shape:
            write(restrict(read, self.data.grid, self.shape, self.max_cells))
            return
        for region in blocks(self.shape, self.max_cells):
            write(read(region), region=region)
