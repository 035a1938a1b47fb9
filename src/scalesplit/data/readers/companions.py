"""Telling a solver's frames from what it writes beside them: averages, slices and restarts."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from scalesplit.data.naming import is_geometry
from scalesplit.data.readers.contents import Contents
from scalesplit.data.readers.numbering import Numbered
from scalesplit.errors import ScaleSplitError

# The formats of files whose layout no solver vouches for.
_GENERAL = ("HDF5", "NetCDF", "Zarr", "NumPy")
_DERIVED = (
    r"ave?|[a-z]*(?:avg|averaged?|mean)s?|rms|stats?|statistics|masked|slices?|probes?|spectra|"
    r"[a-z]*tdump|(?:tree|[ijk]slice)dump|(?<=_)(static|dynamic)(?=(_N\d+)?$)|wrf(input|bdy|rst)"
)
_PLANES = r"xy|xz|yz"
_RESTARTS = r"restarts?|rst|chk|checkpoints?"


def marks(name: str, *patterns: str) -> int:
    """How many words of a name say that it is not that of frames."""
    return len(re.findall(rf"(?i)(?<![a-z])({'|'.join((_DERIVED, *patterns))})(?![a-z])", name))


def is_companion_folder(folder: Path) -> bool:
    return bool(re.fullmatch(rf"(?i){_DERIVED}|chk|checkpoints?", folder.name))


def frames_among(
    found: Mapping[Path, Sequence[Contents]], names: Mapping[Path, Numbered]
) -> list[Path]:
    """The files of one series, and those of its solids and fixed fields."""
    first = {file: parts[0] for file, parts in found.items()}
    fixed = {
        file
        for file, part in first.items()
        if all(v.static or is_geometry(v.name or names[file].label) for v in part.variables)
    }
    # tau_xy is a component if there is a tau_xx.
    planes = [] if any("xx" in file.name.lower() for file in found) else [_PLANES]

    def distance(file: Path) -> tuple[int, ...]:
        variables = first[file].variables
        # A file of several frames that is named after a restart continues the series.
        restarts = [_RESTARTS] * all(v.count("t") == 1 for v in variables)
        is_flat = all(1 in v.shape for v in variables)
        words = marks(file.stem, *planes, *restarts)
        return is_flat, first[file].averaged, words, first[file].format in _GENERAL

    distances = {file: distance(file) for file in found if file not in fixed}
    least = min(distances.values(), default=None)
    series = [file for file in distances if distances[file] == least]
    formats = {first[file].format: file for file in series}
    if len(formats.keys() - _GENERAL) > 1:
        (one, file), (other, second), *_ = formats.items()
        raise ScaleSplitError(
            f"{file.parent} mixes {one} ({file.name}) and {other} ({second.name}); "
            "choose the files with --select."
        )
    if sum(names[file].number is not None for file in series) > 1:
        series = [
            file
            for file in series
            if names[file].number is not None
            or any(
                v.times is not None or v.numbers is not None or "t" in v.axes
                for v in first[file].variables
            )
        ]
    kept = fixed.union(series)
    return [file for file in found if file in kept]
