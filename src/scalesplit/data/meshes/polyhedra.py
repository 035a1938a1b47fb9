"""Polyhedral cells, cut into tetrahedra as OpenFOAM cuts them.

VTK's own test takes points far outside a polyhedron for inside, and its centre of a polyhedron
is that of the bounding box.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkPoints
from vtkmodules.vtkCommonDataModel import (
    VTK_POLYHEDRON,
    VTK_TETRA,
    vtkCellArray,
    vtkHexahedron,
    vtkPyramid,
    vtkUnstructuredGrid,
    vtkWedge,
)

from scalesplit.data.meshes.cells import Cells

_CELLS_AT_ONCE = 2**11


@dataclass(frozen=True)
class Tetrahedra:
    """Each joins the middle of a cell, the middle of one of its faces, and an edge of that face."""

    # In increasing order.
    cells: Int[np.ndarray, " tetrahedron"]
    corners: Float[np.ndarray, "tetrahedron 4 3"]

    def centroids(self) -> tuple[Int[np.ndarray, " cell"], Float[np.ndarray, "cell 3"]]:
        a, b, c = (self.corners[:, corner] - self.corners[:, 0] for corner in (1, 2, 3))
        volumes = np.abs(np.einsum("ij,ij->i", a, np.cross(b, c)))[:, None] + 1e-300
        cells, starts = np.unique(self.cells, return_index=True)
        moments = np.add.reduceat(volumes * self.corners.mean(axis=1), starts)
        return cells, moments / np.add.reduceat(volumes, starts)

    def as_mesh(self) -> vtkUnstructuredGrid:
        corners = self.corners.reshape(-1, 3)
        points, tetrahedra, mesh = vtkPoints(), vtkCellArray(), vtkUnstructuredGrid()
        points.SetData(numpy_to_vtk(corners, deep=True))
        offsets = np.arange(0, len(corners) + 1, 4)
        tetrahedra.SetData(
            *(numpy_to_vtk(part, deep=True) for part in (offsets, np.arange(len(corners))))
        )
        mesh.SetPoints(points)
        mesh.SetCells(VTK_TETRA, tetrahedra)
        return mesh


def cut_polyhedra(cells: Cells) -> Iterator[Tetrahedra]:
    """All the polyhedra of a mesh, some at a time."""
    for chosen in _batches(cells.kinds == VTK_POLYHEDRON):
        faces, face_counts = _rows(cells.mesh.GetPolyhedronFaceLocations(), chosen)
        corners, edge_counts = _rows(cells.mesh.GetPolyhedronFaces(), faces)
        yield _cut(chosen, face_counts, edge_counts, cells.points[corners])


def cut_beside_polyhedra(cells: Cells) -> Iterator[Tetrahedra]:
    """The ordinary cells that touch a polyhedron.

    VTK curves their twisted faces, which leaves cracks that would pass for solids.
    """
    touched = np.zeros(len(cells.points), dtype=bool)
    for chosen in _batches(cells.kinds == VTK_POLYHEDRON):
        touched[_rows(cells.mesh.GetCells(), chosen)[0]] = True
    beside = np.add.reduceat(touched[cells.corners], cells.offsets[:-1], dtype=np.uint8) >= 4
    for shape in vtkHexahedron(), vtkWedge(), vtkPyramid():
        for corner in range(shape.GetNumberOfPoints()):
            shape.GetPointIds().SetId(corner, corner)
        # Each face is read at once, since VTK returns one object for them all.
        faces = [
            list(map(face.GetPointId, range(face.GetNumberOfPoints())))
            for face in map(shape.GetFace, range(shape.GetNumberOfFaces()))
        ]
        for chosen in _batches(beside & (cells.kinds == shape.GetCellType())):
            corners = cells.corners[cells.offsets[chosen, None] + np.concatenate(faces)].ravel()
            face_counts = np.full(len(chosen), len(faces))
            edge_counts = np.tile([len(face) for face in faces], len(chosen))
            yield _cut(chosen, face_counts, edge_counts, cells.points[corners])


def _cut(
    cells: np.ndarray, face_counts: np.ndarray, edge_counts: np.ndarray, points: np.ndarray
) -> Tetrahedra:
    """`points` go round each face of each cell in turn."""
    points, ends = points.astype(np.float64), np.cumsum(edge_counts)
    following = np.arange(1, len(points) + 1)
    following[ends - 1] = ends - edge_counts
    face_middles = _means(points, edge_counts)
    cell_middles = np.repeat(_means(face_middles, face_counts), face_counts, axis=0)
    middles = (np.repeat(side, edge_counts, axis=0) for side in (cell_middles, face_middles))
    corners = np.stack([*middles, points, points[following]], axis=1)
    return Tetrahedra(np.repeat(np.repeat(cells, face_counts), edge_counts), corners)


def _batches(marked: np.ndarray) -> Iterator[np.ndarray]:
    cells = np.flatnonzero(marked)
    for start in range(0, len(cells), _CELLS_AT_ONCE):
        yield cells[start : start + _CELLS_AT_ONCE]


def _rows(table: vtkCellArray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The entries of some rows, one row after another, and how many each has."""
    offsets = vtk_to_numpy(table.GetOffsetsArray())
    counts = offsets[rows + 1] - offsets[rows]
    places = np.repeat(offsets[rows + 1] - np.cumsum(counts), counts) + np.arange(counts.sum())
    return vtk_to_numpy(table.GetConnectivityArray())[places], counts


def _means(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return np.add.reduceat(values, np.cumsum(counts) - counts) / counts[:, None]
