"""Several simulations as one dataset, whose trajectories are numbered through all of them."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from scalesplit.data import timing
from scalesplit.data.dataset import Dataset, Pair
from scalesplit.data.fields import Field
from scalesplit.data.notes import Notes
from scalesplit.data.solids import Mask
from scalesplit.data.storage.boxes import Values
from scalesplit.errors import ScaleSplitError
from scalesplit.grid.grid import AXES, cell_difference
from scalesplit.grid.regions import Region

# A folder with a file of this name opens as the cases that it lists.
CASES_FILE = "cases.toml"


class Case(NamedTuple):
    """One [[case]] table of a TOML file, opened."""

    name: str
    data: Dataset
    split: str | None = None


class Cases(Dataset):
    """Made by `open_dataset` from a TOML file with [[case]] tables."""

    def __init__(self, name: str, cases: Sequence[Case], origin: dict[str, Any]) -> None:
        for case in cases[1:]:
            if difference := _difference(cases[0].data, case.data):
                what, ours, theirs = difference
                raise ScaleSplitError(
                    f"{name}: all cases need the same {what}, but '{cases[0].name}' has {ours} "
                    f"and '{case.name}' has {theirs}."
                )
        # What is asked without a trajectory, such as the fields and the grid, is the first case's.
        vars(self).update(vars(cases[0].data))
        self.name, self.origin, self.note = name, origin, Notes()
        self.tables = tuple(cases)
        marks = (case.data.prediction for case in cases)
        self.prediction = next((mark for mark in marks if mark is not None), None)
        self._places = [
            (number, trajectory)
            for number, case in enumerate(cases)
            for trajectory in range(case.data.trajectory_count)
        ]
        # A table whose trajectories differ in their parameters holds several cases.
        keys = [(table, cases[table].data.case_of(number)) for table, number in self._places]
        self._keys = list(dict.fromkeys(keys))
        numbers = {key: case for case, key in enumerate(self._keys)}
        self._case_numbers = [numbers[key] for key in keys]
        self.trajectory_count = len(self._places)
        self.given_split = _given_split(cases)
        self.statics = _Statics(self)  # type: ignore[assignment]

    @property
    def parts(self) -> tuple[Dataset, ...]:
        return tuple(case.data for case in self.tables)

    @property
    def dtype(self) -> np.dtype:
        """The widest of the cases'; each is read in its own."""
        return np.result_type(*{part.dtype for part in self.parts})

    @property
    def static_channels(self) -> tuple[str, ...]:
        return self.parts[0].static_channels

    def case_data(self, trajectory: int) -> tuple[Dataset, int]:
        table, _ = self._keys[self.case_of(trajectory)]
        return self.tables[table].data, self._places[trajectory][1]

    def with_fields(self, fields: tuple[Field, ...], forcing: tuple[Field, ...]) -> Dataset:
        cases = [case._replace(data=case.data.with_fields(fields, forcing)) for case in self.tables]
        return Cases(self.name, cases, self.origin or {})

    def case_name(self, case: int) -> str:
        table, inner = self._keys[case]
        name, data, _ = self.tables[table]
        return f"{name} ({data.case_name(inner)})" if (table, 1) in self._keys else name

    def parameters(self, trajectory: int = 0) -> dict[str, float]:
        data, number = self.case_data(trajectory)
        return data.parameters(number)

    def frame_count(self, trajectory: int = 0) -> int:
        data, number = self.case_data(trajectory)
        return data.frame_count(number)

    def times(self, trajectory: int = 0) -> timing.Times:
        data, number = self.case_data(trajectory)
        return data.times(number)

    def pairs(self, trajectory: int = 0) -> list[Pair]:
        data, number = self.case_data(trajectory)
        return [pair._replace(trajectory=trajectory) for pair in data.pairs(number)]

    def frame(self, index: int, trajectory: int = 0) -> Values:
        data, number = self.case_data(trajectory)
        return data.frame(index, number)

    def read(self, index: int, region: Region, trajectory: int = 0) -> Values:
        data, number = self.case_data(trajectory)
        return data.read(index, region, number)

    def read_forcing(self, index: int, region: Region, trajectory: int = 0) -> Values:
        data, number = self.case_data(trajectory)
        return data.read_forcing(index, region, number)

    def read_static(self, region: Region, trajectory: int = 0) -> Values:
        data, number = self.case_data(trajectory)
        return data.read_static(region, number)


class _Statics:
    """The solids of each case, by the trajectories' common numbers."""

    def __init__(self, cases: Cases) -> None:
        self._cases = cases

    @property
    def has_solids(self) -> bool:
        return self._cases.parts[0].statics.has_solids

    def mask(self, trajectory: int) -> Mask | None:
        data, number = self._cases.case_data(trajectory)
        return data.statics.mask(number)


def _given_split(cases: Sequence[Case]) -> dict[str, tuple[int, ...]] | None:
    """By what each case says, or else by its own folders. Other cases are in no part yet."""
    split: dict[str, tuple[int, ...]] = defaultdict(tuple)
    starts = itertools.accumulate((case.data.trajectory_count for case in cases), initial=0)
    for (_, data, role), start in zip(cases, starts, strict=False):
        own = {role: range(data.trajectory_count)} if role else data.given_split or {}
        for part, trajectories in own.items():
            split[part] += tuple(start + trajectory for trajectory in trajectories)
    return dict(split) or None


def _difference(first: Dataset, other: Dataset) -> tuple[str, str, str] | None:
    """What keeps one model from serving both: its name, and how it is in each."""
    ours, theirs = _traits(first), _traits(other)
    if what := next((what for what in ours if ours[what] != theirs[what]), None):
        return what, ours[what], theirs[what]
    return cell_difference(first.grid, other.grid)


def _traits(data: Dataset) -> dict[str, str]:
    timed = data.store.options.step is not None or data.store.trajectories[0].timed
    traits = {
        "channels": data.channels,
        "forcing": data.forcing_channels,
        "static channels": data.static_channels,
        "parameters": sorted(data.parameters()),
        "periodic axes": list(itertools.compress(AXES, data.grid.periodic)),
        "kind of time (see --step)": ["physical times" if timed else "frame numbers"],
        "kind of length (see --spacing)": [
            "lengths" if data.geometry.has_spacing else "cell numbers"
        ],
        "fine grid": [" × ".join(map(str, data.fine_shape))] if data.fine_shape else [],
    }
    return {what: ", ".join(names) or "none" for what, names in traits.items()}
