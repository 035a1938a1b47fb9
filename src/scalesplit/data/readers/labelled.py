"""Arrays whose dimensions have names, as in NetCDF and Zarr; staggered grids included."""

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from scalesplit.data.naming import importance, velocity_axis
from scalesplit.data.readers import atmosphere, meshes
from scalesplit.data.readers.contents import MAX_CHANNELS, Contents, not_3d
from scalesplit.data.readers.dimensions import Dimensions
from scalesplit.data.readers.stored import Container, Stored

_NO_LENGTH = re.compile(r"degrees?_?(n|e|north|east)|[hk]?pa|m(illi)?bars?|dbar", re.IGNORECASE)


def is_labelled(arrays: Sequence[Stored]) -> bool:
    dimensions = Dimensions(arrays)
    return any(len(set(dimensions.of(array)) & set("xyz")) >= 2 for array in arrays)


def describe(container: Container, wanted: Sequence[str] | None) -> Contents:
    path, kind, arrays, attributes = container
    dimensions = Dimensions(arrays)
    points = meshes.meshes_in(arrays)
    others = (array for array in arrays if not meshes.is_position(array, points))
    spans = {array: [*map(dimensions.of(array).count, "xyz")] for array in others}
    fields = [array for array, counts in spans.items() if counts == [1, 1, 1] and not array.is_text]
    if not fields:
        raise not_3d(path, "2D data, with no variable over x, y and z")
    cells = [dimensions.of_cells(fields, axis, wanted) for axis in range(3)]
    lines = [dimensions.positions(name) for name in cells]
    for letter, mesh in points.items():
        lines["xyz".index(letter)] = meshes.mesh_line(path, mesh)
    # PALM's lowest level is the surface itself, not a cell.
    if surface := cells[2] == "zu_3d" and lines[2] is not None and lines[2][0] <= 0:
        lines[2] = np.asarray(lines[2])[1:]
    contents = Contents(path, kind, [], tuple(lines))
    contents.spacing = meshes.find_spacing(arrays, attributes)
    flat = (array for array, counts in spans.items() if sum(counts) >= 2 and array not in fields)
    contents.left_out = {array.name: "does not span x, y and z" for array in flat}
    timed = [array for array in fields if "t" in dimensions.of(array)]
    contents.averaged = all(
        re.search(r"time\w*: mean", a.text("cell_methods")) for a in timed or fields
    )
    leader = max(timed or fields, key=lambda array: importance(array.leaf, wanted))
    axes = {array: _axes(dimensions, array, leader) for array in fields}
    clock = leader.dimensions[axes[leader].index("t")] if "t" in axes[leader] else ""
    times, contents.epoch = _times(dimensions, clock, attributes)
    leaves, used = Counter(array.leaf for array in fields), set(cells)
    for array, letters in axes.items():
        name = array.leaf if leaves[array.leaf] == 1 else array.name
        own = [dimensions.along(array, letter) for letter in "xyz"]
        places = [
            dimensions.place(own[axis], cells[axis], lines[axis], velocity_axis(name) == axis)
            for axis in range(3)
        ]
        listed = array.dimensions[letters.find("c")] if "c" in letters else ""
        if (
            None in places
            or ("t" in letters and clock not in array.dimensions)
            or max(map(letters.count, "nt")) > 1
            or (array is not leader and dimensions.sizes.get(listed, 0) > MAX_CHANNELS)
        ):
            contents.left_out[name] = f"lies on other dimensions ({', '.join(array.dimensions)})"
            continue
        staggered, first = zip(*filter(None, places), strict=True)
        used.update(own)
        variable = array.variable(
            name,
            letters,
            times=times,
            static=bool(clock) and "t" not in letters,
            channels=_channel_names(dimensions.scales.get(listed), name) if listed else None,
            staggered=staggered,
            first=(*first[:2], -1 if surface and not staggered[2] else first[2]),
        )
        contents.variables.append(variable)
    if any("n" in variable.axes for variable in contents.variables):
        contents.trajectory_count = max(variable.count("n") for variable in contents.variables)
    # Zarr lists its arrays alphabetically.
    contents.ordered = kind != "Zarr" and len(used) == 3
    _read_attributes(contents, [dimensions.scales.get(name) for name in cells], attributes)
    atmosphere.add_what_the_solver_implies(contents, used)
    return contents


def _axes(dimensions: Dimensions, array: Stored, leader: Stored) -> str:
    """A further dimension counts frames or runs only if the leading field has it too."""
    letters = list(dimensions.of(array))
    for position, (name, size) in enumerate(zip(array.dimensions, array.shape, strict=True)):
        if letters[position] == "?":
            lists_channels = size == 3 or (name not in leader.dimensions and "t" in letters)
            counts = "n" if "t" in letters else "t"
            letters[position] = "_" if size == 1 else "c" if lists_channels else counts
    return "".join(letters)


def _channel_names(scale: Stored | None, variable: str) -> tuple[str, ...] | None:
    if scale is None or not scale.is_text:
        return None
    names = tuple(map(str, scale.array[(slice(None),)]))
    axes = [name.lower() for name in names]
    if sorted(axes) != list("xyz"):
        return names
    return None if axes == list("xyz") else tuple(f"{variable}_{axis}" for axis in axes)


def _times(
    dimensions: Dimensions, clock: str, attributes: Mapping[str, Any]
) -> tuple[np.ndarray | None, float | None]:
    for scale in map(dimensions.scales.get, (clock or "time", "time", "Time", "t")):
        if scale and not scale.is_text:
            return scale.times()
    stated = np.ravel(attributes.get("time", ""))
    return (stated.astype(np.float64) if stated.dtype.kind in "fiu" else None), None


def _read_attributes(
    contents: Contents, scales: list[Stored | None], attributes: Mapping[str, Any]
) -> None:
    flags = [scale.attributes.get("periodic") if scale else None for scale in scales]
    contents.periodic = tuple(
        None if flag is None else str(flag).lower() in ("1", "1.0", "true", "yes") for flag in flags
    )
    for scale in filter(None, scales):
        unit = scale.text("units")
        is_angle = unit.startswith("deg") and scale.leaf.startswith(("lon", "lat"))
        if is_angle or _NO_LENGTH.fullmatch(unit):
            contents.not_lengths = f"'{scale.leaf}' is in {unit}"
    numbers = json.loads(str(attributes.get("scalesplit_parameters", "{}")))
    contents.parameters = {name: np.ravel(value) for name, value in numbers.items()}
    contents.forcing = tuple(json.loads(str(attributes.get("scalesplit_forcing", "[]"))))
