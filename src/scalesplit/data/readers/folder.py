"""Reading the files of one folder together: their names number the frames and name the arrays."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from scalesplit.data.naming import is_geometry, is_vector_name, plain
from scalesplit.data.options import ReadOptions
from scalesplit.data.readers.axis_guess import Naming
from scalesplit.data.readers.contents import Contents, NoVolumeError, Variable, is_monotonic
from scalesplit.data.readers.finding import is_side_file
from scalesplit.data.readers.formats import GENERAL, describe
from scalesplit.data.readers.numbering import Numbered, number_names
from scalesplit.data.readers.side_files import apply_side_files
from scalesplit.errors import ScaleSplitError
from scalesplit.progress import track

_OTHER_VECTORS = ("vorticity", "vort", "omega", "momentum", "force", "forcing")


def describe_folder(files: Sequence[Path], options: ReadOptions) -> list[Contents]:
    numbered = number_names([_stem(file) for file in files])
    names = {file: numbered[_stem(file)] for file in files}
    families = Counter(label for label, _ in names.values())
    sizes = {file: file.stat().st_size if file.exists() else 0 for file in files}
    fellows: dict[int, set[str]] = defaultdict(set)
    for file in files:
        fellows[sizes[file]].add(names[file].label)
    found: dict[Path, list[Contents]] = {}
    flat: dict[Path, NoVolumeError] = {}
    for file in track(files, "Opening files", len(files)) if len(files) > 200 else files:
        label = names[file].label
        try:
            found[file] = describe(
                file, options, Naming(label, families[label] > 1, fellows[sizes[file]])
            )
        except NoVolumeError as error:
            flat[file] = error
    labels = {names[file].label for file in found}
    for file, refusal in flat.items():
        if not found or names[file].label in labels:
            raise refusal
    kept = _one_series(found, names)
    contents = []
    for file in kept:
        for part in found[file]:
            part.variables = [_complete(part, v, names[file], options) for v in part.variables]
            contents.append(part)
    kept |= dict.fromkeys(apply_side_files(contents, list(filter(is_side_file, flat))))
    _settle_times(contents)
    if options.spacing is not None:
        for part in contents:
            part.coordinates = tuple(
                line if line is not None and is_monotonic(line) else None
                for line in part.coordinates
            )
    if left_out := [file.name for file in files if file not in kept]:
        listed = ", ".join(left_out[:5]) + f" and {len(left_out) - 5} more" * (len(left_out) > 5)
        contents[0].notes.append(f"Left out, as not frames of this series: {listed}.")
    return contents


def _stem(file: Path) -> str:
    return file.name if file.suffix[1:].isdigit() else file.stem


def _one_series(found: dict[Path, list[Contents]], names: dict[Path, Numbered]) -> dict[Path, None]:
    """Leave out what lies beside a solver's frames: its statistics, or an unnumbered mean."""
    formats = {parts[0].format: file for file, parts in found.items()}
    own = [kind for kind in formats if kind not in GENERAL] or list(formats)
    if len(own) > 1 and own[0] not in GENERAL:
        first, second = (formats[kind] for kind in own[:2])
        raise ScaleSplitError(
            f"{first.parent} mixes {own[0]} ({first.name}) and {own[1]} ({second.name}); "
            "choose the files with --select."
        )
    has_numbers = sum(names[file].number is not None for file in found) > 1

    def belongs(file: Path) -> bool:
        part = found[file][0]
        if all(v.static or is_geometry(v.name or names[file].label) for v in part.variables):
            return True
        placed = any(
            v.times is not None or v.numbers is not None or "t" in v.axes for v in part.variables
        )
        return part.format in own and (placed or not has_numbers or names[file].number is not None)

    return dict.fromkeys(filter(belongs, found))


def _complete(file: Contents, variable: Variable, name: Numbered, options: ReadOptions) -> Variable:
    """Add what the file's name and the options say."""
    changes: dict = {}
    if not variable.name:
        meaningful = is_vector_name(name.label) or plain(name.label) in _OTHER_VECTORS
        # Files of several channels are named after their run, not after a field.
        changes["name"] = name.label if meaningful or "c" not in variable.axes else "data"
        changes["name"] = changes["name"] or "data"
    if is_geometry(changes.get("name", variable.name)) and name.number is None:
        changes["static"] = variable.static or variable.count("t") == 1
    if variable.numbers is None and name.number is not None and variable.count("t") == 1:
        changes["numbers"] = np.array([name.number])
    if options.channels is not None and variable.count("c") == len(options.channels):
        changes["channels"] = options.channels
    if variable.channels is not None and len(variable.channels) != variable.count("c"):
        raise ScaleSplitError(f"{file.path} names other channels than '{variable.name}' has.")
    return replace(variable, **changes) if changes else variable


def _settle_times(contents: list[Contents]) -> None:
    """Count all times from the earliest date."""
    earliest = min((file.epoch for file in contents if file.epoch is not None), default=0.0)
    for file in contents:
        if file.epoch is not None and (shift := file.epoch - earliest):
            file.variables = [
                variable
                if variable.times is None
                else replace(variable, times=variable.times + shift)
                for variable in file.variables
            ]
