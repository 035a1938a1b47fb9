"""VTK's unstructured files: .vtu, .pvtu, and legacy files of an UNSTRUCTURED_GRID."""

import hashlib
import weakref
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonCore import VTK_CHAR
from vtkmodules.vtkCommonDataModel import vtkCellTypeUtilities, vtkFieldData, vtkUnstructuredGrid
from vtkmodules.vtkIOLegacy import vtkUnstructuredGridReader
from vtkmodules.vtkIOXML import vtkXMLPUnstructuredGridReader, vtkXMLUnstructuredGridReader

from scalesplit.data.meshes.cells import Cells, captured_messages, components
from scalesplit.data.meshes.gridding import Gridding, find_gridding
from scalesplit.data.meshes.names import repeats_others
from scalesplit.data.meshes.survey import survey_mesh
from scalesplit.data.meshes.unpacking import Unpacked
from scalesplit.data.options import ReadOptions
from scalesplit.data.readers.contents import Contents, NoVolumeError, Variable
from scalesplit.errors import ScaleSplitError

FORMAT = "VTK mesh"

_TIMES = ("timevalue", "time")
# The numbers that VTK and foamToVTK give to cells, points and processors.
_BOOKKEEPING = ("vtk", "cellID", "pointID", "procID", "patchID")
# The files of a series repeat their mesh; its weights last as long as a dataset uses them.
_griddings: "weakref.WeakValueDictionary[object, Gridding]" = weakref.WeakValueDictionary()


def describe(path: Path, options: ReadOptions) -> Contents:
    """Takes the point data or the cell data, whichever has more channels."""
    mesh = _read(path)
    on_cells, on_points = _arrays(mesh.GetCellData()), _arrays(mesh.GetPointData())
    channels = [sum(values.shape[1] for values in side.values()) for side in (on_cells, on_points)]
    use_points = channels[1] > channels[0]
    kept, dropped = (on_points, on_cells) if use_points else (on_cells, on_points)
    kinds = vtk_to_numpy(mesh.GetDistinctCellTypesArray()).tolist()
    if not kept or min(map(vtkCellTypeUtilities.GetDimension, kinds), default=0) < 3:
        raise NoVolumeError(f"{path} holds no fields on a mesh of 3D cells alone.")
    gridding = _gridding(path, Cells(mesh), options, use_points)
    stated = _arrays(mesh.GetFieldData())
    times = next((stated[key][:1, 0] for key in stated if key.lower() in _TIMES), None)
    repeats = [name for name in kept if repeats_others(name, kept)]
    variables = []
    for name, values in kept.items():
        if name in repeats:
            continue
        load = partial(_load, path, name, use_points)
        dtype = np.dtype(np.float64 if values.dtype == np.float64 else np.float32)
        array = Unpacked(gridding, load, values.shape[1], dtype)
        array.unpack(values)
        variables.append(Variable(name, array, "cxyz", times))
    notes = list(gridding.notes)
    if repeats:
        notes.append(f"Left out, as they repeat other fields or the mesh: {', '.join(repeats)}.")
    if left_out := [name for name in dropped if name not in kept]:
        where = "cells" if use_points else "points"
        notes.append(f"Arrays on the {where} are left out: {', '.join(left_out)}.")
    variables += gridding.solids()
    return Contents(path, FORMAT, variables, gridding.coordinates, notes=notes)


def _gridding(path: Path, cells: Cells, options: ReadOptions, on_points: bool) -> Gridding:
    digest = hashlib.sha256()
    for array in cells.points, cells.offsets, cells.corners:
        digest.update(array.data)
    key = digest.digest(), options.spacing, options.box, on_points
    if (gridding := _griddings.get(key)) is None:
        survey = survey_mesh(path, [cells], on_points)
        gridding = _griddings[key] = find_gridding(
            path, survey, lambda: [cells], options, on_points
        )
    return gridding


def _read(path: Path) -> vtkUnstructuredGrid:
    with path.open("rb") as file:
        head = file.read(4096)
    reader: Any
    if b"<VTKFile" not in head:
        reader = vtkUnstructuredGridReader()
        reader.ReadAllScalarsOn()
        reader.ReadAllVectorsOn()
        reader.ReadAllTensorsOn()
        reader.ReadAllFieldsOn()
        if head.split(b"\n")[2].strip().upper() == b"ASCII":
            # The reader passes over numbers that a file's end cuts off, but not over a word.
            text = np.frombuffer(path.read_bytes() + b"\nFIELD end 0\n", np.int8)
            reader.SetInputArray(numpy_to_vtk(text, True, VTK_CHAR))
            reader.ReadFromInputStringOn()
    elif b"PUnstructuredGrid" in head:
        reader = vtkXMLPUnstructuredGridReader()
    else:
        reader = vtkXMLUnstructuredGridReader()
    reader.SetFileName(str(path))
    with captured_messages() as messages:
        reader.Update()
    mesh = reader.GetOutput()
    if messages.GetOutput() or reader.GetErrorCode() or not mesh.GetNumberOfCells():
        raise ScaleSplitError(f"{path} is empty, truncated or corrupt, or lacks a piece.")
    mesh.RemoveGhostCells()
    return mesh


def _arrays(data: vtkFieldData) -> dict[str, np.ndarray]:
    arrays = filter(None, map(data.GetArray, range(data.GetNumberOfArrays())))
    named = {array.GetName() or "": array for array in arrays if array.GetNumberOfTuples()}
    return {name: components(named[name]) for name in named if not name.startswith(_BOOKKEEPING)}


def _load(path: Path, name: str, on_points: bool) -> np.ndarray:
    mesh = _read(path)
    return _arrays(mesh.GetPointData() if on_points else mesh.GetCellData())[name]
