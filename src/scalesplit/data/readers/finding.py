"""Finding the files behind a path or pattern, in groups that each hold their own trajectories."""

import glob
import re
from collections import defaultdict
from collections.abc import Callable
from fnmatch import fnmatch
from pathlib import Path

from scalesplit.data.naming import is_geometry
from scalesplit.data.openfoam.layout import case_entry, is_case
from scalesplit.data.readers import foreign
from scalesplit.data.readers.microhh import GRID_FILE
from scalesplit.data.readers.predictions import is_prediction
from scalesplit.errors import ScaleSplitError

SPLIT_NAMES = {
    "train": "train",
    "valid": "validation",
    "val": "validation",
    "validation": "validation",
    "test": "test",
}
_RAW_SUFFIXES = (".raw", ".bin", ".dat", ".flt", ".dbl")
_SUFFIXES = (
    *(".h5", ".hdf5", ".hdf", ".he5", ".nc", ".nc4", ".cdf", ".npy", ".npz"),
    *(".vtk", ".vti", ".vtr", ".vts", ".vtu", ".vtp", ".vtkhdf"),
)
# Files that list others, which are then not frames in their own right. The first kind found wins.
_INDEX_SUFFIXES = ((".pvd", ".series"), (".pvti", ".pvtr", ".pvts", ".pvtu", ".vtm"))
# T is a temperature, so the case of t counts.
_SIDE = re.compile(r"t|(?i:[xyz]|times?|grid|mesh|coord(inate)?s?)")
_MAX_DEPTH = 4


def natural_key(path: Path) -> list[tuple[str, int]]:
    """Orders run2 before run10."""
    parts = re.findall(r"(\D*)(\d*)", str(path).lower())
    return [(text, int(digits or -1)) for text, digits in parts]


def is_zarr(path: Path) -> bool:
    return any((path / name).is_file() for name in ("zarr.json", ".zgroup", ".zarray"))


def find_files(path: Path, select: str | None, without: Path | None = None) -> list[list[Path]]:
    """The data files other than `without`, by folder; last in each, the side files above it."""
    predictions: list[Path] = []

    def is_wanted(file: Path) -> bool:
        if file != without and (_is_data(file) or is_case(file)) and is_prediction(file):
            predictions.append(file)
            return False
        return file != without

    if path.exists():
        matches = [path]
    else:
        # pathlib cannot expand an absolute pattern.
        matches = [Path(name) for name in glob.glob(str(path), recursive=True)]  # noqa: PTH207
        if not matches:
            cause = "matches no file" if re.search(r"[*?[]", str(path)) else "does not exist"
            raise ScaleSplitError(f"{path} {cause}.")
        matches = list(filter(is_wanted, matches))
        # The folders beside data files hold their pieces, not more runs.
        wanted = list(filter(_is_data, matches)) or list(filter(_is_raw, matches))
        matches = wanted or list(filter(Path.is_dir, matches)) or matches
    files = {file for match in matches for file in _expand(match, select, is_wanted)}
    files -= {without}
    if predictions and all(map(is_side_file, files)):
        raise ScaleSplitError(
            f"{path} holds only predictions, which are never taken for data; to open one, name "
            f"it, as in {predictions[0]}."
        )
    if not files:
        chosen = f" that matches --select {select}" if select else ""
        raise ScaleSplitError(f"{path} holds no data file{chosen}; docs/data.md lists the formats.")
    groups: dict[Path, list[Path]] = defaultdict(list)
    for file in sorted(files, key=lambda file: (_split_rank(file), natural_key(file))):
        groups[file.parent].append(file)
    shared = {
        folder: group
        for folder, group in groups.items()
        if all(map(is_side_file, group)) and any(folder in other.parents for other in groups)
    }
    return [
        group + [file for above in folder.parents for file in shared.get(above, ())]
        for folder, group in groups.items()
        if folder not in shared
    ]


def is_side_file(file: Path) -> bool:
    """Whether its name is that of coordinates, times or solids, which serve the frames near it."""
    return has_data_suffix(file) and (bool(_SIDE.fullmatch(file.stem)) or is_geometry(file.stem))


def split_of(folder: Path, root: Path) -> str | None:
    """The split that `folder`, or one between it and `root`, is named after."""
    names = (SPLIT_NAMES.get(part.lower()) for part in folder.relative_to(root).parts)
    return next(filter(None, names), None)


def _split_rank(file: Path) -> int:
    names = [SPLIT_NAMES.get(folder.name.lower()) for folder in file.parents[:2]]
    return 2 if "test" in names else 1 if "validation" in names else 0


def has_data_suffix(file: Path) -> bool:
    return file.suffix.lower() in sum(_INDEX_SUFFIXES, _SUFFIXES)


def _is_data(file: Path) -> bool:
    return has_data_suffix(file) or is_zarr(file)


def _is_raw(file: Path) -> bool:
    return file.suffix.lower() in _RAW_SUFFIXES or file.suffix[1:].isdigit()


def _expand(
    path: Path, select: str | None, is_wanted: Callable[[Path], bool], depth: int = _MAX_DEPTH
) -> list[Path]:
    if entry := case_entry(path):
        return [entry]
    if not path.is_dir() or is_zarr(path):
        return [path]
    if (path / GRID_FILE).is_file() and not (path / "u.nc").exists():
        return [path / GRID_FILE]
    entries = [entry for entry in path.iterdir() if entry.name[0] != "." and is_wanted(entry)]
    chosen = [entry for entry in entries if select is None or _selected(entry, select)]
    chosen = [entry for entry in chosen if entry.suffix != ".series" or _lists_any(entry, entries)]
    folders = [entry for entry in entries if entry.is_dir() and not is_zarr(entry)]
    splits = [folder for folder in folders if folder.name.lower() in SPLIT_NAMES]
    sides = list(filter(is_side_file, chosen))
    if len(splits) < 2:
        for suffixes in _INDEX_SUFFIXES:
            if indexes := [entry for entry in chosen if entry.suffix.lower() in suffixes]:
                return indexes
        if len(files := list(filter(_is_data, chosen))) > len(sides):
            return files
        others = [entry for entry in chosen if entry.is_file() and entry not in sides]
        if raw := [entry for entry in others if select or _is_raw(entry)]:
            return raw + sides
    inside = (splits if len(splits) >= 2 else folders) if depth else []
    below = [file for folder in inside for file in _expand(folder, select, is_wanted, depth - 1)]
    # WRF's files have no suffix, and a file in a foreign format deserves to be named.
    return (below or list(filter(_looks_like_data, chosen))) + sides


def _lists_any(series: Path, entries: list[Path]) -> bool:
    """With -legacy, foamToVTK writes a list of names that it gave to no file."""
    text = series.read_text(errors="replace")
    return any(f'"{entry.name}' in text for entry in entries)


def _looks_like_data(file: Path) -> bool:
    if not file.is_file() or is_side_file(file):
        return False
    with file.open("rb") as opened:
        head = opened.read(512)
    return head.startswith((b"CDF", b"\x89HDF", b"MATLAB")) or bool(foreign.recognise(head))


def _selected(entry: Path, select: str) -> bool:
    names = entry.name.lower(), entry.stem.lower()
    return any(fnmatch(name, select.lower()) for name in names)
