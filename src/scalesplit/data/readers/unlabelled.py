"""Arrays that have only a name and a shape: NumPy files and HDF5 of no known layout."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from scalesplit.data.naming import plain
from scalesplit.data.options import ReadOptions
from scalesplit.data.readers.axis_guess import Naming, guess_axes, in_words
from scalesplit.data.readers.contents import (
    NO_VOLUME,
    Contents,
    Coordinates,
    NoVolumeError,
    Variable,
)
from scalesplit.data.readers.numbering import Numbered, number_names
from scalesplit.data.readers.stored import Stored


def describe(
    path: Path, kind: str, arrays: Sequence[Stored], options: ReadOptions, naming: Naming
) -> list[Contents]:
    """Numbered groups are frames, or trajectories if they hold several frames each."""
    numeric = [array for array in arrays if not array.is_text]
    clocks = {array.name.rpartition("/")[0]: array for array in numeric if is_clock(array)}
    volumes = [array for array in numeric if array.shape[2:] and not _is_mesh(array, naming)]
    coordinates = find_coordinates(numeric)
    flat = coordinates[2] is None and all(values is not None for values in coordinates[:2])
    if flat or not volumes:
        raise NoVolumeError(f"{path} {NO_VOLUME}")
    names = _names(volumes)
    numbers = sorted({number for _, number in names.values() if number is not None})
    fellows: dict[tuple[int, ...], set[str]] = defaultdict(set)
    for array in volumes:
        fellows[array.shape].update([names[array.name].label] if array.name else naming.fellows)
    runs: dict[float, list[Variable]] = defaultdict(list)
    shared, notes = [], set()
    for array in volumes:
        name, number = names[array.name]
        times = _times(array, clocks, number, numbers)
        framed, label = naming.is_frame or number is not None, name or naming.label
        axes = guess_axes(path, label, array.shape, options, times, framed, fellows[array.shape])
        if len(axes) > 3 and len(options.axes or "") <= 3:
            notes.add(f"Arrays of {len(axes)} axes are read as {in_words(axes)} (--axes sets it).")
        if not clocks and "t" in axes and array.shape[axes.index("t")] > 1:
            times = None  # One time in an attribute is not that of several frames.
        variable = Variable(name, array.array, axes, times, **array.decoding)
        if number is None:
            shared.append(variable)
        elif "t" in axes:
            runs[number].append(variable)
        else:
            runs[-1].append(replace(variable, numbers=np.array([number])))
    if runs or any("t" in variable.axes for variable in shared):
        shared = [replace(variable, static="t" not in variable.axes) for variable in shared]
    return [
        Contents(
            path,
            kind,
            variables,
            coordinates,
            trajectory_count=max((v.count("n") for v in variables if "n" in v.axes), default=None),
            labelled=False,
            notes=sorted(notes),
        )
        for variables in [runs[number] + shared for number in sorted(runs)] or [shared]
    ]


def is_clock(array: Stored) -> bool:
    names = "t", "time", "times", "tcoordinate", "simtime"
    return _is_line(array) and not array.is_text and _leaf(array) in names


def _is_line(array: Stored) -> bool:
    """MATLAB stores a list as a row or a column."""
    return len(array.shape) <= 1 or (len(array.shape) == 2 and 1 in array.shape)


def _is_mesh(array: Stored, naming: Naming) -> bool:
    """Whether it is x, y or z at every point. Alone in a file, only beside the other two."""
    if array.name:
        return _leaf(array) in tuple("xyz")
    return plain(naming.label) in tuple("xyz") and set("xyz") <= set(map(plain, naming.fellows))


def _leaf(array: Stored) -> str:
    return plain(array.name.rpartition("/")[2])


def _names(volumes: Sequence[Stored]) -> dict[str, Numbered]:
    """Each array's name without its groups, and its frame number if it has one."""
    numbered = number_names([array.name for array in volumes])
    families = Counter(label for label, _ in numbered.values())
    names = {}
    for path, (label, number) in numbered.items():
        leaf = path.rpartition("/")[2]
        if not any(map(str.isdigit, leaf)):
            names[path] = Numbered(leaf, number if families[label] > 1 else None)
        # A few short numbers tell tracers apart (s1, s2), not frames.
        elif families[label] > 3 or leaf.isdigit() or leaf[-2:].isdigit():
            names[path] = Numbered(label.rpartition("/")[2], number)
        else:
            names[path] = Numbered(leaf, None)
    # Arrays of one name in groups that are not numbered are different fields.
    repeats = Counter(names.values())
    return {
        path: name if repeats[name] == 1 else Numbered(numbered[path].label, name.number)
        for path, name in names.items()
    }


def _times(
    array: Stored, clocks: Mapping[str, Stored], number: float | None, numbers: list[float]
) -> np.ndarray | None:
    clock = clocks.get(array.name.rpartition("/")[0]) or clocks.get("")
    if clock is None and len(clocks) == 1:
        (clock,) = clocks.values()
    if clock is None:
        return np.array([array.attributes["time"]]) if "time" in array.attributes else None
    times = np.ravel(clock.values())
    if number is not None and len(clocks) == 1 and len(times) == len(numbers):
        return times[[numbers.index(number)]]
    return times


def find_coordinates(arrays: Sequence[Stored]) -> Coordinates:
    """From 1D arrays named after the axes, or from 3D ones that vary along one axis only."""
    found: dict[str, np.ndarray] = {}
    for array in arrays:
        axis = re.fullmatch(r"(?:grid)?([xyz])(?:s|c|coor|coords?|coordinates?)?", _leaf(array))
        if axis and axis[1] not in found:
            if len(array.shape) == 3:
                found[axis[1]] = _varying_line(array)
            elif array.shape and _is_line(array):
                found[axis[1]] = np.ravel(array.values())
    return tuple(map(found.get, "xyz"))


def _varying_line(mesh: Stored) -> np.ndarray:
    lines = (
        np.asarray(mesh.array[tuple(slice(None) if other == axis else 0 for other in range(3))])
        for axis in range(3)
    )
    return max(lines, key=np.ptp).astype(np.float64)
