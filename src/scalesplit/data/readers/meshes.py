"""Coordinates that are stored as lines, as the position of every point, or as a spacing."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from scalesplit.data.naming import plain
from scalesplit.data.readers.contents import Coordinates, LazyArray, not_3d
from scalesplit.data.readers.stored import Stored
from scalesplit.errors import ScaleSplitError

_NAME = re.compile(r"(?:grid|mesh|coord(?:inate)?s?|)([xyz])(?:s|c|coor|coords?|coordinates?)?")


def is_line(array: Stored) -> bool:
    """MATLAB stores a list as a row or a column."""
    return len(array.shape) <= 1 or (len(array.shape) == 2 and 1 in array.shape)


def _by_axis(arrays: Iterable[Stored]) -> dict[str, Stored]:
    return {name[1]: a for a in reversed([*arrays]) if (name := _NAME.fullmatch(plain(a.leaf)))}


def _lines(arrays: Sequence[Stored]) -> dict[str, Stored]:
    return _by_axis(array for array in arrays if array.shape and is_line(array))


def meshes_in(arrays: Sequence[Stored]) -> dict[str, Stored]:
    """The positions of all points. A lone Z is a field, unless nothing else gives that axis."""
    found, lines = _by_axis(array for array in arrays if len(array.shape) == 3), _lines(arrays)
    if len(found) < 3:
        found = {axis: found[axis] for axis in found.keys() - lines if len(found | lines) == 3}
    return found


def is_position(array: Stored, meshes: Mapping[str, Stored]) -> bool:
    """Whether it is one of `meshes`, or their like for the cells' corners."""
    return len(array.shape) == 3 and bool(_by_axis([array]).keys() & meshes)


def mesh_line(path: Path, mesh: Stored) -> np.ndarray:
    return mesh.positions(varying_line(path, mesh.array)[1])


def find_coordinates(path: Path, arrays: Sequence[Stored]) -> Coordinates:
    found = {axis: mesh_line(path, mesh) for axis, mesh in meshes_in(arrays).items()}
    found |= {axis: line.positions() for axis, line in _lines(arrays).items()}
    return tuple(map(found.get, "xyz"))


def stored_order(path: Path, arrays: Sequence[Stored], shapes: set[tuple[int, ...]]) -> str | None:
    """The order of the axes, where meshes of the shape of a field show it."""
    meshes = {axis: mesh for axis, mesh in meshes_in(arrays).items() if mesh.shape in shapes}
    order = {varying_line(path, mesh.array)[0]: axis for axis, mesh in meshes.items()}
    return "".join(order[axis] for axis in range(3)) if len(order) == 3 else None


def varying_line(path: Path, mesh: LazyArray) -> tuple[int, np.ndarray]:
    """The one axis along which a coordinate varies, and its values; judged on four planes."""
    indices = ([slice(None) if other == axis else 0 for other in range(3)] for axis in range(3))
    lines = [np.asarray(mesh[tuple(index)], dtype=np.float64) for index in indices]
    axis = int(np.argmax([np.ptp(line) for line in lines]))
    expected = np.broadcast_to(np.moveaxis(lines[axis][:, None, None], 0, axis), mesh.shape)
    if len(lines[axis]) < 2:
        raise not_3d(path, "2D data")
    for plane in np.linspace(0, mesh.shape[0] - 1, 4).astype(int).tolist():
        errors = np.abs(mesh[plane, slice(None), slice(None)] - expected[plane])
        if not errors.max() <= 1e-2 * np.abs(np.diff(lines[axis])).min():
            raise curved(path)
    return axis, lines[axis]


def curved(path: Path) -> ScaleSplitError:
    return ScaleSplitError(
        f"{path} holds a curved or turned grid; resample it to a grid along x, y and z."
    )


def find_spacing(
    arrays: Sequence[Stored], attributes: Mapping[str, Any]
) -> tuple[float | None, ...]:
    """From attributes or single numbers named dx, dy and dz. One alone is not enough."""
    stated = {key.lower(): np.ravel(attributes[key]) for key in attributes if len(key) == 2}
    single = (a for a in arrays if set(a.shape) <= {1} and re.fullmatch("(?i)d[xyz]", a.leaf))
    stated |= {array.leaf.lower(): array.positions() for array in single}
    steps = (stated.get(f"d{axis}", np.zeros(0)) for axis in "xyz")
    spacing = tuple(
        float(s[0]) if s.size == 1 and s.dtype.kind in "fiu" and s > 0 else None for s in steps
    )
    return spacing if spacing.count(None) < 2 else (None, None, None)
