"""Finding which arrays lie on the cells of one grid, which on its faces, and which elsewhere."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from scalesplit.data.naming import importance, is_geometry, velocity_axis
from scalesplit.data.readers.contents import Contents, Variable


def first_face(faces: np.ndarray, centres: np.ndarray) -> int | None:
    """0 if the first face lies before the first cell, 1 if after it; None if they are no faces."""
    if min(len(faces), len(centres)) < 2 or abs(len(faces) - len(centres)) > 1:
        return None
    first = int((faces[0] - centres[0]) / (centres[1] - centres[0]) > 0)
    inner = faces[1 - first :][: len(centres) - 1]
    shares = (inner - centres[: len(inner)]) / np.diff(centres)[: len(inner)]
    return first if np.all(np.abs(shares - 0.5) < 0.35) else None


def fit_together(files: Sequence[Contents], wanted: Sequence[str] | None) -> None:
    """Mark the arrays on faces that their own files could not tell, and leave out strangers."""
    for axis in range(3):
        _by_coordinates(files, axis)
    fields = [v for file in files for v in file.variables if not is_geometry(v.name)]
    grids = set(map(_lengths, files)) - {(0, 0, 0)}
    if fields and len(grids) < 2 and not any(any(v.staggered) or any(v.first) for v in fields):
        _by_shapes(files, {v.name: v.shape for v in reversed(fields)}, wanted)


def _by_coordinates(files: Sequence[Contents], axis: int) -> None:
    """A file for each variable, each with coordinates of its own."""
    sharing: dict[bytes, list[Contents]] = defaultdict(list)
    for file in files:
        if (line := file.coordinates[axis]) is not None and file.labelled:
            sharing[np.asarray(line, dtype=np.float64).tobytes()].append(file)
    names = {key: {v.name for f in group for v in f.variables} for key, group in sharing.items()}
    # The cells are where most variables lie, but for the velocity along this axis.
    keys = sorted(
        names, key=lambda key: (-sum(velocity_axis(n) != axis for n in names[key]), len(key))
    )
    for rank, key in enumerate(keys):
        others = (np.frombuffer(other) for other in keys[:rank] if not names[other] & names[key])
        for centres in others:
            if (first := first_face(np.frombuffer(key), centres)) is not None:
                for file in sharing[key]:
                    file.coordinates = _with(file.coordinates, axis, centres)
                    for variable in file.variables:
                        _put_on_faces(variable, axis, first)
                break


def _by_shapes(
    files: Sequence[Contents], shapes: dict[str, tuple[int, ...]], wanted: Sequence[str] | None
) -> None:
    """An array with one point more or less along an axis lies on the faces of the others' cells."""
    votes = Counter(shapes.values())
    lengths = sorted(max(map(_lengths, files)))

    def rank(name: str) -> tuple[float, ...]:
        shape = shapes[name]
        return importance(name, wanted), sorted(shape) == lengths, votes[shape], math.prod(shape)

    leader = shapes[max(shapes, key=rank)]
    near = [shape for shape in shapes.values() if np.abs(np.subtract(shape, leader)).max() <= 1]
    usual = [max(sorted(sizes), key=sizes.count) for sizes in zip(*near, strict=True)]
    cells = next((shape for shape in near if sorted(shape) == lengths), usual)
    for file in files:
        # Coordinates of the cells' edges.
        if lengths == sorted(size + 1 for size in cells):
            file.coordinates = tuple(
                None if line is None else (line[1:] + line[:-1]) / 2 for line in file.coordinates
            )
        kept = []
        for variable in file.variables:
            excess = np.subtract(shapes.get(variable.name, cells), cells)
            if np.abs(excess).max() > 1:
                size = " × ".join(map(str, variable.array.shape))
                file.left_out[variable.name] = f"is {size}, which fits no grid of the other fields"
                continue
            for axis in np.flatnonzero(excess).tolist():
                _put_on_faces(variable, axis, int(excess[axis] < 0))
            kept.append(variable)
        file.variables = kept


def _lengths(file: Contents) -> tuple[int, ...]:
    return tuple(0 if line is None else len(line) for line in file.coordinates)


def _put_on_faces(variable: Variable, axis: int, first: int) -> None:
    variable.staggered = _with(variable.staggered, axis, True)
    variable.first = _with(variable.first, axis, first)


def _with(values: tuple, axis: int, value: object) -> tuple:
    return (*values[:axis], value, *values[axis + 1 :])
