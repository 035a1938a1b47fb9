"""Reading a box of one frame: joining pieces, decoding values, moving faces to cell centres."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import Float
from numpy.typing import DTypeLike

from scalesplit.data.naming import Source
from scalesplit.data.readers.contents import Variable, wrap_errors
from scalesplit.grid.grid import Periodicity
from scalesplit.grid.regions import Region, extent

Values = Float[np.ndarray, "channel x y z"]


@dataclass(frozen=True, slots=True)
class Piece:
    """One time of one variable, placed in the whole grid."""

    path: Path
    variable: Variable
    sample: int
    step: int
    # The cells that it fills.
    box: Region
    # Axes stored with decreasing coordinates.
    flipped: tuple[bool, ...]

    def covers(self, region: Region) -> bool:
        spans = zip(region, self.box, strict=True)
        return all(held.start <= span.start and span.stop <= held.stop for span, held in spans)

    @property
    def bounds(self) -> tuple[tuple[int, int], ...]:
        """The box as a key, which slices cannot be before Python 3.12."""
        return tuple((span.start, span.stop) for span in self.box)


# The pieces of each variable at one time.
Frame = Mapping[str, Sequence[Piece]]


def read_box(
    frame: Frame,
    sources: Sequence[Source],
    region: Region,
    periodic: Periodicity | None,
    face_fill: float = 0.0,
    dtype: DTypeLike = np.float32,
) -> Values:
    """Cells that hold a fill value, or that no piece covers, come back as NaN.

    A filled face is a wall and counts as `face_fill`. With `periodic` None, staggered values
    stay on their faces.
    """
    values = np.empty((len(sources), *extent(region)), dtype=dtype)
    current, stored = None, values
    with np.errstate(over="ignore"):
        for channel, (name, component) in enumerate(sources):
            if name != current:
                current, stored = name, _read_variable(frame.get(name), region, periodic, face_fill)
            values[channel] = np.nan if name not in frame else stored[component]
    return values


def _read_variable(
    pieces: Sequence[Piece] | None, region: Region, periodic: Periodicity | None, face_fill: float
) -> Values:
    if pieces is None:
        return np.empty((0, 0, 0, 0))
    staggered = pieces[0].variable.staggered
    if not any(staggered):
        return _join(pieces, region, np.nan)
    if periodic is None:
        return _join(pieces, region, face_fill)
    axes = [axis for axis in range(3) if staggered[axis]]
    return _collocate(pieces, region, axes, periodic, face_fill)


def _collocate(
    pieces: Sequence[Piece], region: Region, axes: list[int], periodic: Periodicity, fill: float
) -> Values:
    """Average the two faces of each cell. A face beyond the end wraps round, or repeats."""
    if not axes:
        return _join(pieces, region, fill)
    axis, others = axes[0], axes[1:]

    def faces(start: int, stop: int) -> Values:
        x, y, z = (slice(start, stop) if index == axis else region[index] for index in range(3))
        return _collocate(pieces, (x, y, z), others, periodic, fill)

    low = min(piece.box[axis].start for piece in pieces)
    high = max(piece.box[axis].stop for piece in pieces)
    start, stop = region[axis].start, region[axis].stop + 1
    parts = [faces(max(start, low), min(stop, high))]
    if start < low:
        parts.insert(0, faces(high - 1, high) if periodic[axis] else faces(low, low + 1))
    if stop > high:
        parts.append(faces(low, low + 1) if periodic[axis] else faces(high - 1, high))
    dtype = np.result_type(np.float32, *parts)
    both = np.moveaxis(np.concatenate(parts, axis=axis + 1, dtype=dtype), axis + 1, 0)
    if np.isnan(fill):
        # Only a cell closed on both sides counts as filled.
        return np.moveaxis(np.fmax(both[:-1], both[1:]), 0, axis + 1)
    return np.moveaxis(0.5 * (both[:-1] + both[1:]), 0, axis + 1)


def _join(pieces: Sequence[Piece], region: Region, fill: float) -> Values:
    joined = None
    for piece in pieces:
        if piece.covers(region):
            return _read_piece(piece, region, fill)
        x, y, z = (
            slice(max(wanted.start, held.start), min(wanted.stop, held.stop))
            for wanted, held in zip(region, piece.box, strict=True)
        )
        if joined is None:
            dtype = np.float64 if piece.variable.is_precise else np.float32
            joined = np.full((piece.variable.count("c"), *extent(region)), np.nan, dtype)
        if min(extent((x, y, z))) > 0:
            inside = (
                slice(part.start - wanted.start, part.stop - wanted.start)
                for part, wanted in zip((x, y, z), region, strict=True)
            )
            joined[:, *inside] = _read_piece(piece, (x, y, z), fill)
    assert joined is not None
    return joined


def _read_piece(piece: Piece, region: Region, fill: float) -> Values:
    variable = piece.variable
    entries: dict[str, int | slice] = {"n": piece.sample, "t": piece.step, "c": slice(None), "_": 0}
    for axis, span, held, flipped in zip("xyz", region, piece.box, piece.flipped, strict=True):
        if flipped:
            entries[axis] = slice(held.stop - span.stop, held.stop - span.start)
        else:
            entries[axis] = slice(span.start - held.start, span.stop - held.start)
    with wrap_errors(piece.path):
        stored = np.asarray(variable.array[tuple(entries[axis] for axis in variable.axes)])
        kept = [axis for axis in variable.axes if axis in "cxyz"]
        stored = stored.transpose(sorted(range(len(kept)), key=kept.__getitem__))
        stored = stored.reshape(-1, *extent(region))
    if any(piece.flipped):
        stored = np.flip(stored, tuple(axis + 1 for axis in range(3) if piece.flipped[axis]))
    values = stored
    if variable.scale != 1 or variable.offset != 0:
        values = stored * np.float64(variable.scale) + variable.offset
    for marker in variable.fills:
        filled = np.isnan(stored) if math.isnan(marker) else stored == float(marker)
        if filled.any():
            values = np.where(filled, np.float32(fill), values)
    return values
