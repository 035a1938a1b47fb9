"""The file from which statistics go on exactly: their sums, and each member's latest state."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import torch

from scalesplit.data.readers.contents import wrap_errors
from scalesplit.data.readers.predictions import MARK
from scalesplit.data.writers.hdf5_output import hdf5_output
from scalesplit.data.writers.ownership import VERSION_ATTRIBUTE
from scalesplit.evaluation.statistics.gathering import FlowStatistics
from scalesplit.evaluation.statistics.sampling import TimeAverage
from scalesplit.execution.rollout import Start
from scalesplit.execution.stores import numpy_dtype
from scalesplit.execution.workspace import Workspace
from scalesplit.files import staged
from scalesplit.grid.grid import Grid
from scalesplit.model.frames import Frames, HeldFrames

VERSION = 1
FRAMES = ("state", "previous", "memory")


class Checkpoint:
    def __init__(self, path: Path, workspace: Workspace) -> None:
        self.path, self.workspace = path, workspace

    def progress(self) -> tuple[dict[str, Any], int]:
        """What was asked for, and how many steps are done."""
        with wrap_errors(self.path), h5py.File(self.path, "r") as file:
            return json.loads(file.attrs["request"]), int(file.attrs["done"])

    def save(
        self, request: Mapping[str, Any], done: int, found: FlowStatistics, starts: Sequence[Start]
    ) -> None:
        with staged(self.path) as partial, hdf5_output(partial, "w") as (file, guard), guard():
            # The mark keeps its states from ever being read as a solver's frames.
            marks = {VERSION_ATTRIBUTE: VERSION, MARK: "{}"}
            file.attrs.update(marks | {"request": json.dumps(request), "done": done})
            scales, averages = (file.create_group(name, True) for name in ("scales", "averages"))
            scales.update(found.scales)
            for key, average in found.averages.items():
                shape = len(average.sums), *average.sums[0].shape
                stored = averages.create_dataset(key, shape, np.float64)
                stored.attrs.update(most=average.most, count=average.count)
                for batch, values in enumerate(average.sums):
                    stored[batch] = values
            for member, start in enumerate(starts):
                for name in FRAMES:
                    if (frames := getattr(start, name)) is not None:
                        self._write(file, f"members/{member}/{name}", frames)

    def restore(self, found: FlowStatistics, starts: Sequence[Start]) -> list[Start]:
        """Fill `found`, and return the starts as they were when it was saved."""
        with wrap_errors(self.path), h5py.File(self.path, "r") as file:
            found.scales.update({key: np.asarray(one) for key, one in file["scales"].items()})
            for key, stored in file["averages"].items():
                found.averages[key] = average = TimeAverage(int(stored.attrs["most"]))
                average.count, average.sums = int(stored.attrs["count"]), list(stored[...])
            restored = []
            for member, start in enumerate(starts):
                state, previous, memory = (file.get(f"members/{member}/{name}") for name in FRAMES)
                restored.append(
                    replace(
                        start,
                        state=self._read(state, start.state),
                        previous=None if previous is None else self._read(previous, start.state),
                        memory=None if memory is None else _held(memory),
                        elapsed=int(file.attrs["done"]),
                    )
                )
            return restored

    def _write(self, file: h5py.File, name: str, frames: Frames) -> None:
        shape = frames.channels, *frames.grid.shape
        stored = file.create_dataset(name, shape, numpy_dtype(frames.dtype))
        for region in self.workspace.regions(frames.grid, frames.channels):
            stored[:, *region] = frames.read(0, region).numpy(force=True)

    def _read(self, stored: h5py.Dataset, like: Frames) -> Frames:
        regions = self.workspace.regions(like.grid, like.channels)
        return self.workspace.collect(
            lambda _, region: torch.from_numpy(stored[:, *region]).to(self.workspace.device),
            like.grid,
            1,
            regions,
        )


def _held(stored: h5py.Dataset) -> Frames:
    return HeldFrames(torch.from_numpy(stored[...])[None], Grid.uniform(stored.shape[1:]))
