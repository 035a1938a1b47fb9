"""Reading one part's polyMesh with VTK's OpenFOAM reader."""

import re
import tempfile
from pathlib import Path

import numpy as np
from jaxtyping import Float
from vtkmodules.vtkIOGeometry import vtkOpenFOAMReader

from scalesplit.data.meshes.cells import Cells, centres
from scalesplit.data.openfoam.files import HEAD_BYTES, Part, header, uncommented
from scalesplit.data.readers.vtk_objects import watching
from scalesplit.errors import ScaleSplitError
from scalesplit.memory import stated_budget

MESH_FILES = ("points", "faces", "owner", "neighbour", "boundary")
# The peak while VTK builds a mesh from ASCII files; binary ones take a fifth less.
_BYTES_PER_FACE = 90


def read_polymesh(part: Part, folder: str) -> tuple[Cells, dict[str, Float[np.ndarray, "face 3"]]]:
    """The cells, and the face centres of each patch that has faces."""
    _require_memory(part, folder)
    # The reader is shown a copy of the mesh alone, since it cannot open collated files and
    # stops at the directives that fields may hold.
    with tempfile.TemporaryDirectory(prefix="scalesplit-") as case:
        for name in "constant/polyMesh", "0":
            Path(case, name).mkdir(parents=True)
        for name in MESH_FILES:
            Path(case, "constant/polyMesh", name).write_bytes(part.read(f"{folder}/{name}"))
        reader = vtkOpenFOAMReader()
        reader.SetFileName(str(Path(case, "case.foam")))
        reader.CreateCellToPointOff()
        try:
            with watching():
                reader.UpdateInformation()
                reader.EnableAllPatchArrays()
                reader.Update()
        except ValueError as error:
            cause = str(error).replace(f"{case}/constant/polyMesh/", "")
            raise ScaleSplitError(
                f"The mesh in {part.folder / folder} is truncated or corrupt: {cause}"
            ) from None
    blocks = reader.GetOutput()
    if blocks.GetNumberOfBlocks() < 2 or not blocks.GetBlock(0).GetNumberOfCells():
        raise ScaleSplitError(f"The mesh in {part.folder / folder} has no cells.")
    patches = blocks.GetBlock(1)
    return Cells(blocks.GetBlock(0)), {
        patches.GetMetaData(index).Get(patches.NAME()): centres(patches.GetBlock(index))
        for index in range(patches.GetNumberOfBlocks())
        if patches.GetBlock(index).GetNumberOfCells()
    }


def _require_memory(part: Part, folder: str) -> None:
    owner = part.read(f"{folder}/owner", HEAD_BYTES)
    if faces := re.match(rb"\s*(\d+)", uncommented(owner[len(header(owner)) :])):
        stated_budget().require(
            _BYTES_PER_FACE * int(faces[1]),
            f"Reading the mesh of {part.folder} (a decomposed case is read a processor at a time)",
        )
