"""The NetCDF file of some statistics, with the checkpoint beside it."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import h5py
import xarray

from scalesplit.data.dataset import Dataset
from scalesplit.data.writers.base import FORMAT_VERSION
from scalesplit.data.writers.inputs import protect_input
from scalesplit.data.writers.ownership import VERSION_ATTRIBUTE, foreign_file, is_ours
from scalesplit.errors import ScaleSplitError
from scalesplit.evaluation.statistics.checkpoint import Checkpoint
from scalesplit.evaluation.statistics.gathering import FlowStatistics
from scalesplit.execution import ranks
from scalesplit.execution.rollout import Start
from scalesplit.execution.workspace import Workspace
from scalesplit.files import refuse_existing, require_space, staged


class StatisticsFile:
    def __init__(
        self, path: Path, data: Dataset, request: Mapping[str, Any], workspace: Workspace
    ) -> None:
        """Only the same `request` resumes; its keys complete the words "another ..."."""
        if path.suffix.lower() != ".nc":
            raise ScaleSplitError(f"Statistics are written as NetCDF; end {path} in .nc.")
        protect_input(data, path)
        self.path, self.request = path, json.loads(json.dumps(request, default=int))
        self.checkpoint = Checkpoint(path.with_name(f"{path.name}.resume"), workspace)

    def steps_done(self, wanted: int, *, overwrite: bool) -> int:
        """Those that need not be taken again. Refuses to replace anything unasked."""
        for path in (self.path, self.checkpoint.path):
            refuse_existing(path, overwrite=True)
            if path.exists() and not is_ours(path):
                raise foreign_file(path)
        if overwrite or not (self.checkpoint.path.exists() and self._is_free_or_statistics()):
            refuse_existing(self.path, overwrite=overwrite)
            return 0
        stored, done = self.checkpoint.progress()
        other = [key for key in stored | self.request if stored.get(key) != self.request.get(key)]
        if other or done > wanted:
            what = f"another {other[0]}" if other else f"{done} steps, more than the {wanted} asked"
            raise ScaleSplitError(
                f"{self.checkpoint.path} holds statistics with {what}; choose another --out, or "
                "pass --overwrite to start anew."
            )
        return done

    def save(self, done: int, found: FlowStatistics, starts: Sequence[Start]) -> None:
        ranks.once(lambda: self.checkpoint.save(self.request, done, found, starts))

    def finish(
        self,
        result: xarray.Dataset | None,
        done: int,
        found: FlowStatistics,
        starts: Sequence[Start],
        *,
        goes_on: bool,
    ) -> None:
        """The checkpoint comes first: from it, the same command can write the result again."""
        if goes_on:
            self.save(done, found, starts)
        if result is not None:
            ranks.once(lambda: self._write(result))
        if not goes_on:
            ranks.once(lambda: self.checkpoint.path.unlink(missing_ok=True))

    def _write(self, result: xarray.Dataset) -> None:
        require_space(self.path, result.nbytes)
        with staged(self.path) as partial:
            marked = result.assign_attrs({VERSION_ATTRIBUTE: FORMAT_VERSION})
            marked.to_netcdf(partial, engine="netcdf4")

    def _is_free_or_statistics(self) -> bool:
        if not self.path.exists():
            return True
        with h5py.File(self.path, "r") as file:
            return "detailed_frames" in file.attrs
