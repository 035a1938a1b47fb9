"""VTK's XML files, through VTK's readers, which can read a sub-extent of one array."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from vtkmodules import vtkIOXML
from vtkmodules.util.numpy_support import vtk_to_numpy

from scalesplit.data.readers import handles, vtk_grid
from scalesplit.data.readers.chunks import unpacked_once
from scalesplit.data.readers.contents import Contents, Index, LazyArray, require_plausible, spans_of
from scalesplit.data.readers.vtk_objects import arrays_in, field_data, lines_of, watching

_CHUNK_VALUES = 2**18


def describe(path: Path, kind: str, wanted: Sequence[str] | None) -> Contents:
    with watching(), _open(path, kind) as reader:
        whole = list(reader.GetOutputInformation(0).Get(reader.GetExecutive().WHOLE_EXTENT()))
        compressed = reader.GetXMLParser().GetCompressor() is not None
    sizes = (np.diff(whole)[::-2] + 1).tolist()
    require_plausible(path, "WholeExtent", tuple(sizes), path.stat().st_size)
    vtk_grid.require_volume(path, sizes[::-1])

    def lazy(name: str | None, width: int, dtype: np.dtype, cells: int = 0) -> LazyArray:
        handle = handles.Handle(partial(_open, path, kind, [name] if name else []))
        shape = (*(size - cells for size in sizes), width)
        # VTK unpacks whole planes along z.
        chunks = (math.ceil(_CHUNK_VALUES / math.prod(shape[1:])), *shape[1:])
        array = _XmlArray(handle, name, shape, dtype, whole[::2], cells)
        return unpacked_once(array, chunks if compressed else None)

    # The last cell shows each array's width, and whether the file is all there.
    with watching():
        grid = _update(reader, [last - back for last in whole[1::2] for back in (1, 0)])
        sides = [
            {name: lazy(name, a.shape[1], a.dtype, cells) for name, a in arrays_in(side).items()}
            for cells, side in enumerate([grid.GetPointData(), grid.GetCellData()])
        ]
        stated = field_data(grid)
        if kind == "RectilinearGrid":
            with _open(path, kind, []) as bare:
                grid = _update(bare, whole)
    if kind == "StructuredGrid":
        lines = vtk_grid.lines_of(path, lazy(None, 3, np.dtype(np.float64)))
    else:
        lines = lines_of(path, grid, whole)
    return vtk_grid.contents_of(path, lines, sides, stated, wanted)


@dataclass(frozen=True)
class _XmlArray:
    """Shaped (z, y, x, component). Without a name, it is the points of a structured grid."""

    handle: handles.Handle
    name: str | None
    shape: tuple[int, ...]
    dtype: np.dtype
    first: list[int]
    on_cells: int

    def __getitem__(self, index: Index) -> np.ndarray:
        spans, squeeze = spans_of(index[:3], self.shape[:3])
        extent = [
            bound
            for span, first in zip(spans[::-1], self.first, strict=True)
            for bound in (first + span.start, first + span.stop - 1 + self.on_cells)
        ]
        with watching():
            grid = _update(self.handle.get(), extent)
            attributes = grid.GetCellData() if self.on_cells else grid.GetPointData()
            array = attributes.GetArray(self.name) if self.name else grid.GetPoints().GetData()
            # The NumPy array keeps VTK's buffer alive; the reader need not.
            values = vtk_to_numpy(array).reshape(*map(len, spans), self.shape[3])
            grid.ReleaseData()
        return values[*squeeze, index[3]]


def _open(path: Path, kind: str, names: list[str] | None = None) -> nullcontext[Any]:
    """A reader of the named arrays, or of all."""
    reader = getattr(vtkIOXML, f"vtkXML{kind}Reader")()
    reader.SetFileName(str(path))
    reader.UpdateInformation()
    if names is not None:
        for selection in reader.GetPointDataArraySelection(), reader.GetCellDataArraySelection():
            selection.DisableAllArrays()
            for name in filter(selection.ArrayExists, names):
                selection.EnableArray(name)
    return nullcontext(reader)


def _update(reader: Any, extent: list[int]) -> Any:
    reader.UpdateExtent(extent)
    return reader.GetOutput()
