"""What every reader returns: named lazy arrays with labelled axes, and what the file says."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from scalesplit.errors import ScaleSplitError
from scalesplit.grid.grid import Shape

Index = tuple[int | slice, ...]
Coordinates = tuple[np.ndarray | None, ...]

MAX_AXIS = 2**20
MAX_CELLS = 2**37
MAX_FRAMES = 10**6
MAX_CHANNELS = 256
# An array of this many values is believed, however few bytes hold it.
ALWAYS_PLAUSIBLE = 2**30
# Where solids show in files that promise nothing about them.
IN_VALUES = ("fill", "zero")
NO_VOLUME = "holds no 3D array of real numbers; 2D, unstructured and complex data are not read."


class NoVolumeError(ScaleSplitError):
    """A sound file without 3D data. Beside files that have some, it is passed over."""


class LazyArray(Protocol):
    """Indexed by one integer or plain slice per axis; safe to read from any thread.

    One that can only be read a whole chunk at a time also has `chunks`, their shape. One that
    has a `dtype` of float32 is spared the search for digits that float32 would lose.
    """

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, index: Index, /) -> Any: ...


def _single(position: int) -> range:
    return range(position, position + 1)


def spans_of(index: Index, shape: tuple[int, ...]) -> tuple[list[range], Index]:
    """The box that `index` asks for, and the index that removes its integers' axes from the box."""
    spans = [
        range(size)[entry] if isinstance(entry, slice) else _single(range(size)[entry])
        for entry, size in zip(index, shape, strict=True)
    ]
    return spans, tuple(slice(None) if isinstance(entry, slice) else 0 for entry in index)


class Part:
    """A part of a lazy array. An integer in `index` removes its axis."""

    def __init__(self, array: LazyArray, index: Index) -> None:
        self._array, self.dtype = array, getattr(array, "dtype", np.float64)
        self._spans = [range(size)[entry] for size, entry in zip(array.shape, index, strict=True)]
        self.shape = tuple(len(span) for span in self._spans if isinstance(span, range))

    def __getitem__(self, index: Index) -> Any:
        entries = iter(index)
        spans = (span if isinstance(span, int) else span[next(entries)] for span in self._spans)
        return self._array[
            tuple(s if isinstance(s, int) else slice(s.start, s.stop) for s in spans)
        ]


@dataclass(eq=False)
class Variable:
    """One stored array. Readers complete it in place, so no two `Contents` may share one.

    `axes` has a letter for each of its axes: n trajectory, t time, c component, x, y, z, and _
    for an axis of length 1 that means nothing.
    """

    name: str
    array: LazyArray
    axes: str
    # Shaped (time,) or (trajectory, time). `numbers` order the frames where there are no times.
    times: np.ndarray | None = None
    numbers: np.ndarray | None = None
    static: bool = False
    # The names along the c axis, where it lists channels and not the components of one field.
    channels: tuple[str, ...] | None = None
    # Along a staggered axis, entry i lies on the low face of cell `first + i`.
    staggered: tuple[bool, ...] = (False, False, False)
    first: tuple[int, ...] = (0, 0, 0)
    fills: tuple[float, ...] = ()
    scale: float = 1.0
    offset: float = 0.0

    def count(self, letter: str) -> int:
        sizes = zip(self.axes, self.array.shape, strict=True)
        return math.prod(size for axis, size in sizes if axis == letter)

    @property
    def shape(self) -> Shape:
        return self.count("x"), self.count("y"), self.count("z")

    @property
    def is_precise(self) -> bool:
        """Whether its values may have more digits than float32 holds."""
        dtype = getattr(self.array, "dtype", np.float64)
        return self.offset != 0 or not np.can_cast(dtype, np.float32)


@dataclass(eq=False)
class Contents:
    """One file. None stands for what it does not say."""

    path: Path
    format: str
    variables: list[Variable]
    # Of the cell centres.
    coordinates: Coordinates = (None, None, None)
    periodic: tuple[bool | None, ...] = (None, None, None)
    # The side of the periodic box that the file is cut from; an axis that spans it is periodic.
    period: float | None = None
    # Set where the file holds whole trajectories, which no other file continues.
    trajectory_count: int | None = None
    # False where x, y, z is only a guess at the stored order.
    labelled: bool = True
    # True where the order of the variables was chosen, and is not just alphabetical.
    ordered: bool = False
    # Where to look for solids, in turn, if nothing else says: fill, zero, still or a file.
    mask: tuple[str, ...] = IN_VALUES
    # The date that times count from, in seconds.
    epoch: float | None = None
    # Set by `convert --coarse`. The static fields are then restricted too, and read as stored.
    fine_shape: Shape | None = None
    # Named numbers such as a viscosity: one value, or one for each trajectory.
    parameters: dict[str, np.ndarray] = field(default_factory=dict)
    # The fields that the file marks as prescribed.
    forcing: tuple[str, ...] = ()
    # What a prediction says of its origin, where `read_mark` cannot find that in one file.
    prediction: dict[str, Any] | None = None
    notes: list[str] = field(default_factory=list)
    # The arrays that are not read, each with a reason that follows its name.
    left_out: dict[str, str] = field(default_factory=dict)
    # Whether its fields are said to be averages over time.
    averaged: bool = False
    # Along the axes that have no coordinates.
    spacing: tuple[float | None, ...] = (None, None, None)
    # Why the coordinates are no lengths, so that --spacing must replace them.
    not_lengths: str | None = None


def require_sane(contents: Contents) -> None:
    """Refuse 2D data and sizes that no real file has, before anything is allocated for them."""
    path = contents.path
    for variable in list(contents.variables):
        if np.dtype(getattr(variable.array, "dtype", float)).kind not in "fiub":
            contents.left_out[variable.name] = "holds complex numbers or records, not real numbers"
            contents.variables.remove(variable)
    if not contents.variables:
        causes = (
            f"has no field to read: '{name}' {why}." for name, why in contents.left_out.items()
        )
        raise NoVolumeError(f"{path} {next(causes, NO_VOLUME)}")
    for variable in contents.variables:
        name, axes, shape = variable.name, variable.axes, variable.array.shape
        if len(axes) != len(shape):
            size = " × ".join(map(str, shape))
            raise ScaleSplitError(
                f"{path}: '{name}' is {size}, which does not fit the axes {axes}."
            )
        if (
            max(variable.shape) > MAX_AXIS
            or math.prod(variable.shape) > MAX_CELLS
            or variable.count("t") * variable.count("n") > MAX_FRAMES
            or variable.count("c") > MAX_CHANNELS
        ):
            raise absurd(path, name, shape)


def is_monotonic(positions: np.ndarray) -> bool:
    steps = np.diff(positions)
    return bool(np.isfinite(positions).all() and (np.all(steps > 0) or np.all(steps < 0)))


def not_3d(path: Path, what: str) -> NoVolumeError:
    return NoVolumeError(f"{path} holds {what}; only 3D grids along x, y and z are read.")


def absurd(path: Path, name: str, shape: tuple[int, ...]) -> ScaleSplitError:
    size = " × ".join(map(str, shape))
    return ScaleSplitError(f"{path}: its header claims an absurd size, {size}, for '{name}'.")


@contextmanager
def wrap_errors(path: Path) -> Iterator[None]:
    """Turn whatever a format's library raises on a bad file into one line that names it."""
    try:
        yield
    except ScaleSplitError:
        raise
    except (FileNotFoundError, PermissionError) as error:
        name = error.filename or path
        cause = "does not exist" if isinstance(error, FileNotFoundError) else "may not be read"
        raise ScaleSplitError(f"{name} {cause}.") from error
    except Exception as error:
        cause = " ".join(str(error).split())[:240] or type(error).__name__
        if isinstance(error, IndexError):
            cause = "its header is incomplete."
        raise ScaleSplitError(f"{path} is truncated, corrupt or unreadable: {cause}") from error


def require_plausible(path: Path, name: str, shape: tuple[int, ...], stored_bytes: int) -> None:
    """Refuse a large array that no compression could fit into the bytes on disk."""
    if math.prod(shape) > max(ALWAYS_PLAUSIBLE, 10_000 * stored_bytes):
        raise absurd(path, name, shape)
