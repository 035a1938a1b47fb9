"""Telling which stored times are one time, and which frames a restart has replaced."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from scalesplit.data import timing
from scalesplit.data.storage.boxes import Piece
from scalesplit.errors import ScaleSplitError


class Entry(NamedTuple):
    time: float
    # The first time of its array.
    start: float
    piece: Piece


class TimesError(ScaleSplitError):
    """The stored times cannot order the frames."""


def distinct_times(entries: Sequence[Entry]) -> np.ndarray:
    """Files may round one time differently, but never by much of the shortest step."""
    distinct = np.unique([entry.time for entry in entries])
    intervals = np.diff(distinct)
    noise = 1e-14 * np.abs(distinct).max()
    steps = [
        abs(later.time - earlier.time)
        for series in _series(entries)
        for earlier, later in itertools.pairwise(series)
        if later.piece.step or later.piece.variable.count("t") == 1
    ]
    shortest = min((step for step in steps if step > noise), default=np.inf)
    limit = min(1e-3 * intervals.max(initial=0), 0.25 * shortest)
    rounding = np.minimum(2e-7 * np.abs(distinct[1:]), limit)
    return distinct[np.concatenate([[True], intervals > rounding])]


def drop_replaced(entries: Sequence[Entry], note: Callable[[str], None]) -> list[Entry]:
    """Where a restart writes between the old times, the old frames from its start on go."""
    dropped: set[int] = set()
    for series in _series(entries):
        kept: list[list[Entry]] = []
        for later in _stretches(series):
            new = {entry.time for entry in later}
            first, last = later[0].time, later[-1].time
            for earlier in kept if len(later) > 1 else ():
                if earlier[-1].time <= first or not any(
                    first < entry.time < last and entry.time not in new for entry in earlier
                ):
                    continue
                old, restart = earlier[0].piece.path, later[0].piece.path
                if earlier[-1].time > last or sum(entry.time < first for entry in earlier) < 2:
                    raise TimesError(
                        f"The times from {first:.12g} on in {restart} fall between earlier ones "
                        f"in {old.name}, and not as a restart's would; choose the files with "
                        "--select, or give each run a folder."
                    )
                note(
                    f"{restart} restarts at time {first:.12g}; the earlier frames from then on "
                    "are left out."
                )
                while earlier[-1].time >= first:
                    dropped.add(id(earlier.pop()))
            kept.append(later)
    return [entry for entry in entries if id(entry) not in dropped]


def _series(entries: Sequence[Entry]) -> list[list[Entry]]:
    """The entries of each variable and place, in the order in which they were written."""

    def written(entry: Entry) -> float:
        variable = entry.piece.variable
        numbered = variable.numbers is not None and variable.count("t") == 1
        return float(variable.numbers.flat[0]) if numbered else entry.start  # type: ignore[union-attr]

    series: dict[object, list[Entry]] = defaultdict(list)
    for entry in sorted(entries, key=written):
        series[entry.piece.variable.name, entry.piece.bounds].append(entry)
    return list(series.values())


def _stretches(series: list[Entry]) -> Iterator[list[Entry]]:
    """Runs of increasing times without a gap."""
    times = np.array([entry.time for entry in series])
    backwards = np.flatnonzero(np.diff(times) <= 0) + 1
    for rising in np.split(np.arange(len(times)), backwards):
        gaps = np.flatnonzero(timing.gaps(times[rising])) + 1 if len(backwards) else backwards
        for indices in np.split(rising, gaps):
            yield [series[index] for index in indices]
