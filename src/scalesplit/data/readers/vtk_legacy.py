"""Legacy .vtk files.

VTK's own reader can only load a whole file, so the headers are followed here to where each array
lies. Text arrays are parsed once, into a temporary binary file.
"""

import functools
import math
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO
from urllib.parse import unquote

import numpy as np

from scalesplit.data.readers import vtk_grid
from scalesplit.data.readers.contents import MAX_AXIS, Contents, absurd
from scalesplit.data.readers.raw_array import RawArray
from scalesplit.errors import ScaleSplitError

_TYPES = {
    **{"float": "f4", "double": "f8", "char": "i1", "signed_char": "i1", "unsigned_char": "u1"},
    **{"short": "i2", "unsigned_short": "u2", "int": "i4", "unsigned_int": "u4", "long": "i8"},
    **{"unsigned_long": "u8", "vtktypeint64": "i8", "vtktypeuint64": "u8", "vtkidtype": "i4"},
}
_COMPONENTS = {"VECTORS": 3, "NORMALS": 3, "TENSORS": 9, "TENSORS6": 6, "GLOBAL_IDS": 1}
_GRIDS = ("STRUCTURED_POINTS", "RECTILINEAR_GRID", "STRUCTURED_GRID")
_LONGEST_LINE = 1024
_TEXT_BATCH = 2**20


@dataclass(frozen=True)
class _ParsedArray(RawArray):
    """Keeps its temporary folder for as long as it is in use."""

    folder: object = None


class _Scanner:
    def __init__(self, file: BinaryIO, path: Path) -> None:
        self._file, self._path, self._size = file, path, path.stat().st_size
        for _ in "version", "title":
            file.readline(_LONGEST_LINE)
        self._is_text = self.words()[0].upper() == "ASCII"

    def words(self) -> list[str]:
        """Those of the next line that is neither blank nor metadata; none at the end."""
        in_metadata = False
        while line := self._file.readline(_LONGEST_LINE):
            words = line.decode(errors="replace").split()
            in_metadata = bool(words) and (in_metadata or words[0].upper() == "METADATA")
            if words and not in_metadata:
                return words
        return []

    def skip_table_name(self) -> None:
        start = self._file.tell()
        if not self._file.readline(_LONGEST_LINE).lstrip().upper().startswith(b"LOOKUP_TABLE"):
            self._file.seek(start)

    def array(self, shape: tuple[int, ...], kind: str) -> RawArray:
        if kind.lower() not in _TYPES:
            raise ScaleSplitError(
                f"{self._path} holds an array of type '{kind}', which is not read."
            )
        dtype = np.dtype(">" + _TYPES[kind.lower()])
        array = RawArray(self._path, shape, dtype, self._file.tell())
        if (array.offset + math.prod(shape) if self._is_text else array.end) > self._size:
            raise self._truncated()
        if self._is_text:
            return self._parse(shape, dtype)
        self._file.seek(array.end)
        return array

    def values(self, count: int, kind: str) -> np.ndarray:
        return self.array((count,), kind)[(slice(None),)].astype(np.float64)

    @functools.cached_property
    def _folder(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(prefix="scalesplit-")

    def _parse(self, shape: tuple[int, ...], stored: np.dtype) -> RawArray:
        count = math.prod(shape)
        dtype = np.dtype(np.float64) if len(shape) == 1 else np.result_type(stored, np.float32)
        target = Path(self._folder.name, str(self._file.tell()))
        with target.open("wb") as parsed:
            for start in range(0, count, _TEXT_BATCH):
                wanted = min(_TEXT_BATCH, count - start)
                batch = np.fromfile(self._file, np.float64, wanted, sep=" ")
                if len(batch) < wanted:
                    raise self._truncated()
                parsed.write(batch.astype(dtype).tobytes())
        return _ParsedArray(target, shape, dtype, folder=self._folder)

    def _truncated(self) -> ScaleSplitError:
        return ScaleSplitError(f"{self._path} is truncated: it ends before its arrays do.")


def describe(path: Path) -> Contents:
    with path.open("rb") as file:
        scanner = _Scanner(file, path)
        if (kind := scanner.words()[-1].upper()) not in _GRIDS:
            raise vtk_grid.unstructured(path, kind)
        return _scan(scanner, path)


def _scan(scanner: _Scanner, path: Path) -> Contents:
    sizes: tuple[int, ...] = ()
    vectors = {"ORIGIN": np.zeros(3), "SPACING": np.ones(3)}
    lines: dict[str, np.ndarray] = {}
    field_data: dict[str, np.ndarray] = {}
    found: dict[str, dict[str, RawArray]] = {"POINT_DATA": {}, "CELL_DATA": {}}
    arrays: dict[str, RawArray] | None = None
    shape: tuple[int, ...] = ()
    while words := scanner.words():
        key = words[0].upper().replace("ASPECT_RATIO", "SPACING")
        if key == "DIMENSIONS":
            sizes = tuple(map(int, words[1:4]))
            if max(sizes) > MAX_AXIS or math.prod(sizes) > 1000 * max(path.stat().st_size, 2**24):
                raise absurd(path, "DIMENSIONS", sizes)
            vtk_grid.require_volume(path, sizes)
        elif key in vectors:
            vectors[key] = np.array(words[1:4], dtype=np.float64)
        elif key.endswith("_COORDINATES"):
            lines[key[0]] = scanner.values(int(words[1]), words[2])
        elif key == "POINTS":
            points = scanner.array((*sizes[::-1], 3), words[2])
            lines = dict(zip("XYZ", vtk_grid.lines_of(path, points), strict=True))
        elif key in found:
            arrays, shape = found[key], tuple(size - (key == "CELL_DATA") for size in sizes[::-1])
            if int(words[1]) != math.prod(shape):
                raise ValueError(f"{key} {words[1]} does not fit its DIMENSIONS.")
        elif key == "FIELD":
            for _ in range(int(words[2])):
                name, components, count, kind = scanner.words()
                if arrays is None:
                    field_data[name] = scanner.values(int(components) * int(count), kind)
                else:
                    arrays[unquote(name)] = scanner.array((*shape, int(components)), kind)
        elif key == "LOOKUP_TABLE":
            scanner.array((int(words[2]), 4), "unsigned_char")
        elif arrays is not None and (key == "SCALARS" or key in _COMPONENTS):
            if key == "SCALARS":
                scanner.skip_table_name()
            width = _COMPONENTS.get(key) or int((*words, "1")[3])
            arrays[unquote(words[1])] = scanner.array((*shape, width), words[2])
        else:
            raise ValueError(f"it has {words[0][:30]!r} where a keyword should be.")
    regular = zip("XYZ", sizes, vectors["ORIGIN"], vectors["SPACING"], strict=True)
    axes = [lines.get(axis, start + step * np.arange(size)) for axis, size, start, step in regular]
    return vtk_grid.contents_of(path, axes, found["POINT_DATA"], found["CELL_DATA"], field_data)
