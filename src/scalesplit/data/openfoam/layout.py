"""Where a case keeps its mesh and its times: at its top, or shared out among processors."""

import re
from dataclasses import dataclass
from pathlib import Path

from scalesplit.data.openfoam.files import Part, count_blocks
from scalesplit.errors import ScaleSplitError

SUFFIX = ".foam"

_TIME = re.compile(r"-?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?")
_PROCESSOR = re.compile(r"processor(\d+)")
# Collated files of all N processors, or of the processors from one number to another.
_COLLATED = re.compile(r"processors(\d+)(?:_(\d+)-(\d+))?")


@dataclass(frozen=True)
class Layout:
    """One copy of the mesh, and the names of the time folders beside it, by their time."""

    parts: tuple[Part, ...]
    times: dict[float, str]


def is_case(folder: Path) -> bool:
    marks = ("system/controlDict", "constant/polyMesh", "processor0/constant/polyMesh")
    return any((folder / mark).exists() for mark in marks)


def is_time(name: str) -> bool:
    return bool(_TIME.fullmatch(name))


def existing_case(path: Path) -> Path | None:
    """The folder of the case that `path` names, as that folder or as a .foam file in it."""
    if path.suffix.lower() in (SUFFIX, ".openfoam") and path.is_file():
        path = path.parent
    return path if is_case(path) else None


def names_case(path: Path) -> bool:
    """Whether an output of this name is a case, new or not."""
    return path.suffix.lower() == SUFFIX or existing_case(path) is not None


def case_entry(path: Path) -> Path | None:
    """The name, which need not exist, that stands for a case or one of its times among files."""
    if is_time(path.name) and path.is_dir() and is_case(path.parent):
        return path / f"case{SUFFIX}"
    if (case := existing_case(path)) is None and path.suffix.lower() == SUFFIX and path.is_file():
        raise ScaleSplitError(f"{path} is not in an OpenFOAM case: no system or mesh is beside it.")
    return case and case / f"case{SUFFIX}"


def find_layouts(case: Path) -> list[Layout]:
    """The reconstructed case first, then each decomposition of it."""
    folders = sorted(entry for entry in case.iterdir() if entry.is_dir())
    decompositions: dict[int, dict[int, Part]] = {}
    for folder in folders:
        if match := _PROCESSOR.fullmatch(folder.name):
            decompositions.setdefault(0, {})[int(match[1])] = Part(folder)
        elif match := _COLLATED.fullmatch(folder.name):
            first = int(match[2] or 0)
            count = int(match[3] or int(match[1]) - 1) - first + 1
            if count > count_blocks(folder / "constant/polyMesh/boundary"):
                raise ScaleSplitError(f"{folder} lacks the mesh of some of its processors.")
            parts = decompositions.setdefault(int(match[1]), {})
            parts |= {first + block: Part(folder, block) for block in range(count)}
    layouts = [Layout((Part(case),), _times(case))]
    for parts in decompositions.values():
        ordered = tuple(parts[number] for number in sorted(parts))
        layouts.append(Layout(ordered, _times(ordered[0].folder)))
    return layouts


def _times(folder: Path) -> dict[float, str]:
    names = [entry.name for entry in folder.iterdir() if is_time(entry.name) and entry.is_dir()]
    return {float(name): name for name in sorted(names, key=float)}
