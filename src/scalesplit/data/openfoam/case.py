"""Describing a case as frames on a grid."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from scalesplit.data.meshes.unpacking import Unpacked, kept_precision
from scalesplit.data.openfoam import field_files
from scalesplit.data.openfoam.files import Part, uncommented
from scalesplit.data.openfoam.layout import is_case, is_time
from scalesplit.data.openfoam.mesh import Mesh, read_mesh
from scalesplit.data.openfoam.selection import Note, Time, choose_fields, choose_times
from scalesplit.data.options import ReadOptions
from scalesplit.data.readers.contents import Contents, Variable, wrap_errors
from scalesplit.data.readers.predictions import MARK
from scalesplit.errors import ScaleSplitError
from scalesplit.memory import stated_budget

FORMAT = "OpenFOAM"
# Opening unpacks the last frames, up to this many values; the others wait until they are read.
_UNPACKED_AT_ONCE = 2**26
# To put a vector field on the grid, and to decode the file of one processor.
_BYTES_PER_CELL = 80
_TEXT_BYTES_PER_CELL = 120


@dataclass(frozen=True)
class TimeField:
    """Loads one field at one time."""

    case: Path
    mesh: Mesh
    time: Time
    name: str

    def __call__(self) -> Float[np.ndarray, "cell component"]:
        pieces = []
        for part, count in zip(self.mesh.parts, self.mesh.counts, strict=True):
            path = part.path(file := f"{self.time.name}/{self.name}")
            with wrap_errors(path):
                pieces.append(field_files.cell_values(part.read(file), count, path))
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)


def describe(entry: Path, options: ReadOptions) -> list[Contents]:
    """`entry` is what `case_entry` gave."""
    case, only = entry.parent, None
    if not is_case(case):
        case, only = case.parent, case.name
    notes: list[str] = []
    times = choose_times(case, options.select, only, notes.append)
    times, folders = _on_one_mesh(case, times, notes.append)
    kept = times[slice(*options.frames or (None,))] or times
    names = choose_fields(case, kept, options, notes.append)
    if _is_steady(case):
        notes.append("The case's ddtSchemes are steady, so its times count iterations.")
    meshes = {
        parts: read_mesh(case, parts, folder, options, notes.append)
        for parts, folder in folders.items()
    }
    last = meshes[kept[-1].parts]
    for mesh in meshes.values():
        if not _is_same(mesh, last):
            raise ScaleSplitError(
                f"The times in {mesh.parts[0].folder} and in {last.parts[0].folder} are on "
                "different meshes; move the older ones away."
            )
    cells = max(sum(last.counts), last.gridding.solid.size)
    stated_budget().require(
        _BYTES_PER_CELL * cells + _TEXT_BYTES_PER_CELL * max(last.counts),
        f"Reading a field of {case}",
    )
    frames = _frames(case, meshes, times, kept, names)
    return [
        Contents(
            time.parts[0].folder / time.name,
            FORMAT,
            [
                *(Variable(name, array, "cxyz", np.array([time.value])) for name, array in own),
                *(last.gridding.solids() if time is times[0] else ()),
            ],
            coordinates=last.gridding.coordinates,
            periodic=last.periodic,
            ordered=True,
            mask=(),
            prediction=_record(time) if time is times[0] else None,
            notes=notes if time is times[0] else [],
        )
        for time, own in zip(times, frames, strict=True)
    ]


def _frames(
    case: Path,
    meshes: Mapping[tuple[Part, ...], Mesh],
    times: Sequence[Time],
    kept: Sequence[Time],
    names: Sequence[str],
) -> list[list[tuple[str, Unpacked]]]:
    """The fields of each time. `kept` holds the times that `--frames` keeps."""
    frames: dict[float, list[tuple[str, Unpacked]]] = {time.value: [] for time in times}
    for name in names:
        values = TimeField(case, meshes[kept[-1].parts], kept[-1], name)()
        dtype = kept_precision(values)
        for time in times:
            load = TimeField(case, meshes[time.parts], time, name)
            array = Unpacked(load.mesh.gridding, load, values.shape[1], dtype)
            frames[time.value].append((name, array))
        frames[kept[-1].value][-1][1].unpack(values)
    size = sum(math.prod(array.shape) for _, array in frames[kept[-1].value])
    for time in kept[::-1][: _UNPACKED_AT_ONCE // size]:
        for _, array in frames[time.value]:
            array.unpack()
    return list(frames.values())


def _record(time: Time) -> dict[str, Any] | None:
    """What a predicted time says of its origin."""
    if not time.is_predicted:
        return None
    path = time.parts[0].folder / time.name / field_files.RECORD_FILE
    with wrap_errors(path):
        return json.loads(path.read_bytes())[MARK] if path.exists() else {}


def _on_one_mesh(
    case: Path, times: list[Time], note: Note
) -> tuple[list[Time], dict[tuple[Part, ...], str]]:
    """The times on the latest mesh, and that mesh's folder for each layout that holds some."""
    meshes, starts = {}, {}
    for parts in dict.fromkeys(time.parts for time in times):
        # A mesher run without -overwrite leaves its meshes in time folders.
        names = [points.parents[1].name for points in parts[0].folder.glob("*/polyMesh/points*")]
        names = [name for name in names if is_time(name) and float(name) <= times[-1].value]
        latest = max(names, key=float, default="constant")
        meshes[parts], starts[parts] = f"{latest}/polyMesh", float(latest) if names else -math.inf
        has_faces = parts[0].path(f"{meshes[parts]}/faces").exists()
        if names and not (has_faces and (len(times) == 1 or starts[parts] < times[-1].value)):
            raise ScaleSplitError(
                f"The mesh of {case} moves or changes in time ({meshes[parts]}); only fixed "
                "meshes are read."
            )
        if not has_faces:
            raise ScaleSplitError(f"{parts[0].folder} has no mesh in {meshes[parts]}.")
    kept = [time for time in times if time.value >= starts[time.parts]]
    if len(kept) < len(times):
        note(f"The times before {kept[0].name} are left out: they belong to an earlier mesh.")
    return kept, {time.parts: meshes[time.parts] for time in kept}


def _is_same(mesh: Mesh, other: Mesh) -> bool:
    lines = zip(mesh.gridding.coordinates, other.gridding.coordinates, strict=True)
    return (
        sum(mesh.counts) == sum(other.counts)
        and np.array_equal(mesh.gridding.solid, other.gridding.solid)
        and all(np.allclose(ours, theirs) for ours, theirs in lines)
    )


def _is_steady(case: Path) -> bool:
    schemes = case / "system/fvSchemes"
    pattern = rb"ddtSchemes\s*\{[^}]*\bdefault\s+(steadyState|localEuler)"
    return schemes.is_file() and bool(re.search(pattern, uncommented(schemes.read_bytes())))
