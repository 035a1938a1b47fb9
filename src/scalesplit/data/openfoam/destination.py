"""Where a prediction's time folders go: into a new case, or beside a case's own."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from scalesplit.data.dataset import Dataset
from scalesplit.data.openfoam.files import Part, entry
from scalesplit.data.openfoam.layout import SUFFIX, existing_case, find_layouts
from scalesplit.data.openfoam.polymesh import MESH_FILES
from scalesplit.data.openfoam.selection import Time
from scalesplit.data.openfoam.writing import CaseSeries, Template, write_record
from scalesplit.data.readers.predictions import MARK
from scalesplit.data.writers.base import Series, SeriesLayout
from scalesplit.errors import ScaleSplitError
from scalesplit.files import staged
from scalesplit.progress import note

_NOTATIONS = {"fixed": "f", "scientific": "e"}
# Times closer than this share of a step are one time.
_SAME_TIME = 1e-3


@contextmanager
def create(
    path: Path, layout: SeriesLayout, source: Dataset | None, trajectory: int, overwrite: bool
) -> Iterator[Series]:
    template = Template(source, trajectory, layout)
    case = existing_case(path)
    control = _control(case or template.case)
    times = layout.times[0]
    names = _time_names(times, control)
    if abs(times[0] - template.time.value) <= _tolerance(times):
        names[0] = template.time.name
    with (
        _new_case(path, template, layout)
        if case is None
        else _added(case, template, names, overwrite)
    ) as folder:
        series = CaseSeries(layout, template, folder, names)
        yield series
        series.check_complete()
        for name in names[series.frame_count :]:
            for unwanted in _time_folders(folder, template, name):
                shutil.rmtree(unwanted, ignore_errors=True)
    last = names[series.frame_count - 1]
    note(
        f"To restart the solver from time {last}, give {(case or path) / 'system/controlDict'} "
        f"`startFrom startTime; startTime {last};` and a later endTime."
        if case
        else f"The solver restarts from time {last} in {path}, if its endTime is later."
    )


@contextmanager
def _new_case(path: Path, template: Template, layout: SeriesLayout) -> Iterator[Path]:
    """A folder with the source's settings and mesh, that starts from its latest time."""
    case = template.case
    with staged(path) as folder:
        folder.mkdir()
        for root in dict.fromkeys([case, *(part.folder for part in template.mesh.parts)]):
            for name in filter(lambda name: (root / name).is_dir(), ("system", "constant")):
                _copy(root / name, folder / root.relative_to(case) / name)
            if (mesh := root / template.mesh.folder).is_dir() and mesh.parent.name != "constant":
                _copy(mesh, folder / root.relative_to(case) / "constant/polyMesh")
        if control := _control(case):
            text, count = re.subn(rb"\bstartFrom\s+\w+\s*;", b"startFrom latestTime;", control)
            (folder / "system/controlDict").write_bytes(
                text if count else text + b"\nstartFrom latestTime;\n"
            )
        (folder / f"{path.stem}{SUFFIX}").touch()
        write_record(folder / f"{MARK}.json", layout)
        yield folder


def _copy(source: Path, target: Path) -> None:
    """Without the permissions, since an archived case is read-only."""
    for root, _, files in os.walk(source, followlinks=True):
        (folder := target / Path(root).relative_to(source)).mkdir(parents=True, exist_ok=True)
        for file in filter(Path.is_file, (Path(root, name) for name in files)):
            shutil.copyfile(file, folder / file.name)


@contextmanager
def _added(case: Path, template: Template, names: list[str], overwrite: bool) -> Iterator[Path]:
    """A hidden folder whose times move into `case` on success."""
    _require_same_mesh(case, template)
    _earlier_prediction(case, template, names, overwrite)
    with tempfile.TemporaryDirectory(prefix=".scalesplit-", dir=case) as hidden:
        yield Path(hidden)
        # The solver may have run on meanwhile.
        for folder in _earlier_prediction(case, template, names, overwrite):
            shutil.rmtree(folder)
        for name in names:
            for written in _time_folders(Path(hidden), template, name):
                target = case / written.relative_to(hidden)
                if written.exists() and not target.exists():
                    written.rename(target)


def _earlier_prediction(
    case: Path, template: Template, names: list[str], overwrite: bool
) -> list[Path]:
    """The folders to replace. Any other time after the start must be out of the way."""
    values = np.array(names, dtype=np.float64)
    is_source = case.samefile(template.case)
    replaced: list[Path] = []
    for layout in find_layouts(case):
        for value, name in layout.times.items():
            time = Time(value, name, layout.parts, frozenset(layout.parts[0].names(name)))
            if is_source and value <= template.time.value:
                continue
            if time.is_predicted:
                replaced += dict.fromkeys(part.folder / name for part in layout.parts)
            elif (np.abs(values[1:] - value) <= _tolerance(values)).any():
                raise ScaleSplitError(
                    f"{layout.parts[0].folder / name} is the solver's own, and is never replaced; "
                    f"write to a new case, as in --out forecast{SUFFIX}."
                )
    if replaced and not overwrite:
        raise ScaleSplitError(
            f"{case} holds an earlier prediction; choose another name or pass --overwrite."
        )
    return [folder for folder in replaced if folder.exists()]


def _require_same_mesh(case: Path, template: Template) -> None:
    if case.samefile(template.case):
        return
    for part in template.mesh.parts:
        twin = Part(case / part.folder.relative_to(template.case), part.block)
        for name in MESH_FILES:
            own = f"{template.mesh.folder}/{name}"
            other = own if twin.path(own).exists() else f"constant/polyMesh/{name}"
            if not twin.path(other).exists() or twin.read(other) != part.read(own):
                raise ScaleSplitError(
                    f"{case} does not hold a copy of the mesh of {template.case}; write to a new "
                    f"case, as in --out forecast{SUFFIX}."
                )


def _time_folders(root: Path, template: Template, name: str) -> set[Path]:
    return {root / part.folder.relative_to(template.case) / name for part in template.mesh.parts}


def _control(case: Path) -> bytes:
    path = case / "system/controlDict"
    return path.read_bytes() if path.is_file() else b""


def _tolerance(times: np.ndarray) -> float:
    return _SAME_TIME * float(np.diff(times).min()) if len(times) > 1 else 0.0


def _time_names(times: np.ndarray, control: bytes) -> list[str]:
    """As the solver spells them; like it, with more digits where timePrecision has too few."""
    notation = _NOTATIONS.get(entry(control, "timeFormat"), "g")
    stated = entry(control, "timePrecision")
    for digits in range(min(int(stated), 17) if stated.isdigit() else 6, 18):
        names = [f"{time:.{digits}{notation}}" for time in times]
        if np.abs(np.array(names, dtype=np.float64) - times).max() <= _tolerance(times):
            break
    return names
