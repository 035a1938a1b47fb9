"""Finding the mesh cell in which each grid cell's centre lies."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonDataModel import (
    VTK_EMPTY_CELL,
    VTK_POLYHEDRON,
    vtkImageData,
    vtkUnstructuredGrid,
)
from vtkmodules.vtkFiltersCore import vtkProbeFilter

from scalesplit.data.meshes.cells import Cells, centres
from scalesplit.data.meshes.polyhedra import cut_beside_polyhedra, cut_polyhedra

# In grid cells. Centres often lie on the faces of a refined mesh, and this settles the tie
# in the same way however the mesh is decomposed.
_NUDGE = np.array([0.0071, 0.0053, 0.0061])


class Locator:
    def __init__(self, coordinates: Sequence[np.ndarray], spacing: np.ndarray) -> None:
        self._lines = [
            line + shift for line, shift in zip(coordinates, _NUDGE * spacing, strict=True)
        ]
        self._spacing = spacing
        # The number of the mesh cell at each grid cell, or -1.
        self.holders = np.full([len(line) for line in coordinates], -1, dtype=np.int32)

    def add(self, cells: Cells, first: int) -> Float[np.ndarray, "cell 3"]:
        """Enter these cells, whose numbers count from `first`, and return their centres."""
        ordinary = _without_polyhedra(cells)
        self._enter(ordinary, np.arange(first, first + cells.count))
        positions = np.empty((cells.count, 3), dtype=cells.points.dtype)
        if (kept := cells.kinds != VTK_POLYHEDRON).any():
            positions[kept] = centres(ordinary)
        for tetrahedra in cut_beside_polyhedra(cells):
            self._enter(tetrahedra.as_mesh(), first + tetrahedra.cells)
        for tetrahedra in cut_polyhedra(cells):
            self._enter(tetrahedra.as_mesh(), first + tetrahedra.cells)
            numbers, centroids = tetrahedra.centroids()
            positions[numbers] = centroids
        return positions

    def _enter(self, mesh: vtkUnstructuredGrid, numbers: Int[np.ndarray, " cell"]) -> None:
        bounds = zip(self._lines, np.reshape(mesh.GetBounds(), (3, 2)), strict=True)
        spans = [slice(*np.searchsorted(line, ends)) for line, ends in bounds]
        window = self.holders[*spans]
        if not window.size:
            return
        # The probe gives 0 outside the mesh.
        shifted = numpy_to_vtk(numbers.astype(np.int32) + 1, deep=True)
        shifted.SetName("number")
        mesh.GetCellData().AddArray(shifted)
        image = vtkImageData()
        image.SetDimensions(*window.shape)
        image.SetSpacing(*self._spacing)
        image.SetOrigin(*(line[span.start] for line, span in zip(self._lines, spans, strict=True)))
        probe = vtkProbeFilter()
        probe.SetInputData(image)
        probe.SetSourceData(mesh)
        probe.Update()
        found = vtk_to_numpy(probe.GetOutput().GetPointData().GetArray("number"))
        found = found.reshape(window.shape, order="F")
        np.copyto(window, found - 1, where=found > 0)


def _without_polyhedra(cells: Cells) -> vtkUnstructuredGrid:
    """The same points and cells, but for empty cells in place of polyhedra."""
    kinds = np.where(cells.kinds == VTK_POLYHEDRON, VTK_EMPTY_CELL, cells.kinds)
    ordinary = vtkUnstructuredGrid()
    ordinary.SetPoints(cells.mesh.GetPoints())
    ordinary.SetCells(numpy_to_vtk(kinds.astype(np.uint8), deep=True), cells.mesh.GetCells())
    return ordinary
