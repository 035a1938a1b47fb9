"""What VTK's legacy and XML files share: arrays on points or cells, x varying fastest."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from scalesplit.data.readers.contents import Contents, LazyArray, Variable
from scalesplit.errors import ScaleSplitError

# Arrays shaped (z, y, x, component), by name.
Arrays = Mapping[str, LazyArray]

_BOOKKEEPING = ("vtkGhostType", "vtkGhostLevels", "vtkOriginalPointIds", "vtkOriginalCellIds")


def unstructured(path: Path, kind: str) -> ScaleSplitError:
    return ScaleSplitError(
        f"{path} holds an unstructured mesh ({kind}); resample it to a grid, as ParaView's "
        "Resample To Image does."
    )


def require_volume(path: Path, sizes: Sequence[int]) -> None:
    if min(sizes) < 2:
        size = " × ".join(map(str, sizes))
        raise ScaleSplitError(f"{path} holds 2D data ({size} points); only 3D grids are read.")


def lines_of(path: Path, points: LazyArray) -> list[np.ndarray]:
    """The coordinates of a structured grid, if it is rectilinear; judged on six of its planes."""
    lines = []
    for axis in range(3):
        along = tuple(slice(None) if other == 2 - axis else 0 for other in range(3))
        lines.append(np.asarray(points[*along, axis], dtype=np.float64))
    for plane in np.unique(np.linspace(0, len(lines[2]) - 1, 6).astype(int)).tolist():
        stored = np.asarray(points[plane, slice(None), slice(None), slice(None)])
        expected = lines[0], lines[1][:, None], lines[2][plane]
        for axis, line in enumerate(lines):
            tolerance = 1e-2 * np.abs(np.diff(line)).min()
            if not np.abs(stored[..., axis] - expected[axis]).max() < tolerance:
                raise ScaleSplitError(
                    f"{path} holds a curved or turned grid; only grids along x, y and z are read."
                )
    return lines


def contents_of(
    path: Path,
    lines: Sequence[np.ndarray],
    on_points: Arrays,
    on_cells: Arrays,
    field_data: Mapping[str, np.ndarray],
) -> Contents:
    """Takes the point data or the cell data, whichever has more channels."""
    on_points, on_cells = (
        {name: array for name, array in arrays.items() if name not in _BOOKKEEPING}
        for arrays in (on_points, on_cells)
    )
    point_channels, cell_channels = (
        sum(array.shape[-1] for array in arrays.values()) for arrays in (on_points, on_cells)
    )
    kept, dropped = on_points, on_cells
    if cell_channels >= point_channels:
        kept, dropped = on_cells, on_points
        lines = [(line[1:] + line[:-1]) / 2 for line in lines]
    stated = (
        values[:1] for name, values in field_data.items() if name.lower() in ("timevalue", "time")
    )
    times = next(stated, None)
    # Our own files repeat their static fields in every frame, and mark them.
    variables = [
        Variable(name, array, "zyxc", times, static=f"static:{name}" in field_data)
        for name, array in kept.items()
    ]
    contents = Contents(path, "VTK", variables, tuple(lines), ordered=True)
    contents.forcing = tuple(name for name in kept if f"forcing:{name}" in field_data)
    marked = [name for name in field_data if name.startswith("parameter:")]
    contents.parameters = {name.partition(":")[2]: field_data[name] for name in marked}
    if len(field_data.get("periodic", ())) == 3:
        contents.periodic = tuple(map(bool, field_data["periodic"]))
    if left_out := [name for name in dropped if name not in kept]:
        where = "points" if dropped is on_points else "cells"
        contents.notes.append(f"Arrays on the {where} are left out: {', '.join(left_out)}.")
    return contents
