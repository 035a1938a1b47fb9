"""The triangles of STL and OBJ files."""

import re
from pathlib import Path

import numpy as np

from scalesplit.errors import ScaleSplitError
from scalesplit.wind.design.buildings.lengths import length_unit
from scalesplit.wind.design.buildings.triangles import Triangles

LARGEST_FILE, MOST_TRIANGLES = 256 * 2**20, 2_000_000


def read_triangles(path: Path) -> Triangles:
    too_large = ScaleSplitError(
        f"{path} has over 256 MiB or {MOST_TRIANGLES:,} triangles; export the massing alone."
    )
    if path.stat().st_size > LARGEST_FILE:
        raise too_large
    try:
        vertices, faces = (_obj if path.suffix.lower() == ".obj" else _stl)(path)
    except (ValueError, IndexError, KeyError, TypeError) as error:
        raise ScaleSplitError(f"{path} is no readable mesh ({error}).") from None
    if len(faces) > MOST_TRIANGLES:
        raise too_large
    if not len(faces):
        raise ScaleSplitError(f"{path} holds no faces; is the file complete?")
    if not np.isfinite(vertices).all():
        raise ScaleSplitError(f"{path} has corners that are not numbers.")
    return vertices.astype(float)[faces]


def named_unit(path: Path) -> str | None:
    """Neither format has a unit, but some exporters name theirs in the opening comment."""
    with path.open("rb") as file:
        opening = file.read(80 if path.suffix.lower() == ".stl" else 2000).decode("latin-1")
    found = re.search(r"\bunits?\s*(?:[=:]|are|is)?\s*(?:in\s+(?=[a-z]))?([a-z]+)", opening.lower())
    return length_unit(found[1]) if found else None


def _stl(path: Path) -> tuple[np.ndarray, np.ndarray]:
    from trimesh.exchange.stl import load_stl

    with path.open("rb") as file:
        loaded = load_stl(file)
        file.seek(max(path.stat().st_size - 200, 0))
        ending = file.read().lower()
    if b"vertex" in ending and b"endsolid" not in ending:
        raise ValueError("it ends in the middle of a solid")
    # A text file may hold several solids. The format lists three corners for each face.
    solids = loaded["geometry"].values() if "geometry" in loaded else [loaded]
    vertices = np.concatenate([np.empty((0, 3)), *(solid["vertices"] for solid in solids)])
    return vertices, np.arange(len(vertices)).reshape(-1, 3)


def _obj(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Through VTK, because trimesh spreads a concave roof over the yard beside it."""
    from vtkmodules.util.numpy_support import vtk_to_numpy
    from vtkmodules.vtkFiltersCore import vtkTriangleFilter
    from vtkmodules.vtkIOGeometry import vtkOBJReader

    from scalesplit.data.readers.vtk_objects import watching

    reader, cutter = vtkOBJReader(), vtkTriangleFilter()
    reader.SetFileName(str(path))
    with watching():
        reader.Update()
    mesh = reader.GetOutput()
    if not mesh.GetNumberOfPolys():
        return np.empty((0, 3)), np.empty((0, 3), int)
    vertices = vtk_to_numpy(mesh.GetPoints().GetData())
    if vtk_to_numpy(mesh.GetPolys().GetConnectivityArray()).max() >= len(vertices):
        raise ValueError("a face names a vertex that is missing")
    cutter.SetInputData(mesh)
    with watching():
        cutter.Update()
    corners = vtk_to_numpy(cutter.GetOutput().GetPolys().GetConnectivityArray())
    return vertices, corners.reshape(-1, 3)
