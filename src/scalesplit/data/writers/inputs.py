"""Keeping an output away from the data that it is made from."""

from pathlib import Path

from scalesplit.data.dataset import Dataset
from scalesplit.data.openfoam.layout import existing_case
from scalesplit.data.readers.finding import find_files
from scalesplit.data.writers.paraview import frames_folder
from scalesplit.errors import ScaleSplitError


def protect_input(data: Dataset, out: Path) -> None:
    """Refuse an output that would replace some of `data`, or be read as more of it."""
    if existing_case(out):
        # Its writer only adds time folders, which are marked and never taken for data.
        return
    for part in data.parts:
        _protect(part, out, data.origin)


def _protect(data: Dataset, out: Path, family: dict | None) -> None:
    if data.origin is None or family is None:
        return
    source = Path(data.origin["path"])
    targets = [out, frames_folder(out)] if out.suffix.lower() == ".pvd" else [out]
    if existing := [target for target in targets if target.exists()]:
        files = {file for group in find_files(source, data.origin.get("select")) for file in group}
        files |= {Path(data.origin.get("mask", source)), Path(family["path"])}
        files.update(
            piece.path
            for run in data.store.trajectories
            for frame in (*run.frames, run.static)
            for pieces in frame.values()
            for piece in pieces
        )
        places = {place for file in files if file.exists() for place in _with_parents(file)}
        if any(target.samefile(place) for target in existing for place in places):
            raise ScaleSplitError(
                f"{out} would replace the input {data.name}; choose another name."
            )
    if source.is_dir() and out.resolve().is_relative_to(source.resolve()):
        raise ScaleSplitError(
            f"{out} lies in the input folder and would be read as more of its data; "
            f"write it outside {source}."
        )


def _with_parents(file: Path) -> list[Path]:
    resolved = file.resolve()
    return [resolved, *resolved.parents]
