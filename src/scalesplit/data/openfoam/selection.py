"""Choosing which times of a case are frames, and which of their fields are the flow."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

from scalesplit.data.fields import VELOCITY
from scalesplit.data.meshes.names import repeats_others
from scalesplit.data.naming import plain
from scalesplit.data.openfoam import field_files
from scalesplit.data.openfoam.field_files import CLASSES, RECORD_FILE
from scalesplit.data.openfoam.files import HEAD_BYTES, Part, entry, header
from scalesplit.data.openfoam.layout import Layout, find_layouts
from scalesplit.data.options import ReadOptions
from scalesplit.data.readers.predictions import MARK
from scalesplit.errors import ScaleSplitError

Note = Callable[[str], None]

# What fieldAverage writes, the older steps that a scheme keeps, and copies that users keep.
NOT_STATE = re.compile(r".*(Mean|Prime2Mean)(_.*)?|.*_0|.*(~|\.(orig|org|old|bak|save))|\..*")
_VELOCITIES = re.compile(r"U(\..+)?")


@dataclass(frozen=True)
class Time:
    value: float
    name: str
    parts: tuple[Part, ...]
    files: frozenset[str]

    def read(self, field: str, limit: int = -1) -> Iterable[bytes]:
        return (part.read(f"{self.name}/{field}", limit) for part in self.parts)

    def head(self, field: str) -> bytes:
        return self.parts[0].read(f"{self.name}/{field}", HEAD_BYTES)

    @property
    def velocities(self) -> list[str]:
        """U, or those of the phases."""
        names = filter(_VELOCITIES.fullmatch, sorted(self.files))
        return [name for name in names if not NOT_STATE.fullmatch(name)]

    @property
    def is_predicted(self) -> bool:
        """OpenFOAM's tools drop the mark in a field's header; only a solver writes its clock."""
        part, velocities = self.parts[0], self.velocities
        record, clock = (part.path(f"{self.name}/{name}") for name in (RECORD_FILE, "uniform/time"))
        if record.exists() and not clock.exists():
            return True
        return bool(velocities and entry(header(self.head(velocities[0])), MARK))


def choose_times(case: Path, select: str | None, only: str | None, note: Note) -> list[Time]:
    """`only` names one time folder, which is then taken whatever it holds."""
    times, predicted = _stored_times(case, find_layouts(case))
    if only is not None:
        return _some(case, [time for time in times if time.value == float(only)], f"time {only}")
    if select is not None and plain(select) == plain(MARK):
        return _some(case, [time for time in times if time.value in predicted], "predicted time")
    if 0 < len(predicted) < len(times):
        left_out = [time.name for time in times if time.value in predicted]
        times = [time for time in times if time.value not in predicted]
        note(f"Predicted times are left out: {_few(left_out)} (--select {MARK}).")
    if select is not None:
        chosen = [time for time in times if fnmatch(time.name, select)]
        times = _some(case, chosen, f"time that matches --select {select}")
    if len(times) > 1 and _is_initial_condition(times[0], times[1]):
        note(f"Time {times.pop(0).name} is left out: it is an initial condition, not a flow.")
    if len(times) > 1 and (file := _unfinished(times)):
        note(f"Time {times.pop().name} is left out: the solver did not finish writing {file}.")
    return times


def choose_fields(case: Path, times: Sequence[Time], options: ReadOptions, note: Note) -> list[str]:
    """The names of the fields that are read, with the velocity first."""
    holders = {name: time for time in times for name in time.files}
    classes = {name: field_files.field_class(holders[name].head(name)) for name in sorted(holders)}
    names = [name for name in classes if classes[name] in CLASSES]
    names.sort(key=lambda name: name not in times[-1].velocities)
    asked = _named(case, times, names, [*(options.fields or ()), *(options.forcing or ())])
    if options.fields is not None:
        return list(dict.fromkeys(asked))
    reasons: dict[str, list[str]] = {}
    for name in names:
        if name in asked:
            reason = ""
        elif NOT_STATE.fullmatch(name):
            reason = "as averages or older steps"
        elif repeats_others(name, names):
            reason = "as they repeat other fields or the mesh"
        elif not all(name in time.files for time in times):
            reason = "as only some times have them"
        elif name not in times[-1].velocities and _never_changes(times, name):
            reason = "as they never change"
        else:
            reason = ""
        reasons.setdefault(reason, []).append(name)
    kept = reasons.pop("", [])
    if reasons:
        told = "; ".join(f"{', '.join(names)} {reason}" for reason, names in reasons.items())
        note(f"Fields are left out: {told} (--fields chooses).")
    if not set(kept) & set(times[-1].velocities):
        raise ScaleSplitError(f"The velocity U of {case} is no vector field on the cells.")
    return kept


def _stored_times(case: Path, layouts: Sequence[Layout]) -> tuple[list[Time], set[float]]:
    """The times that have a velocity, from as few layouts as hold them, and the predicted ones."""
    found = []
    for layout in layouts:
        stored = (
            Time(value, name, layout.parts, frozenset(layout.parts[0].names(name)))
            for value, name in layout.times.items()
        )
        found.append([time for time in stored if time.velocities])
    every = [time for times in found for time in times]
    if not every:
        regions = sorted(mesh.parent.name for mesh in case.glob("constant/*/polyMesh"))
        if regions:
            raise ScaleSplitError(
                f"{case} has the regions {', '.join(regions)}, and only cases of one region are "
                "read; `foamToVTK -region NAME` writes one as .vtu files."
            )
        raise ScaleSplitError(f"{case} has no time folder with a velocity U; has it been solved?")
    chosen: dict[float, Time] = {}
    for times in sorted(found, key=len, reverse=True):
        chosen = {time.value: time for time in times} | chosen
    predicted = {time.value for time in every if time.is_predicted}
    return [chosen[value] for value in sorted(chosen)], predicted


def _named(
    case: Path, times: Sequence[Time], names: Sequence[str], asked: Sequence[str]
) -> list[str]:
    chosen = []
    for word in asked:
        wanted = "U" if plain(word) == VELOCITY else word
        matches = [wanted] if wanted in names else [n for n in names if plain(n) == plain(wanted)]
        if len(matches) != 1:
            raise ScaleSplitError(f"{case} has no field '{word}'; it has {', '.join(names)}.")
        if lacking := [time.name for time in times if matches[0] not in time.files]:
            raise ScaleSplitError(
                f"{case} lacks '{matches[0]}' at the times {_few(lacking)}; --frames leaves "
                "times out."
            )
        chosen += matches
    return chosen


def _is_initial_condition(first: Time, second: Time) -> bool:
    """Whether the velocity is the same everywhere, or a field's values are not written out."""
    heads = map(first.head, first.files & second.files)
    return not any(map(field_files.is_listed, first.read(first.velocities[0], HEAD_BYTES))) or any(
        field_files.field_class(head) in CLASSES and not field_files.is_plain(head)
        for head in heads
    )


def _unfinished(times: Sequence[Time]) -> str | None:
    """A file of the last time that is missing or cut short, as when the solver was stopped."""
    last = times[-1]
    expected = frozenset.intersection(*(time.files for time in times[:-1]))
    for name in sorted(name for name in expected if not NOT_STATE.fullmatch(name)):
        if field_files.field_class(times[-2].head(name)) not in CLASSES:
            continue
        # A field that a tool added to the earlier times need not be in the last.
        if name not in last.files and not is_solved(last, name):
            continue
        try:
            if not all(map(field_files.is_finished, last.read(name))):
                return name
        except ScaleSplitError:
            return name
    return None


def is_solved(time: Time, name: str) -> bool:
    """Whether the case gives an initial condition for a field, or keeps none to tell by."""
    initial = time.parts[0].names("0")
    return name in initial or not initial


def _never_changes(times: Sequence[Time], name: str) -> bool:
    if len(times) == 1:
        return False
    ends = zip(times[0].read(name), times[-1].read(name), strict=False)
    try:
        return all(
            field_files.sections(first)[1] == field_files.sections(last)[1] for first, last in ends
        )
    except ValueError:
        # Reading the frame names the damaged file.
        return False


def _some(case: Path, times: list[Time], wanted: str) -> list[Time]:
    if not times:
        raise ScaleSplitError(f"{case} has no {wanted} with a velocity U.")
    return times


def _few(names: Sequence[str]) -> str:
    return ", ".join(names) if len(names) < 5 else f"{names[0]}, {names[1]}, ..., {names[-1]}"
