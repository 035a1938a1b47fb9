"""Legacy .vtk files, through VTK's reader.

It can only load all that it is given. So where the arrays are plain binary it is given only what
precedes them, and they are read in place. Other files are unpacked once, into temporary files.
"""

import math
import os
import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import unquote

import numpy as np
from vtkmodules import vtkCommonCore, vtkIOLegacy
from vtkmodules.util.numpy_support import numpy_to_vtk

from scalesplit.data.readers import vtk_grid
from scalesplit.data.readers.contents import Contents, absurd
from scalesplit.data.readers.raw_array import RawArray
from scalesplit.data.readers.vtk_objects import arrays_in, field_data, lines_of, watching

_START = re.compile(rb"(?is)[^\n]*\n([^\n]*)\n\s*(\w+)\s+DATASET\s+(\w+)")
_SIDE = re.compile(rb"(?i)(POINT|CELL)_DATA\s+(\d+)")
_TYPES = {"float": ">f4", "double": ">f8", "int": ">i4", "short": ">i2", "unsigned_char": "u1"}
_WIDTHS = {"SCALARS": 1, "VECTORS": 3, "TENSORS": 9}


def describe(path: Path, wanted: Sequence[str] | None) -> Contents:
    with path.open("rb") as file:
        if not (start := _START.match(head := file.read(4096))):
            raise ValueError("its header is incomplete.")
        title, coding, kind = (part.decode(errors="replace") for part in start.groups())
        if kind.upper() not in ("STRUCTURED_POINTS", "RECTILINEAR_GRID", "STRUCTURED_GRID"):
            raise vtk_grid.unstructured(path, kind)
        while not (end := _SIDE.search(head, start.end())) and (more := file.read(len(head))):
            head += more
        grid = _load(path, head[: end.start()] if end else head)
        extent = list(grid.GetExtent())
        sizes = tuple((np.diff(extent)[::-2] + 1).tolist())
        vtk_grid.require_volume(path, sizes[::-1])
        if math.prod(sizes) > 1000 * max(path.stat().st_size, 2**24):
            raise absurd(path, "DIMENSIONS", sizes)
        shapes = [sizes, tuple(size - 1 for size in sizes)]
        file.seek(end.start() if end else 0)
        sides = _in_place(file, path, shapes) if end and coding.upper() == "BINARY" else None
    stated = field_data(grid)
    # Athena keeps the time in the title.
    if time := re.search(r"(?i)\btime\s*=\s*(\d+\.?\d*(e[-+]?\d+)?)", title):
        stated = {"time": np.array([float(time[1])])} | stated
    lines = lines_of(path, grid, extent)
    return vtk_grid.contents_of(path, lines, sides or _unpacked(path, shapes), stated, wanted)


def _load(path: Path, content: bytes | None = None) -> Any:
    reader = vtkIOLegacy.vtkDataSetReader()
    for kind in "Scalars", "Vectors", "Normals", "Tensors", "ColorScalars", "TCoords", "Fields":
        getattr(reader, f"ReadAll{kind}On")()
    if content is None:
        reader.SetFileName(str(path))
    else:
        reader.ReadFromInputStringOn()
        reader.SetInputArray(
            numpy_to_vtk(np.frombuffer(content, np.int8), True, vtkCommonCore.VTK_CHAR)
        )
    with watching():
        reader.Update()
    return reader.GetOutput()


def _in_place(file: BinaryIO, path: Path, shapes: list[tuple[int, ...]]) -> list[dict] | None:
    """The arrays on the points and on the cells, or None unless all are of the plainest kind."""
    sides: list[dict] = [{}, {}]
    cells = 0
    while line := file.readline(1024):
        key, *words = line.decode(errors="replace").split() or [""]
        if side := _SIDE.match(line.lstrip()):
            cells = int(side[1].upper() == b"CELL")
            if int(side[2]) != math.prod(shapes[cells]):
                raise ValueError(f"{key} {words[0]} does not fit its DIMENSIONS.")
            continue
        if key in _WIDTHS and len(words) > 1:
            name, kind, width, *_ = *words, _WIDTHS[key]
            if key == "SCALARS" and not file.readline(1024).startswith(b"LOOKUP_TABLE"):
                return None
        elif len(words) == 3 and words[1] == str(math.prod(shapes[cells])):
            name, width, kind = key, words[0], words[2]
        elif key in ("", "FIELD", "METADATA"):
            while key == "METADATA" and file.readline(1024).strip():
                pass
            continue
        else:
            return None
        if kind not in _TYPES:
            return None
        if unquote(name) in sides[cells]:
            raise ValueError(f"two of its arrays are named '{name}'.")
        array = RawArray(path, (*shapes[cells], int(width)), np.dtype(_TYPES[kind]), file.tell())
        if file.seek(array.end) > path.stat().st_size:
            raise EOFError("it ends before its arrays do.")
        sides[cells][unquote(name)] = array
    return sides


@dataclass(frozen=True)
class _UnpackedArray(RawArray):
    """Keeps its temporary folder for as long as it is in use."""

    folder: object = None


def _unpacked(path: Path, shapes: list[tuple[int, ...]]) -> list[dict]:
    with path.open("rb") as file:
        file.seek(-1, os.SEEK_END)
        # VTK fills the rest with zeros, and says nothing, if text ends in the middle of a number.
        whole = None if file.read().isspace() else path.read_bytes() + b"\n"
    grid, folder = _load(path, whole), tempfile.TemporaryDirectory(prefix="scalesplit-")
    sides: list[dict] = [{}, {}]
    for cells, side in enumerate([grid.GetPointData(), grid.GetCellData()]):
        for name, values in arrays_in(side).items():
            values.tofile(target := Path(folder.name, f"{cells}-{len(sides[cells])}"))
            shape = values.reshape(*shapes[cells], -1).shape
            sides[cells][name] = _UnpackedArray(target, shape, values.dtype, folder=folder)
    return sides
