"""Reading the files of one folder together: their names number the frames and name the arrays."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from scalesplit.data.naming import (
    ANONYMOUS,
    OTHER_VECTORS,
    is_geometry,
    is_vector_name,
    is_velocity,
    plain,
)
from scalesplit.data.notes import listing
from scalesplit.data.options import ReadOptions
from scalesplit.data.readers import companions
from scalesplit.data.readers.axis_guess import Naming
from scalesplit.data.readers.contents import Contents, NoVolumeError, Variable, is_monotonic
from scalesplit.data.readers.finding import is_side_file
from scalesplit.data.readers.formats import describe
from scalesplit.data.readers.frame_folders import join_frame_folders
from scalesplit.data.readers.numbering import Numbered, number_names
from scalesplit.data.readers.side_files import apply_side_files
from scalesplit.data.readers.staggering import fit_together
from scalesplit.errors import ScaleSplitError
from scalesplit.progress import track


def describe_folders(
    groups: Sequence[Sequence[Path]], options: ReadOptions
) -> dict[Path, list[Contents]]:
    """The contents of the folders that hold frames, without those of statistics beside them."""
    found, refusals = {}, []
    chosen = [files for files in groups if not companions.is_companion_folder(files[0].parent)]
    for files in chosen or groups:
        try:
            found[files[0].parent] = _describe_folder(files, options)
        except NoVolumeError as error:
            refusals.append(error)
    if not found:
        raise refusals[0]
    if others := [files[0].parent.name for files in groups if files[0].parent not in found]:
        next(iter(found.values()))[0].notes.append(
            f"Folders left out, as not of frames: {listing(others)}."
        )
    return join_frame_folders(found)


def _describe_folder(files: Sequence[Path], options: ReadOptions) -> list[Contents]:
    numbered = number_names([_stem(file) for file in files])
    names = {file: numbered[_stem(file)] for file in files}
    families = Counter(label for label, _ in names.values())
    sizes = {file: file.stat().st_size if file.exists() else 0 for file in files}
    fellows: dict[int, set[str]] = defaultdict(set)
    for file in files:
        fellows[sizes[file]].add(names[file].label)
    found: dict[Path, list[Contents]] = {}
    refused: dict[Path, ScaleSplitError] = {}
    for file in track(files, "Opening files", len(files)) if len(files) > 200 else files:
        label = names[file].label
        naming = Naming(label, families[label] > 1, fellows[sizes[file]])
        try:
            found[file] = describe(file, options, naming)
        except ScaleSplitError as error:
            refused[file] = error
    kept = companions.frames_among(found, names)
    labels = {names[file].label for file in kept if not is_side_file(file)}
    fewest = min((companions.marks(file.stem) for file in kept), default=np.inf)
    for file, refusal in refused.items():
        is_other = isinstance(refusal, NoVolumeError) or companions.marks(file.stem) > fewest
        if not is_other or names[file].label in labels or (not labels and not is_side_file(file)):
            raise refusal
    if not kept:
        raise next(iter(refused.values()))
    # Arrays that are all called "data" are told apart by the names of their files.
    by_name = len({names[file].label for file in kept if _is_nameless(found[file][0])}) > 1
    contents = [part for file in kept for part in found[file]]
    for file in kept:
        for part in found[file]:
            if by_name and _is_nameless(part):
                part.variables[0].name = ""
            for variable in part.variables:
                _complete(part, variable, names[file], options)
            # FluidX3D's cell types.
            if by_name and [plain(variable.name) for variable in part.variables] == ["flags"]:
                part.left_out, part.variables = {"flags": "holds flags, not a field"}, []
    used = {*kept, *apply_side_files(contents, list(filter(is_side_file, refused)))}
    for file in refused.keys() - used:
        if is_velocity(names[file].label):
            contents[0].left_out[names[file].label] = f"is refused: {refused[file]}".rstrip(".")
    _settle_times(contents)
    fit_together(contents, options.fields)
    for part in contents if options.spacing is not None else ():
        part.coordinates = tuple(
            line if line is not None and is_monotonic(line) else None for line in part.coordinates
        )
    left_out = {name: reason for part in contents for name, reason in part.left_out.items()}
    contents = [part for part in contents if part.variables]
    contents[0].left_out = left_out
    if others := [file.name for file in files if file not in used]:
        contents[0].notes.append(f"Left out, as not frames of this series: {listing(others)}.")
    return contents


def _stem(file: Path) -> str:
    return file.name if file.suffix[1:].isdigit() else file.stem


def _is_nameless(file: Contents) -> bool:
    (variable, *others) = file.variables
    return not others and plain(variable.name) in ANONYMOUS and variable.count("t") == 1


def _complete(file: Contents, variable: Variable, name: Numbered, options: ReadOptions) -> None:
    """Add what the file's name and the options say."""
    if variable.channels is not None and len(variable.channels) != variable.count("c"):
        raise ScaleSplitError(f"{file.path} names other channels than '{variable.name}' has.")
    if not variable.name:
        # Files of several channels are named after their run, not after a field.
        is_field = is_vector_name(name.label) or plain(name.label) in OTHER_VECTORS
        is_scalar = "c" not in variable.axes or (file.labelled and variable.count("c") == 1)
        variable.name = name.label if name.label and (is_field or is_scalar) else "data"
    if variable.count("t") == 1:
        if name.number is None:
            variable.static |= is_geometry(variable.name)
        elif variable.numbers is None:
            variable.numbers = np.array([name.number])
    if options.channels is not None and variable.count("c") == len(options.channels):
        variable.channels = options.channels


def _settle_times(contents: list[Contents]) -> None:
    """Count all times from the earliest date."""
    earliest = min((file.epoch for file in contents if file.epoch is not None), default=0.0)
    for file in contents:
        for variable in file.variables:
            if file.epoch is not None and file.epoch > earliest and variable.times is not None:
                variable.times = variable.times + (file.epoch - earliest)
