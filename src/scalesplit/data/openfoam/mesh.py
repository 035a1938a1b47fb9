"""The mesh of a case: its grid, its solids, and the axes that its cyclic patches make periodic."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import Float

from scalesplit.data.meshes.cells import Cells
from scalesplit.data.meshes.gridding import Gridding, find_gridding
from scalesplit.data.meshes.lattice import SAME_PLANE
from scalesplit.data.meshes.survey import Survey, survey_mesh
from scalesplit.data.openfoam.files import Part, entry, uncommented
from scalesplit.data.openfoam.polymesh import read_polymesh
from scalesplit.data.openfoam.selection import Note
from scalesplit.data.options import ReadOptions
from scalesplit.errors import ScaleSplitError
from scalesplit.grid.grid import AXES

_PATCH = re.compile(rb'"?([^\s{}();"]+)"?\s*\{((?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*)\}')


@dataclass(frozen=True)
class Patch:
    name: str
    # Its entries in the boundary file.
    text: bytes
    centres: Float[np.ndarray, "face 3"]

    @property
    def kind(self) -> str:
        return entry(re.sub(rb"\{[^{}]*\}", b"", self.text), "type")


@dataclass(frozen=True, eq=False)
class Mesh:
    parts: tuple[Part, ...]
    # Of the polyMesh, within each part.
    folder: str
    gridding: Gridding
    periodic: tuple[bool, ...]
    # For each part, the number of its cells and its patches with other processors.
    counts: list[int]
    seams: list[list[Patch]]
    # Those between the cells of a rectilinear mesh.
    planes: list[np.ndarray] | None


def read_mesh(
    case: Path, parts: tuple[Part, ...], folder: str, options: ReadOptions, note: Note
) -> Mesh:
    patches: list[list[Patch]] = []
    counts: list[int] = []

    def first_pass(part: Part) -> Cells:
        cells, centres = read_polymesh(part, folder)
        counts.append(cells.count)
        patches.append(_patches(part, folder, centres))
        return cells

    def second_pass() -> Iterator[Cells]:
        return (read_polymesh(part, folder)[0] for part in parts)

    survey = survey_mesh(case, map(first_pass, parts), on_points=False)
    seams = [[patch for patch in own if patch.kind.startswith("processor")] for own in patches]
    _require_every_processor(case, seams)
    outer = [patch for own in patches for patch in own if patch.kind != "processor"]
    flat = [patch for patch in outer if patch.kind in ("empty", "wedge")]
    # subsetMesh also calls the faces that it lays bare empty, but not two of every cell.
    if sum(len(patch.centres) for patch in flat) >= 2 * survey.count:
        raise ScaleSplitError(
            f"{case} is a 2D case (its patch {flat[0].name} is of type {flat[0].kind}); only 3D "
            "flows are read."
        )
    gridding = find_gridding(case, survey, second_pass, options)
    for message in gridding.notes:
        note(message)
    if survey.lattice is not None and _has_baffles(outer, survey.lattice[1] >= 0):
        note("The mesh has walls without thickness (baffles), which the solids do not show.")
    periodic = _cyclic_axes(outer, survey, note)
    for axis in range(3):
        if periodic[axis] and not gridding.spans[axis]:
            periodic[axis] = False
            note(
                f"The grid does not span the {np.ptp(survey.bounds[axis]):.7g} between the cyclic "
                f"patches along {AXES[axis]} in whole cells, so it is not periodic there."
            )
    planes = survey.lattice and survey.lattice[0]
    return Mesh(parts, folder, gridding, tuple(periodic), counts, seams, planes)


def _patches(part: Part, folder: str, centres: dict[str, np.ndarray]) -> list[Patch]:
    found = _PATCH.findall(uncommented(part.read(f"{folder}/boundary")))
    texts = {name.decode(errors="replace"): text for name, text in found}
    return [Patch(name, texts[name], faces) for name, faces in centres.items()]


def _require_every_processor(case: Path, seams: Sequence[Sequence[Patch]]) -> None:
    """A missing processor's cells would pass for solids."""
    present, needed = (
        {entry(patch.text, key) for own in seams for patch in own}
        for key in ("myProcNo", "neighbProcNo")
    )
    if missing := sorted(needed - present, key=lambda number: (len(number), number)):
        raise ScaleSplitError(
            f"{case} lacks the part of processor{missing[0]}; a decomposed case is read from the "
            "folder that holds all its processors."
        )


def _cyclic_axes(patches: Sequence[Patch], survey: Survey, note: Note) -> list[bool]:
    """The axes at both ends of which most faces are cyclic."""
    cyclic = [patch for patch in patches if "cyclic" in patch.kind.lower()]
    straight = [patch for patch in cyclic if not re.search(rb"\brotational\b", patch.text)]

    def faces_at(chosen: Sequence[Patch], axis: int) -> np.ndarray:
        positions = np.concatenate([[], *(patch.centres[:, axis] for patch in chosen)])
        distances = np.abs(positions - survey.bounds[axis, :, None])
        return np.count_nonzero(distances < SAME_PLANE * survey.typical[axis], axis=1)

    periodic = [
        bool((2 * faces_at(straight, axis) > faces_at(patches, axis)).all()) for axis in range(3)
    ]
    if cyclic and not any(periodic):
        note("The cyclic patches do not join opposite sides of the mesh, so no axis is periodic.")
    return periodic


def _has_baffles(patches: Sequence[Patch], fluid: np.ndarray) -> bool:
    exposed = sum(
        np.count_nonzero(np.diff(fluid, axis=axis, prepend=False, append=False))
        for axis in range(3)
    )
    return bool(sum(len(patch.centres) for patch in patches) > exposed)
