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

from scalesplit.data.meshes.cells import Cells
from scalesplit.data.meshes.gridding import Gridding, find_gridding
from scalesplit.data.meshes.names import repeats_others
from scalesplit.data.meshes.survey import survey_mesh
from scalesplit.data.meshes.unpacking import Unpacked
from scalesplit.data.naming import importance
from scalesplit.data.options import ReadOptions
from scalesplit.data.readers.contents import Contents, NoVolumeError, Variable
from scalesplit.data.readers.vtk_objects import arrays_in, watching

FORMAT = "VTK mesh"

_TIMES = ("timevalue", "time")
# The numbers that VTK and foamToVTK give to cells, points and processors.
_BOOKKEEPING = ("vtk", "cellID", "pointID", "procID", "patchID")
# VTK lists a symmetric tensor as xx, yy, zz, xy, yz, xz.
_SYMMETRIC_TO_FULL = [0, 3, 5, 3, 1, 4, 5, 4, 2]
# The files of a series repeat their mesh; its weights last as long as a dataset uses them.
_griddings: "weakref.WeakValueDictionary[object, Gridding]" = weakref.WeakValueDictionary()


def describe(path: Path, options: ReadOptions) -> Contents:
    """Of the cell and the point data, it takes the one that matters more."""
    mesh = _read(path)
    sides = _arrays(mesh.GetCellData()), _arrays(mesh.GetPointData())
    worth = [max((importance(name, options.fields) for name in side), default=-1) for side in sides]
    on_points = worth[1] > worth[0]
    kept = sides[on_points]
    kinds = vtk_to_numpy(mesh.GetDistinctCellTypesArray()).tolist()
    if not kept or min(map(vtkCellTypeUtilities.GetDimension, kinds), default=0) < 3:
        raise NoVolumeError(f"{path} holds no fields on a mesh of 3D cells alone.")
    gridding = _gridding(path, Cells(mesh), options, on_points)
    stated = _arrays(mesh.GetFieldData())
    times = next((stated[key][:1, 0] for key in stated if key.lower() in _TIMES), None)
    reason = f"lies on the {'cells' if on_points else 'points'}, unlike the other fields"
    left_out = {name: reason for name in sides[not on_points] if name not in kept}
    variables = []
    for name, values in kept.items():
        if repeats_others(name, kept):
            left_out[name] = "repeats another field or the mesh"
            continue
        dtype = np.dtype(np.float64 if values.dtype == np.float64 else np.float32)
        array = Unpacked(gridding, partial(_load, path, name, on_points), values.shape[1], dtype)
        array.unpack(values)
        variables.append(Variable(name, array, "cxyz", times))
    variables += gridding.solids()
    notes = list(gridding.notes)
    return Contents(path, FORMAT, variables, gridding.coordinates, left_out=left_out, notes=notes)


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
    with watching():
        reader.Update()
    mesh = reader.GetOutput()
    if reader.GetErrorCode() or not mesh.GetNumberOfCells():
        raise ValueError("it holds no cells.")
    mesh.RemoveGhostCells()
    return mesh


def _arrays(data: vtkFieldData) -> dict[str, np.ndarray]:
    return {
        name: values[:, _SYMMETRIC_TO_FULL] if values.shape[1] == 6 else values
        for name, values in arrays_in(data).items()
        if name and len(values) and not name.startswith(_BOOKKEEPING)
    }


def _load(path: Path, name: str, on_points: bool) -> np.ndarray:
    mesh = _read(path)
    return _arrays(mesh.GetPointData() if on_points else mesh.GetCellData())[name]
