"""JHTDB256: every fourth point and every tenth step of JHTDB's isotropic1024coarse."""

import math
import os
from pathlib import Path

import numpy as np

from scalesplit.data.downloads.destination import require_space, unfinished
from scalesplit.data.downloads.jhtdb_client import Archive
from scalesplit.data.fields import VELOCITY, Field, channel_names
from scalesplit.data.writers.base import SeriesLayout
from scalesplit.data.writers.hdf5_output import hdf5_output
from scalesplit.data.writers.well import WellSeries, write_layout
from scalesplit.files import staged
from scalesplit.grid.grid import Grid
from scalesplit.grid.regions import blocks
from scalesplit.progress import note, track

TITLE = "isotropic1024coarse"
FILE = "jhtdb256.hdf5"
FIELDS = (Field(VELOCITY, 1), Field("pressure"))
SIDE = 256
STRIDE = 4
# Stored points in a request. The client warns of boxes above 128³ points before striding.
REQUEST_CELLS = (128 // STRIDE) ** 3
STEP_INTERVAL = 0.002
# The archive's steps, which count from 1.
STEPS = {"train": range(1, 3992, 10), "valid": range(4001, 4492, 10), "test": range(4501, 4992, 10)}


def download(out: Path) -> None:
    """Fill `out/data`; after an interruption only the unfinished frame is fetched again."""
    archive = Archive(TITLE)
    with unfinished(out, "jhtdb256") as work:
        files = {split: work / "data" / split / FILE for split in STEPS}
        # A frame counts once its receipt exists, and only with the file that it went into.
        for split, steps in STEPS.items():
            for step in () if files[split].exists() else steps:
                _receipt(work, step).unlink(missing_ok=True)
        missing = [
            (split, frame)
            for split, steps in STEPS.items()
            for frame, step in enumerate(steps)
            if not _receipt(work, step).exists()
        ]
        size = len(missing) * len(channel_names(FIELDS)) * SIDE**3 * 4
        require_space(out, size)
        note(f"{len(missing)} frames to fetch, {size / 1e9:.1f} GB.")
        archive.connect(work)
        for split, frame in track(missing, "Downloading", len(missing)):
            _fetch_frame(archive, files[split], STEPS[split], frame)
            _receipt(work, STEPS[split][frame]).touch()
        # Staging files of a run that was killed.
        for leftover in work.glob("data/*/.*.partial"):
            leftover.unlink()


def _receipt(work: Path, step: int) -> Path:
    return work / f"step_{step}.done"


def _fetch_frame(archive: Archive, path: Path, steps: range, frame: int) -> None:
    layout = _layout(steps)
    if not path.exists():
        with staged(path) as partial, hdf5_output(partial, "w") as (file, guard), guard():
            write_layout(file, layout, allocate=True)
    with hdf5_output(path, "r+") as (file, guard):
        series = WellSeries(file, layout, guard)
        for box in blocks((SIDE, SIDE, SIDE), REQUEST_CELLS):
            parts = [archive.cutout(field.name, steps[frame], box, STRIDE) for field in FIELDS]
            series.write(np.concatenate(parts), frame, region=box)
    with path.open("rb+") as written:
        os.fsync(written.fileno())


def _layout(steps: range) -> SeriesLayout:
    spacing = 2 * math.pi / SIDE
    return SeriesLayout(
        grid=Grid.uniform((SIDE, SIDE, SIDE), (spacing, spacing, spacing)),
        fields=FIELDS,
        statics=(),
        times=(np.array([steps]) - 1) * STEP_INTERVAL,
        parameters={
            "source": f"JHTDB {TITLE}, every {STRIDE}th point from the first, "
            f"steps {steps[0]} to {steps[-1]} by {steps.step}"
        },
    )
