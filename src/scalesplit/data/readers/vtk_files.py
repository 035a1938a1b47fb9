"""Telling VTK's kinds of file apart, and following those that list other files."""

import json
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from scalesplit.data.options import ReadOptions
from scalesplit.data.readers import vtk_grid
from scalesplit.data.readers.contents import Contents, wrap_errors
from scalesplit.errors import ScaleSplitError

_GRIDS = ("ImageData", "RectilinearGrid", "StructuredGrid")
_UNSTRUCTURED = re.compile(
    rb"""(?i)type\s*=\s*["']P?UnstructuredGrid|DATASET\s+UNSTRUCTURED_GRID"""
)
_MAX_NESTING = 3


def recognise(head: bytes) -> bool:
    marks = b"<VTKFile", b'"file-series-version"'
    return head.lstrip().lower().startswith(b"# vtk") or any(mark in head for mark in marks)


def describe(path: Path, options: ReadOptions, nesting: int = 0) -> list[Contents]:
    from scalesplit.data.readers import vtk_legacy, vtk_xml

    with wrap_errors(path):
        with path.open("rb") as file:
            head = file.read(4096)
        if not recognise(head):
            raise ValueError("it does not begin as a VTK file does.")
        if _UNSTRUCTURED.search(head):
            from scalesplit.data.meshes import vtu

            return [vtu.describe(path, options)]
        match = re.search(rb"<VTKFile[^>]*?\stype\s*=\s*[\"'](\w+)", head)
        kind = match[1].decode() if match else "Collection" * (path.suffix == ".series")
        if not kind:
            return [vtk_legacy.describe(path, options.fields)]
        if kind in _GRIDS:
            return [vtk_xml.describe(path, kind, options.fields)]
        if kind not in ("Collection", "vtkMultiBlockDataSet") and kind[1:] not in _GRIDS:
            raise vtk_grid.unstructured(path, kind)
        if nesting == _MAX_NESTING:
            raise ValueError("it lists itself.")
        contents = []
        for position, (name, time) in enumerate(_listed(path)):
            if not (listed := path.parent / name.strip().replace("\\", "/")).is_file():
                raise ScaleSplitError(f"{path} lists {listed}, which is missing.")
            for part in describe(listed, options, nesting + 1):
                for variable in part.variables:
                    if time.strip():
                        variable.times = np.array([float(time)])
                    elif kind == "Collection":
                        variable.numbers = np.array([position])
                contents.append(part)
    if not contents:
        raise ScaleSplitError(f"{path} lists no files.")
    return contents


def _listed(path: Path) -> list[tuple[str, str]]:
    """The name of each file, and its time or nothing."""
    if path.suffix == ".series":
        return [(f["name"], str(f.get("time", ""))) for f in json.loads(path.read_bytes())["files"]]
    root = ElementTree.parse(path).getroot()
    # Processes with nothing of their own to write repeat another's piece.
    pieces = {piece.get("Extent"): piece for piece in root.iter("Piece")}
    entries = [*root.iter("DataSet"), *pieces.values()]
    listed = [(e.get("file") or e.get("Source") or "", e.get("timestep", "")) for e in entries]
    # The surfaces beside a volume are its boundaries.
    return [entry for entry in listed if entry[0] and not entry[0].endswith(".vtp")] or listed
