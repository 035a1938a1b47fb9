"""Naming the missing, non-finite, empty and repeated frames of one trajectory."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from scalesplit.data import timing
from scalesplit.data.checks.summaries import Summary
from scalesplit.data.dataset import Dataset
from scalesplit.data.fields import VELOCITY
from scalesplit.data.notes import listing
from scalesplit.data.storage.assembly import Pieces

# Exact zeros in this share of the cells are no accident.
_ZERO_SHARE = 2e-3


@dataclass(frozen=True)
class Diagnostic:
    """A problem stops training; other findings are only told."""

    kind: str
    message: str
    is_problem: bool = True


def find_bad_frames(
    data: Dataset, trajectory: int, summaries: Sequence[Summary]
) -> list[Diagnostic]:
    """Each frame is named for its first fault only, since one fault brings others with it."""
    frames = data.store.trajectory(trajectory).frames
    faults: dict[int, tuple[str, str]] = {}
    for index, kind, text in (
        *_missing(data, frames),
        *_without_values(data, summaries),
        *_zero_pieces(data, summaries),
        *_duplicates(summaries),
    ):
        faults.setdefault(index, (kind, text))
    where = f" of trajectory {trajectory}" if data.trajectory_count > 1 else ""
    remedy = _remedy(sorted(faults), len(frames)) if data.store.options.frames is None else ""
    findings = []
    for kind in dict.fromkeys(kind for kind, _ in faults.values()):
        first, *others = sorted(index for index in faults if faults[index][0] == kind)
        files = [piece.path.name for pieces in frames[first].values() for piece in pieces]
        file = f" ({files[0]})" if len(set(files)) == 1 and data.origin is not None else ""
        likewise = f"; likewise frame{'s' * (len(others) > 1)} {listing(others)}" if others else ""
        message = f"Frame {first}{where}{file} {faults[first][1]}{likewise}{remedy}."
        findings.append(Diagnostic(kind, message))
    times = data.times(trajectory)
    for index in np.flatnonzero(timing.gaps(times)).tolist():
        message = (
            f"Frames are missing between frames {index} and {index + 1}{where} (times "
            f"{times[index]:.12g} and {times[index + 1]:.12g}); pairs across this gap are left out."
        )
        findings.append(Diagnostic("gap", message, is_problem=False))
    return findings + list(_always_still(data, summaries, where))


def _remedy(bad: list[int], count: int) -> str:
    """A run that starts from rest, or was cut off, needs only its ends trimmed."""
    good = sorted(set(range(count)) - set(bad))
    if len(good) < 2 or good[-1] - good[0] >= len(good):
        return ""
    stop = good[-1] + 1 if good[-1] + 1 < count else ""
    return f"; --frames {good[0]}:{stop} keeps the good frames"


Fault = tuple[int, str, str]


def _missing(data: Dataset, frames: Sequence[Pieces]) -> Iterator[Fault]:
    names = dict.fromkeys(name for name, _ in data.store.moving.sources)
    for index, frame in enumerate(frames):
        for name in names:
            if name not in frame:
                yield index, "missing", f"is missing '{name}'"
            elif not _covers(frame, name, data):
                yield index, "missing", f"is missing a piece of '{name}'"


def _covers(frame: Pieces, name: str, data: Dataset) -> bool:
    """Whether the pieces fill the grid, tested on the coarse mesh that their edges form."""
    boxes = [piece.box for piece in frame[name]]
    staggered = frame[name][0].variable.staggered
    edges = []
    for axis, size in enumerate(data.shape):
        # The face at one end of a staggered axis need not be stored.
        start = int(staggered[axis])
        bounds = {bound for box in boxes for bound in (box[axis].start, box[axis].stop)}
        edges.append(sorted({start} | {bound for bound in bounds if start < bound < size}))
    covered = np.zeros([len(cuts) for cuts in edges], dtype=bool)
    for box in boxes:
        spans = (
            np.searchsorted(edges[axis], [box[axis].start, box[axis].stop]) for axis in range(3)
        )
        covered[tuple(slice(*span) for span in spans)] = True
    return bool(covered.all())


def _without_values(data: Dataset, summaries: Sequence[Summary]) -> Iterator[Fault]:
    for index, summary in enumerate(summaries):
        if summary.non_finite.any():
            channel = int(summary.non_finite.argmax())
            count = summary.non_finite[channel]
            yield (
                index,
                "non_finite",
                f"has NaN, infinite or unwritten values in {data.channels[channel]} "
                f"({count} cell{'s' * int(count > 1)})",
            )
        elif not (summary.minimum.any() or summary.maximum.any()):
            yield index, "zero", "is all zeros, as if it was never written"
        elif np.array_equal(summary.minimum, summary.maximum):
            yield index, "constant", "is constant: it has the same values in every cell"


def _zero_pieces(data: Dataset, summaries: Sequence[Summary]) -> Iterator[Fault]:
    """Zeros that come and go. Those of a tracer that spreads, or that starts late, are real."""
    shares = np.array([summary.zeros for summary in summaries]) / math.prod(data.shape)
    for field, share in zip(data.fields, shares.T, strict=True):
        extra = share > share.min() + _ZERO_SHARE
        if field.name == VELOCITY:
            suspect = extra.mean() <= 0.5 or share.min() < _ZERO_SHARE
        else:
            suspect = extra.mean() <= 0.5 and share.min() < _ZERO_SHARE
            extra[: extra.argmin()] = False
        for index in np.flatnonzero(extra & suspect):
            text = f"is zero in {share[index]:.1%} of {field.name}, as if a piece were missing"
            yield int(index), "zero_piece", text


def _duplicates(summaries: Sequence[Summary]) -> Iterator[Fault]:
    prints = [summary.fingerprint for summary in summaries]
    period = len(set(prints))
    # A flow that returns to its start and goes round again has no false pair.
    if period > 2 and prints[period:] == prints[:-period]:
        return
    first: dict[bytes, int] = {}
    for index, fingerprint in enumerate(prints):
        if first.setdefault(fingerprint, index) != index:
            yield index, "duplicate", f"is a duplicate of frame {first[fingerprint]}"


def _always_still(data: Dataset, summaries: Sequence[Summary], where: str) -> Iterator[Diagnostic]:
    """More cells at rest in every frame than two walls explain."""
    for number, field in enumerate(data.fields):
        share = min(summary.zeros[number] for summary in summaries) / math.prod(data.shape)
        if field.name == VELOCITY and 2 / min(data.shape) < share < 1:
            message = (
                f"The velocity is zero in {share:.1%} of the cells in every frame{where}: if they "
                "are solids, add --mask still; if not, a piece of the data is missing."
            )
            yield Diagnostic("still_cells", message, is_problem=False)
