"""Sorting the contents of many files into trajectories of frames on one grid."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from scalesplit.data.readers.contents import Contents, Variable
from scalesplit.data.storage.boxes import Piece
from scalesplit.data.storage.placement import Placement
from scalesplit.errors import ScaleSplitError
from scalesplit.grid.regions import Region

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


class _TimesError(ScaleSplitError):
    """The stored times cannot order the frames."""


def assemble(
    files: Sequence[Contents], placement: Placement, note: Callable[[str], None], has_step: bool
) -> list[Trajectory]:
    """The trajectories in files that belong together. A given step replaces unusable times."""
    notes: list[str] = []
    try:
        runs = _assemble(files, placement, notes.append)
    except _TimesError:
        if not has_step:
            raise
        untimed = [
            replace(file, variables=[replace(variable, times=None) for variable in file.variables])
            for file in files
        ]
        return _assemble(untimed, placement, note)
    for message in notes:
        note(message)
    return runs


def _assemble(
    files: Sequence[Contents], placement: Placement, note: Callable[[str], None]
) -> list[Trajectory]:
    if (count := files[0].trajectory_count) is not None:
        return [_trajectory(files, sample, placement, note) for sample in range(count)]
    runs = _separate_runs(files, placement)
    if len(runs) > 1:
        note(f"The series in {files[0].path.parent} each start anew: {len(runs)} trajectories.")
    return [_trajectory(run, 0, placement, note) for run in runs]


def _bounds(box: Region) -> tuple[tuple[int, int], ...]:
    """Slices cannot be keys before Python 3.12."""
    return tuple((span.start, span.stop) for span in box)


def _stamps(file: Contents, variable: Variable, sample: int) -> np.ndarray:
    count = variable.count("t")
    given = variable.times if variable.times is not None else variable.numbers
    if given is None:
        return np.arange(count, dtype=np.float64)
    stamps = np.asarray(given[sample] if given.ndim == 2 else given, dtype=np.float64)[:count]
    if len(stamps) < count or not np.isfinite(stamps).all():
        raise _TimesError(
            f"{file.path} lacks the time of some frames of '{variable.name}'; give --step to do "
            "without its times."
        )
    return stamps


def _separate_runs(files: Sequence[Contents], placement: Placement) -> list[list[Contents]]:
    """Files of several frames that begin at the same time and place are different runs."""
    runs: dict[int, list[Contents]] = defaultdict(list)
    seen: dict[tuple[object, ...], int] = defaultdict(int)
    shared = []
    for file in files:
        moving = [variable for variable in file.variables if not variable.static]
        if not moving:
            shared.append(file)
        elif moving[0].count("t") > 1:
            box = _bounds(placement.place(file, moving[0])[0])
            key = moving[0].name, _stamps(file, moving[0], 0)[0], box
            runs[seen[key]].append(file)
            seen[key] += 1
        else:
            runs[0].append(file)
    return [run + shared for run in runs.values()]


def _trajectory(
    files: Sequence[Contents], sample: int, placement: Placement, note: Callable[[str], None]
) -> Trajectory:
    static: Pieces = {}
    entries: list[tuple[float, float, Piece]] = []
    for file in files:
        for variable in file.variables:
            box, flipped = placement.place(file, variable)
            if variable.static:
                pieces = static.setdefault(variable.name, [])
                if all(piece.box != box for piece in pieces):
                    pieces.append(Piece(file.path, variable, sample, 0, box, flipped))
                continue
            stamps = _stamps(file, variable, sample).tolist()
            entries += [
                (stamp, stamps[0], Piece(file.path, variable, sample, step, box, flipped))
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
    return Trajectory(frames, times, True in kinds, static, files[0].mask)


def _frames(
    entries: list[tuple[float, float, Piece]], note: Callable[[str], None]
) -> tuple[list[Pieces], np.ndarray]:
    """Group (time, first time of its file, piece) by time. A restart replaces what it repeats."""
    distinct = np.unique([stamp for stamp, _, _ in entries])
    intervals = np.diff(distinct)
    # Files of different variables may round one time differently.
    rounding = np.minimum(2e-7 * np.abs(distinct[1:]), 1e-3 * intervals.max(initial=0))
    times = distinct[np.concatenate([[True], intervals > rounding])]
    entries.sort(key=lambda entry: entry[1])
    positions = np.searchsorted(times, [stamp for stamp, _, _ in entries], side="right") - 1
    latest: dict[tuple[int, str, object], Piece] = {}
    for position, (stamp, _, piece) in zip(positions.tolist(), entries, strict=True):
        key = position, piece.variable.name, _bounds(piece.box)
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
            raise _TimesError(
                f"{later.path} holds '{later.variable.name}' twice for time {stamp:g}; "
                "if its times are wrong, give --step."
            )
        note(f"{later.path} repeats some times, as after a restart; the later frames count.")
    elif max(earlier.variable.count("t"), later.variable.count("t")) > 1:
        note(f"{later.path} repeats times of {earlier.path.name}, as after a restart; it counts.")
    else:
        raise _TimesError(
            f"{earlier.path} and {later.path.name} both hold '{later.variable.name}' for frame "
            f"{stamp:g}; choose the files with --select, give each trajectory a folder, or give "
            "--step if the stored times are wrong."
        )


def _restarts_at_beginning(piece: Piece) -> bool:
    times = piece.variable.times
    return times is not None and times.ndim == 1 and times[piece.step] == times[0]
