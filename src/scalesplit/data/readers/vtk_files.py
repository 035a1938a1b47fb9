"""Telling VTK's kinds of file apart, and following those that list other files."""

import re
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from scalesplit.data.options import ReadOptions
from scalesplit.data.readers import vtk_grid, vtk_legacy
from scalesplit.data.readers.contents import Contents, wrap_errors
from scalesplit.errors import ScaleSplitError

_GRIDS = ("ImageData", "RectilinearGrid", "StructuredGrid")
_UNSTRUCTURED = re.compile(
    rb"""(?i)type\s*=\s*["']P?UnstructuredGrid|DATASET\s+UNSTRUCTURED_GRID"""
)
_MAX_NESTING = 2


def recognise(head: bytes) -> bool:
    return head.lstrip().lower().startswith(b"# vtk") or b"<VTKFile" in head


def describe(path: Path, options: ReadOptions, nesting: int = 0) -> list[Contents]:
    with wrap_errors(path):
        with path.open("rb") as file:
            head = file.read(4096)
        if not recognise(head):
            raise ValueError("it does not begin as a VTK file does.")
        if _UNSTRUCTURED.search(head):
            from scalesplit.data.meshes import vtu

            return [vtu.describe(path, options)]
        if not (match := re.search(rb"<VTKFile[^>]*?\stype\s*=\s*[\"'](\w+)", head)):
            return [vtk_legacy.describe(path)]
        kind = match[1].decode()
        if kind in _GRIDS:
            from scalesplit.data.readers import vtk_xml

            return [vtk_xml.describe(path, kind)]
        if kind != "Collection" and kind.removeprefix("P") not in _GRIDS:
            raise vtk_grid.unstructured(path, kind)
        if nesting == _MAX_NESTING:
            raise ValueError("it lists itself.")
        return _listed(path, options, nesting)


def _listed(path: Path, options: ReadOptions, nesting: int) -> list[Contents]:
    root = ElementTree.parse(path).getroot()
    # Processes with nothing of their own to write repeat another's piece.
    pieces = {piece.get("Extent"): piece for piece in root.iter("Piece")}
    contents = []
    for position, entry in enumerate([*root.iter("DataSet"), *pieces.values()]):
        name = entry.get("file") or entry.get("Source") or ""
        file = path.parent / name.strip().replace("\\", "/")
        if not file.is_file():
            raise ScaleSplitError(f"{path} lists {file}, which is missing.")
        for part in describe(file, options, nesting + 1):
            if time := entry.get("timestep", "").strip():
                part.variables = [replace(v, times=np.array([float(time)])) for v in part.variables]
            elif entry.tag == "DataSet":
                part.variables = [replace(v, numbers=np.array([position])) for v in part.variables]
            contents.append(part)
    if not contents:
        raise ScaleSplitError(f"{path} lists no files.")
    return contents
