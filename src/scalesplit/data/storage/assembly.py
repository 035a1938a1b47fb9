"""Sorting the contents of many files into trajectories of frames on one grid."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from scalesplit.data.readers.contents import Contents, Variable
from scalesplit.data.storage.boxes import Piece
from scalesplit.data.storage.layout import GridLayout
from scalesplit.data.storage.precision import restore_even
from scalesplit.data.storage.restarts import Entry, TimesError, distinct_times, drop_replaced
from scalesplit.errors import ScaleSplitError

Pieces = dict[str, list[Piece]]


@dataclass
class Trajectory:
    frames: list[Pieces]
    # Times if `timed`, otherwise numbers that only order the frames.
    stamps: np.ndarray
    timed: bool
    static: Pieces
    # How its files' format shows solids.
    mask: tuple[str, ...]
    # Later copies of the static pieces, which must not differ from the first.
    repeats: list[Piece]
    parameters: dict[str, float]


def assemble(
    files: Sequence[Contents], layout: GridLayout, note: Callable[[str], None], has_step: bool
) -> list[Trajectory]:
    """The trajectories in files that belong together. A given step replaces unusable times."""
    notes: list[str] = []
    try:
        runs = _assemble(files, layout, notes.append)
    except TimesError:
        if not has_step:
            raise
        untimed = [
            replace(file, variables=[replace(variable, times=None) for variable in file.variables])
            for file in files
        ]
        return _assemble(untimed, layout, note)
    for message in notes:
        note(message)
    return runs


def _assemble(
    files: Sequence[Contents], layout: GridLayout, note: Callable[[str], None]
) -> list[Trajectory]:
    if (count := files[0].trajectory_count) is not None:
        return [_trajectory(files, sample, layout, note) for sample in range(count)]
    runs = _separate_runs(files, layout)
    if len(runs) > 1:
        note(f"The series in {files[0].path.parent} each start anew: {len(runs)} trajectories.")
    return [_trajectory(run, 0, layout, note) for run in runs]


def _stamps(file: Contents, variable: Variable, sample: int) -> np.ndarray:
    count = variable.count("t")
    given = variable.times if variable.times is not None else variable.numbers
    if given is None:
        return np.arange(count, dtype=np.float64)
    stamps = np.asarray(given[sample] if given.ndim == 2 else given, dtype=np.float64)[:count]
    if len(stamps) < count or not np.isfinite(stamps).all():
        raise TimesError(
            f"{file.path} lacks the time of some frames of '{variable.name}'; give --step to do "
            "without its times."
        )
    return stamps


def _separate_runs(files: Sequence[Contents], layout: GridLayout) -> list[list[Contents]]:
    """Files of several frames that begin at the same time and place are different runs."""
    runs: dict[int, list[Contents]] = defaultdict(list)
    seen: dict[tuple[object, ...], int] = defaultdict(int)
    shared = []
    for file in files:
        moving = [variable for variable in file.variables if not variable.static]
        if not moving:
            shared.append(file)
        elif moving[0].count("t") > 1:
            box = str(layout.place(file, moving[0])[0])
            key = moving[0].name, _stamps(file, moving[0], 0)[0], box
            runs[seen[key]].append(file)
            seen[key] += 1
        else:
            runs[0].append(file)
    return [run + shared for run in runs.values()]


def _trajectory(
    files: Sequence[Contents], sample: int, layout: GridLayout, note: Callable[[str], None]
) -> Trajectory:
    static: Pieces = {}
    repeats: list[Piece] = []
    entries: list[Entry] = []
    for file in files:
        for variable in file.variables:
            box, flipped = layout.place(file, variable)
            if variable.static:
                pieces = static.setdefault(variable.name, [])
                is_new = all(piece.box != box for piece in pieces)
                (pieces if is_new else repeats).append(
                    Piece(file.path, variable, sample, 0, box, flipped)
                )
                continue
            stamps = _stamps(file, variable, sample).tolist()
            entries += [
                Entry(stamp, stamps[0], Piece(file.path, variable, sample, step, box, flipped))
                for step, stamp in enumerate(stamps)
            ]
    if not entries:
        raise ScaleSplitError(f"{files[0].path} holds no frames.")
    kinds = {piece.variable.times is not None: piece.path for _, _, piece in entries}
    if len(kinds) > 1:
        raise ScaleSplitError(
            f"{kinds[True]} stores times and {kinds[False]} does not, so their frames cannot be "
            "ordered; choose the files with --select."
        )
    frames, times = _frames(entries, note)
    if True in kinds:
        times = restore_even(times, least_steps=2)
    parameters = _parameters(files, sample)
    return Trajectory(frames, times, True in kinds, static, files[0].mask, repeats, parameters)


def _parameters(files: Sequence[Contents], sample: int) -> dict[str, float]:
    found: dict[str, float] = {}
    for file in files:
        for name, values in file.parameters.items():
            if len(values) not in (1, file.trajectory_count):
                raise ScaleSplitError(
                    f"{file.path} has no one value of {name} for each trajectory."
                )
            value = float(values[sample % len(values)])
            if found.setdefault(name, value) != value:
                raise ScaleSplitError(
                    f"{file.path} has {name} = {value:g}, but other frames of its trajectory have "
                    f"{found[name]:g}; give each case a folder of its own."
                )
    return found


def _frames(entries: list[Entry], note: Callable[[str], None]) -> tuple[list[Pieces], np.ndarray]:
    """Group the entries by time. A restart replaces what it repeats."""
    times = distinct_times(entries)
    snapped = times[np.searchsorted(times, [entry.time for entry in entries], side="right") - 1]
    entries = [
        Entry(time, *entry[1:]) for time, entry in zip(snapped.tolist(), entries, strict=True)
    ]
    entries = sorted(drop_replaced(entries, note), key=lambda entry: entry.start)
    times, positions = np.unique([entry.time for entry in entries], return_inverse=True)
    latest: dict[tuple[int, str, object], Piece] = {}
    for position, (stamp, _, piece) in zip(positions.tolist(), entries, strict=True):
        key = position, piece.variable.name, piece.bounds
        if key in latest:
            _report_repeat(latest[key], piece, stamp, note)
        latest[key] = piece
    frames: list[Pieces] = [{} for _ in times]
    for (position, name, _), piece in latest.items():
        frames[position].setdefault(name, []).append(piece)
    return frames, times


def _report_repeat(earlier: Piece, later: Piece, stamp: float, note: Callable[[str], None]) -> None:
    if earlier.path == later.path:
        if later.step <= 1 or _restarts_at_beginning(later):
            raise TimesError(
                f"{later.path} holds '{later.variable.name}' twice for time {stamp:.12g}; "
                "if its times are wrong, give --step."
            )
        note(f"{later.path} repeats some times, as after a restart; the later frames count.")
    elif max(earlier.variable.count("t"), later.variable.count("t")) > 1:
        note(f"{later.path} repeats times of {earlier.path.name}, as after a restart; it counts.")
    else:
        raise TimesError(
            f"{earlier.path} and {later.path.name} both hold '{later.variable.name}' for frame "
            f"{stamp:.12g}; choose the files with --select, give each trajectory a folder, or give "
            "--step if the stored times are wrong."
        )


def _restarts_at_beginning(piece: Piece) -> bool:
    times = piece.variable.times
    return times is not None and times.ndim == 1 and times[piece.step] == times[0]
