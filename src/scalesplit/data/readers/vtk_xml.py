"""VTK's XML files, through VTK's readers, which can read a sub-extent of one array."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from scalesplit.data.readers import handles, vtk_grid
from scalesplit.data.readers.contents import Contents, Index, require_plausible
from scalesplit.errors import ScaleSplitError

try:
    from vtkmodules import vtkCommonCore, vtkIOXML
    from vtkmodules.util.numpy_support import vtk_to_numpy
except ImportError:
    raise ScaleSplitError("VTK's XML files need VTK: pip install '.[vtk]' in the clone.") from None

# First and last point along x, y and z.
Extent = list[int]


def describe(path: Path, kind: str) -> Contents:
    with _watching():
        reader = _open(path, kind)
        pipeline = reader.GetExecutive()
        whole = list(reader.GetOutputInformation(0).Get(pipeline.WHOLE_EXTENT()))
    sizes = [last - first + 1 for first, last in zip(whole[::2], whole[1::2], strict=True)]
    require_plausible(path, "WholeExtent", tuple(sizes), path.stat().st_size)
    vtk_grid.require_volume(path, sizes)
    # The last cell shows each array's width, and whether the file is all there.
    with _watching():
        corner = _update(reader, [last - back for last in whole[1::2] for back in (1, 0)])
    found = []
    for cells, attributes in enumerate([corner.GetPointData(), corner.GetCellData()]):
        shape = [size - cells for size in sizes[::-1]]
        found.append(
            {
                name: _XmlArray(
                    handles.Handle(partial(_open, path, kind, [name])),
                    name,
                    (*shape, array.GetNumberOfComponents()),
                    whole[::2],
                    bool(cells),
                )
                for name, array in _arrays(attributes).items()
            }
        )
    field_data = {
        name: np.array(vtk_to_numpy(array), dtype=np.float64).ravel()
        for name, array in _arrays(corner.GetFieldData()).items()
    }
    lines = _lines(path, kind, corner, whole, sizes)
    return vtk_grid.contents_of(path, lines, found[0], found[1], field_data)


def _lines(path: Path, kind: str, corner: Any, whole: Extent, sizes: list[int]) -> list[np.ndarray]:
    if kind == "ImageData":
        if not corner.GetDirectionMatrix().IsIdentity():
            raise ScaleSplitError(f"{path} holds a turned grid; only grids along x, y, z are read.")
        axes = zip(corner.GetOrigin(), corner.GetSpacing(), whole[::2], sizes, strict=True)
        return [origin + step * (first + np.arange(size)) for origin, step, first, size in axes]
    bare = handles.Handle(partial(_open, path, kind, []))
    if kind == "StructuredGrid":
        return vtk_grid.lines_of(path, _XmlArray(bare, None, (*sizes[::-1], 3), whole[::2], False))
    with _watching():
        grid = _update(bare.get(), whole)
    lines = grid.GetXCoordinates(), grid.GetYCoordinates(), grid.GetZCoordinates()
    return [np.array(vtk_to_numpy(line), dtype=np.float64) for line in lines]


@dataclass(frozen=True)
class _XmlArray:
    """Shaped (z, y, x, component). Without a name, it is the points of a structured grid."""

    handle: handles.Handle
    name: str | None
    shape: tuple[int, ...]
    first: list[int]
    on_cells: bool

    def __getitem__(self, index: Index) -> np.ndarray:
        spans = [
            range(size)[entry] if isinstance(entry, slice) else range(entry, entry + 1)
            for entry, size in zip(index[:3], self.shape, strict=False)
        ]
        extent = [
            bound
            for span, first in zip(spans[::-1], self.first, strict=True)
            for bound in (first + span.start, first + span.stop - 1 + self.on_cells)
        ]
        with _watching():
            grid = _update(self.handle.get(), extent)
            attributes = grid.GetCellData() if self.on_cells else grid.GetPointData()
            array = attributes.GetArray(self.name) if self.name else grid.GetPoints().GetData()
            # The NumPy array keeps VTK's buffer alive; the reader need not.
            values = vtk_to_numpy(array).reshape(*map(len, spans), self.shape[3])
            grid.ReleaseData()
        kept = (slice(None) if isinstance(entry, slice) else 0 for entry in index[:3])
        return values[*kept, index[3]]


def _open(path: Path, kind: str, names: list[str] | None = None) -> Any:
    """A reader of the named arrays, or of all."""
    reader = getattr(vtkIOXML, f"vtkXML{kind}Reader")()
    reader.SetFileName(str(path))
    reader.UpdateInformation()
    if names is not None:
        for selection in reader.GetPointDataArraySelection(), reader.GetCellDataArraySelection():
            selection.DisableAllArrays()
            for name in filter(selection.ArrayExists, names):
                selection.EnableArray(name)
    return reader


def _update(reader: Any, extent: Extent) -> Any:
    reader.UpdateExtent(extent)
    return reader.GetOutput()


def _arrays(attributes: Any) -> dict[str, Any]:
    arrays = (attributes.GetArray(index) for index in range(attributes.GetNumberOfArrays()))
    return {array.GetName(): array for array in arrays if array is not None}


@contextmanager
def _watching() -> Iterator[None]:
    """VTK prints its errors and carries on; this raises the first one instead."""
    with handles.lock:
        log, usual = (
            vtkCommonCore.vtkStringOutputWindow(),
            vtkCommonCore.vtkOutputWindow.GetInstance(),
        )
        logger = vtkCommonCore.vtkLogger
        log.SetInstance(log)
        logger.SetStderrVerbosity(logger.VERBOSITY_OFF)
        try:
            yield
        finally:
            log.SetInstance(usual)
            logger.SetStderrVerbosity(logger.VERBOSITY_INFO)
            if error := re.search(r"ERROR.*?\): (.*)", log.GetOutput(), re.DOTALL):
                raise ValueError(error[1].strip().splitlines()[0])
