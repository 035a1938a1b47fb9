"""What all of VTK's files share: arrays on points or cells, x varying fastest, and ghosts."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np

from scalesplit.data.naming import importance
from scalesplit.data.readers import meshes
from scalesplit.data.readers.contents import (
    Contents,
    Index,
    LazyArray,
    NoVolumeError,
    Part,
    Variable,
    not_3d,
)

# Arrays shaped (z, y, x, component), by name.
Arrays = Mapping[str, LazyArray]

_ALL = slice(None)
_BOOKKEEPING = ("vtkGhostType", "vtkGhostLevels", "vtkOriginalPointIds", "vtkOriginalCellIds")
# The bits of vtkGhostType: a copy of another piece's value, and a blanked point or cell.
_DUPLICATE, _HIDDEN = 1, (2, 32)


def unstructured(path: Path, kind: str) -> NoVolumeError:
    return NoVolumeError(
        f"{path} holds an unstructured mesh ({kind}); resample it to a grid, as ParaView's "
        "Resample To Image does."
    )


def require_volume(path: Path, sizes: Sequence[int]) -> None:
    if min(sizes) < 2:
        raise not_3d(path, f"2D data ({' × '.join(map(str, sizes))} points)")


def image_lines(
    path: Path, origin: Sequence, spacing: Sequence, extent: Sequence[int], direction: Sequence
) -> list[np.ndarray]:
    turn = np.reshape(direction, (3, 3))
    if not np.allclose(np.abs(turn), np.eye(3)):
        raise meshes.curved(path)
    counts = (np.arange(first, last + 1) for first, last in np.reshape(extent, (3, 2)))
    return [origin[axis] + turn[axis, axis] * spacing[axis] * n for axis, n in enumerate(counts)]


def lines_of(path: Path, points: LazyArray) -> list[np.ndarray]:
    """The coordinates of a structured grid, if it is rectilinear."""
    found = [meshes.varying_line(path, Part(points, (_ALL, _ALL, _ALL, c))) for c in range(3)]
    if [axis for axis, _ in found] != [2, 1, 0]:
        raise meshes.curved(path)
    return [line for _, line in found]


def contents_of(
    path: Path,
    lines: Sequence[np.ndarray],
    sides: Sequence[Arrays],
    field_data: Mapping[str, np.ndarray],
    wanted: Sequence[str] | None,
) -> Contents:
    """Of `sides`, the point and the cell data, it takes the one that matters more."""
    fields = [{name: side[name] for name in side if name not in _BOOKKEEPING} for side in sides]

    def worth(side: Arrays) -> tuple[int, int]:
        components = sum(array.shape[3] for array in side.values())
        return max((importance(name, wanted) for name in side), default=0), components

    on_cells = int(worth(fields[1]) >= worth(fields[0]))
    kept = fields[on_cells]
    lines = [(line[1:] + line[:-1]) / 2 if on_cells else line for line in lines]
    owned, hidden = _ghosts(sides, on_cells)
    if hidden is not None:
        kept = {name: _Blanked(array, hidden) for name, array in kept.items()}
    if owned != [_ALL] * 3:
        kept = {name: Part(array, (*owned, _ALL)) for name, array in kept.items()}
    lines = [line[span] for line, span in zip(lines, owned[::-1], strict=True)]
    stated = {name.lower(): values for name, values in field_data.items()}
    times = next((stated[name][:1] for name in ("timevalue", "time") if name in stated), None)
    fills = () if hidden is None else (np.nan,)
    # Our own files repeat their static fields in every frame, and mark them.
    variables = [
        Variable(name, array, "zyxc", times, static=f"static:{name}" in field_data, fills=fills)
        for name, array in kept.items()
    ]
    contents = Contents(path, "VTK", variables, tuple(lines), ordered=True)
    contents.forcing = tuple(name for name in kept if f"forcing:{name}" in field_data)
    marked = [name for name in field_data if name.startswith("parameter:")]
    contents.parameters = {name.partition(":")[2]: field_data[name] for name in marked}
    if len(flags := stated.get("periodic", stated.get("periodicity", np.zeros(0)))) == 3:
        contents.periodic = tuple(map(bool, flags))
    reason = f"lies on the {'points' if on_cells else 'cells'}, unlike the other fields"
    contents.left_out = {name: reason for name in fields[1 - on_cells] if name not in kept}
    return contents


def _ghosts(sides: Sequence[Arrays], on_cells: int) -> tuple[list[slice], np.ndarray | None]:
    """The box that a piece owns, and its blanked points or cells."""
    owned, hidden = [_ALL] * 3, np.zeros((), dtype=bool)
    for of_cells, side in enumerate(sides):
        for name in side.keys() & _BOOKKEEPING[:2]:
            flags = np.asarray(side[name][_ALL, _ALL, _ALL, 0]).astype(np.uint8)
            flags = flags if name == "vtkGhostType" else np.minimum(flags, _DUPLICATE)
            own, blank = flags & _DUPLICATE == 0, flags & _HIDDEN[of_cells] != 0
            # Neighbours share points, so copied points do not tell which cells are copies.
            if of_cells >= on_cells and own.any() and not own.all():
                layers = (
                    np.flatnonzero(own.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1))
                )
                owned = [slice(int(n[0]), int(n[-1]) + 1 + of_cells - on_cells) for n in layers]
            if of_cells != on_cells:
                # One blanked corner hides a cell, and a point is hidden once all its cells are.
                padded = np.pad(blank, of_cells, mode="edge")
                around = np.lib.stride_tricks.sliding_window_view(padded, (2, 2, 2))
                blank = (np.all if of_cells else np.any)(around, axis=(3, 4, 5))
            hidden = hidden | blank
    return owned, _shared(hidden.tobytes()).reshape(hidden.shape) if hidden.any() else None


@lru_cache(maxsize=64)
def _shared(flags: bytes) -> np.ndarray:
    """One copy for all the frames that are blanked alike."""
    return np.frombuffer(flags, dtype=bool)


class _Blanked:
    def __init__(self, array: LazyArray, hidden: np.ndarray) -> None:
        self._array, self._hidden, self.shape = array, hidden, array.shape

    def __getitem__(self, index: Index) -> np.ndarray:
        hidden = np.broadcast_to(self._hidden[..., None], self.shape)
        return np.where(hidden[index], np.nan, self._array[index])
