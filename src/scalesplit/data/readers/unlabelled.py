"""Arrays that have only a name and a shape: NumPy files and HDF5 of no known layout."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from scalesplit.data.naming import importance, plain
from scalesplit.data.options import ReadOptions
from scalesplit.data.readers import meshes
from scalesplit.data.readers.axis_guess import Naming, UnclearAxesError, guess_axes, in_words
from scalesplit.data.readers.contents import NO_VOLUME, Contents, NoVolumeError, Variable
from scalesplit.data.readers.numbering import Numbered, number_names
from scalesplit.data.readers.stored import Container, Stored


def describe(container: Container, options: ReadOptions, naming: Naming) -> list[Contents]:
    """Numbered groups are frames, or trajectories if they hold several frames each."""
    path, kind, arrays, attributes = container
    numeric = [array for array in arrays if not array.is_text]
    clocks = {array.name.rpartition("/")[0]: array for array in numeric if is_clock(array)}
    points = meshes.meshes_in(numeric)
    volumes = [a for a in numeric if a.shape[2:] and not meshes.is_position(a, points)]
    # Alone in a file, x is a mesh only beside y and z.
    if plain(naming.label) in tuple("xyz") and set("xyz") <= set(map(plain, naming.fellows)):
        volumes = [array for array in volumes if array.name]
    coordinates = meshes.find_coordinates(path, numeric)
    if not volumes or [line is None for line in coordinates] == [False, False, True]:
        raise NoVolumeError(f"{path} {NO_VOLUME}")
    names = _names(volumes)
    numbers = sorted({number for _, number in names.values() if number is not None})
    fellows: dict[tuple[int, ...], set[str]] = defaultdict(set)
    for array in volumes:
        fellows[array.shape].update([names[array.name].label] if array.name else naming.fellows)
    shapes = {shape[end - 3 : end] for shape in fellows for end in (len(shape), len(shape) - 1)}
    order = None if options.axes else meshes.stored_order(path, numeric, shapes)
    runs: dict[float, list[Variable]] = defaultdict(list)
    about = Contents(path, kind, [], coordinates, labelled=order is not None)
    for array in volumes:
        name, number = names[array.name]
        times = _times(array, clocks, number, numbers)
        label = name or naming.label
        own = Naming(label, naming.is_frame or number is not None, fellows[array.shape])
        try:
            axes = guess_axes(array.shape, own, options, times)
        except UnclearAxesError as error:
            about.left_out[label] = f"is {' × '.join(map(str, array.shape))}, {error}"
            if importance(label, options.fields) > 1:
                raise NoVolumeError(f"{path}: '{label}' {about.left_out[label]}.") from None
            continue
        if len(axes) > 3 and len(options.axes or "") <= 3:
            about.notes.append(
                f"Arrays of {len(axes)} axes are read as {in_words(axes)} (--axes sets it)."
            )
        if not clocks and "t" in axes and array.shape[axes.index("t")] > 1:
            times = None  # One time in an attribute is not that of several frames.
        variable = array.variable(name, axes.replace("xyz", order or "xyz"), times=times)
        if number is None:
            about.variables.append(variable)
        elif "t" in axes:
            runs[number].append(variable)
        else:
            runs[-1].append(replace(variable, numbers=np.array([number])))
    about.spacing = meshes.find_spacing(numeric, attributes)
    about.epoch = next((clock.times()[1] for clock in clocks.values()), None)
    has_frames = bool(runs) or any("t" in variable.axes for variable in about.variables)
    contents = []
    for variables in [runs[number] for number in sorted(runs)] or [[]]:
        variables += [replace(v, static=has_frames and "t" not in v.axes) for v in about.variables]
        count = max((v.count("n") for v in variables if "n" in v.axes), default=None)
        contents.append(replace(about, variables=variables, trajectory_count=count))
    return contents


def is_clock(array: Stored) -> bool:
    names = "t", "time", "times", "tcoordinate", "simtime"
    return meshes.is_line(array) and not array.is_text and plain(array.leaf) in names


def _names(volumes: Sequence[Stored]) -> dict[str, Numbered]:
    """Each array's name without its groups, and its frame number if it has one."""
    numbered = number_names([array.name for array in volumes])
    families = Counter(label for label, _ in numbered.values())
    names = {}
    for path, (label, number) in numbered.items():
        leaf, stem = path.rpartition("/")[2], label.rpartition("/")[2]
        if leaf == stem or not any(map(str.isdigit, leaf)):
            names[path] = Numbered(leaf, number if families[label] > 1 else None)
        # A few short numbers tell tracers apart (s1, s2), not frames.
        elif families[label] > 3 or leaf.isdigit() or leaf[-2:].isdigit():
            names[path] = Numbered(stem, number)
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
    times, _ = clock.times()
    if number is not None and len(clocks) == 1 and len(times) == len(numbers):
        return times[[numbers.index(number)]]
    return times
