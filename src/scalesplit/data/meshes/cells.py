"""The cells of a VTK unstructured grid, as NumPy arrays."""

import numpy as np
from jaxtyping import Float
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkCommonDataModel import vtkDataSet, vtkUnstructuredGrid
from vtkmodules.vtkFiltersCore import vtkCellCenters

# Cells worked on at once, so that temporary arrays stay small beside the mesh.
CHUNK = 2**16


class Cells:
    """Views into `mesh`: cell i has the points `corners[offsets[i]:offsets[i + 1]]`."""

    def __init__(self, mesh: vtkUnstructuredGrid) -> None:
        self.mesh = mesh
        self.count = mesh.GetNumberOfCells()
        self.points = vtk_to_numpy(mesh.GetPoints().GetData())
        self.kinds = vtk_to_numpy(mesh.GetCellTypes())
        self.offsets = vtk_to_numpy(mesh.GetCells().GetOffsetsArray())
        self.corners = vtk_to_numpy(mesh.GetCells().GetConnectivityArray())

    def sizes(self) -> Float[np.ndarray, "cell 3"]:
        """The sides of each cell's bounding box."""
        sizes = np.empty((self.count, 3), dtype=np.float32)
        for start in range(0, self.count, CHUNK):
            offsets = self.offsets[start : start + CHUNK + 1]
            corners, starts = self.corners[offsets[0] : offsets[-1]], offsets[:-1] - offsets[0]
            for axis in range(3):
                positions = self.points[corners, axis]
                sizes[start : start + CHUNK, axis] = np.maximum.reduceat(
                    positions, starts
                ) - np.minimum.reduceat(positions, starts)
        return sizes


def centres(mesh: vtkDataSet) -> Float[np.ndarray, "cell 3"]:
    finder = vtkCellCenters()
    finder.SetInputData(mesh)
    finder.CopyArraysOff()
    finder.Update()
    return vtk_to_numpy(finder.GetOutput().GetPoints().GetData())
