"""Using VTK's own readers: their errors, and the grids and arrays that they give."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from vtkmodules import vtkCommonCore
from vtkmodules.util.numpy_support import vtk_to_numpy

from scalesplit.data.readers import handles, vtk_grid


def arrays_in(attributes: Any) -> dict[str, np.ndarray]:
    """The numeric ones, shaped (tuple, component). Each keeps VTK's buffer alive."""
    arrays = (attributes.GetArray(index) for index in range(attributes.GetNumberOfArrays()))
    return {
        array.GetName(): vtk_to_numpy(array).reshape(-1, array.GetNumberOfComponents())
        for array in arrays
        if array is not None
    }


def field_data(grid: Any) -> dict[str, np.ndarray]:
    return {
        name: row.astype(np.float64).ravel() for name, row in arrays_in(grid.GetFieldData()).items()
    }


def lines_of(path: Path, grid: Any, extent: list[int]) -> list[np.ndarray]:
    """The positions of the points along x, y and z."""
    if grid.IsA("vtkImageData"):
        direction = [grid.GetDirectionMatrix().GetElement(*at) for at in np.ndindex(3, 3)]
        return vtk_grid.image_lines(path, grid.GetOrigin(), grid.GetSpacing(), extent, direction)
    if grid.IsA("vtkStructuredGrid"):
        sizes = np.diff(extent)[::-2] + 1
        return vtk_grid.lines_of(path, vtk_to_numpy(grid.GetPoints().GetData()).reshape(*sizes, 3))
    lines = grid.GetXCoordinates(), grid.GetYCoordinates(), grid.GetZCoordinates()
    return [np.array(vtk_to_numpy(line), dtype=np.float64) for line in lines]


@contextmanager
def watching() -> Iterator[None]:
    """VTK prints its errors and carries on; this raises the first one instead."""
    with handles.lock:
        usual, logger = vtkCommonCore.vtkOutputWindow.GetInstance(), vtkCommonCore.vtkLogger
        log = vtkCommonCore.vtkStringOutputWindow()
        log.SetInstance(log)
        logger.SetStderrVerbosity(logger.VERBOSITY_OFF)
        try:
            yield
        finally:
            log.SetInstance(usual)
            logger.SetStderrVerbosity(logger.VERBOSITY_INFO)
            if error := re.search(
                r"(?:ERROR.*?\): |(?=Error reading))(.*)", log.GetOutput(), re.DOTALL
            ):
                raise ValueError(error[1].strip().splitlines()[0])
