"""Rewriting a dataset for fast patch reads, or as coarse fields alone."""

import functools
import itertools
import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from scalesplit.data.cases import CASES_FILE, Cases
from scalesplit.data.dataset import Dataset
from scalesplit.data.writers.folder import create_folder, lay_out
from scalesplit.data.writers.inputs import protect_input
from scalesplit.data.writers.ownership import LISTING_HEAD
from scalesplit.data.writers.series import check_format, create_series, holds_trajectories
from scalesplit.errors import ScaleSplitError
from scalesplit.files import user_path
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
    out = user_path(out)
    protect_input(data, out)
    suffix = out.suffix.lower() or ".h5"
    if out.suffix:
        check_format(out)
    if (coarse is not None or data.fine_shape) and not holds_trajectories(suffix):
        raise ScaleSplitError(f"Coarse fields are stored in .h5 files only, not in {out}.")
    total = sum(map(data.frame_count, range(data.trajectory_count)))
    done, budget = itertools.count(1), Budget(memory)
    with progress_bar("Converting") as show:
        copiers = [
            _Copier(part, coarse, budget, lambda: show(next(done) / total)) for part in data.parts
        ]
        files = copiers[0].files(suffix)
        if isinstance(data, Cases):
            with create_folder(out, overwrite=overwrite) as folder:
                for number, copier in enumerate(copiers):
                    copier.fill(folder / f"case_{number:03d}", suffix)
                (folder / CASES_FILE).write_text(_listing(data), encoding="utf-8")
            note(f"{out} is a folder, which keeps the cases; give it as DATA like a file.")
            return out
        if len(files) == 1 and out.suffix and not data.given_split:
            copiers[0].write(out, *files.values(), overwrite=overwrite)
        else:
            with create_folder(out, overwrite=overwrite) as folder:
                copiers[0].fill(folder, suffix)
            kept = "the given split" if data.given_split else "the trajectories"
            note(f"{out} is a folder, which keeps {kept}; give it as DATA like a file.")
    if data.lag > 1:
        note(f"Every frame was written; give --lag {data.lag} again when you read {out}.")
    return out


def _listing(data: Cases) -> str:
    """The TOML file of the converted cases, whose parameters are in their own files."""
    lines = [LISTING_HEAD]
    for number, (name, part, split) in enumerate(data.tables):
        entries = {"path": f"case_{number:03d}", "name": name, "split": split, "lag": part.lag}
        lines += ["", "[[case]]"] + [
            f"{key} = {json.dumps(value, ensure_ascii=False)}"
            for key, value in entries.items()
            if value is not None
        ]
    return "\n".join(lines) + "\n"


def _coarse_shape(data: Dataset, longest: int) -> Shape:
    if not 2 <= longest < max(data.shape):
        raise ScaleSplitError(
            f"--coarse is the number of points to keep along the longest axis; for {data.name} "
            f"give 2 to {max(data.shape) - 1}, not {longest}."
        )
    return coarse_shape(data.fine_shape or data.shape, longest)


def _block_cells(data: Dataset, shape: Shape, budget: Budget) -> int:
    moving = len(data.channels) + len(data.forcing_channels)
    cell_bytes = WORKING_BYTES * max(moving, len(data.static_channels))
    if shape == data.shape:
        return min(budget.block_cells(cell_bytes), LARGEST_COPY)
    # A coarse frame is summed whole, in the half of the budget that blocks leave free.
    budget.require(2 * cell_bytes * math.prod(shape), "A coarse frame of this size")
    return budget.block_cells(cell_bytes)


class _Copier:
    """Writes one plain dataset."""

    def __init__(
        self, data: Dataset, coarse: int | None, budget: Budget, frame_done: Callable[[], None]
    ) -> None:
        self.data, self.frame_done = data, frame_done
        self.shape = data.shape if coarse is None else _coarse_shape(data, coarse)
        self.max_cells = _block_cells(data, self.shape, budget)

    def files(self, suffix: str) -> dict[Path, list[int]]:
        data = self.data
        kinds = [
            (data.frame_count(trajectory), set(data.parameters(trajectory)))
            for trajectory in range(data.trajectory_count)
        ]
        return lay_out(kinds, data.given_split, suffix)

    def fill(self, folder: Path, suffix: str) -> None:
        for name, trajectories in self.files(suffix).items():
            self.write(folder / name, trajectories)

    def write(self, path: Path, trajectories: list[int], *, overwrite: bool = False) -> None:
        data = self.data
        grid, fine_shape = data.grid, data.fine_shape
        if self.shape != data.shape:
            grid, fine_shape = coarsen_grid(grid, self.shape), fine_shape or data.shape
        marks = zip(AXES, fine_shape, strict=True) if fine_shape else ()
        rows = [data.parameters(trajectory) for trajectory in trajectories]
        parameters: dict[str, Any] = {name: [row[name] for row in rows] for name in rows[0]}
        with create_series(
            path,
            grid=grid,
            fields=data.fields + data.forcing_fields,
            forcing=[field.name for field in data.forcing_fields],
            times=[data.times(trajectory) for trajectory in trajectories],
            static_channels=data.static_channels,
            parameters=parameters | {f"fine_shape_{axis}": size for axis, size in marks},
            dtype=data.dtype,
            prediction=data.prediction,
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
                        functools.partial(self._read, frame, trajectory=source),
                        functools.partial(series.write, frame=frame, trajectory=target),
                    )
                    self.frame_done()

    def _read(self, frame: int, region: Region, trajectory: int) -> np.ndarray:
        values = self.data.read(frame, region, trajectory)
        if not self.data.forcing_fields:
            return values
        return np.concatenate([values, self.data.read_forcing(frame, region, trajectory)])

    def _copy(self, read: Callable[[Region], np.ndarray], write: Callable[..., None]) -> None:
        if self.shape != self.data.shape:
            write(restrict(read, self.data.grid, self.shape, self.max_cells))
            return
        for region in blocks(self.shape, self.max_cells):
            write(read(region), region=region)
