"""Arrays whose dimensions have names, as in NetCDF and Zarr; staggered grids included."""

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from scalesplit.data.readers.contents import Contents, NoVolumeError, Variable
from scalesplit.data.readers.stored import Stored, axis_of

# As PALM, uDALES, MicroHH, Oceananigans and WRF name the dimensions of faces.
_FACE = re.compile(r"xu|yv|zw(_3d)?|[xyz][mhf]|[xyz]_(a*fa*|faces?)|.*_stag", re.IGNORECASE)
_SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86400}
_SECONDS_BY_PREFIX = {"milli": 1e-3, "micro": 1e-6, "nano": 1e-9}


class _Dimensions:
    def __init__(self, arrays: Sequence[Stored]) -> None:
        self.scales = {
            array.name.rpartition("/")[2]: array for array in arrays if array.shape[1:] == ()
        }

    def letter(self, name: str) -> str:
        scale = self.scales.get(name)
        declared = str(scale.attributes.get("axis", "")).lower() if scale else ""
        return declared if declared in tuple("xyzt") else axis_of(name)

    def axes(self, array: Stored) -> str | None:
        """None unless the array is a field over x, y and z."""
        letters = [self.letter(name) for name in array.dimensions]
        if array.is_text or any(letters.count(axis) != 1 for axis in "xyz"):
            return None
        for position, size in enumerate(array.shape):
            if letters[position] == "?":
                guess = "_" if size == 1 else "c" if size == 3 else "n" if "t" in letters else "t"
                letters[position] = guess
        return "".join(letters) if max(map(letters.count, "nt")) < 2 else None

    def positions(self, name: str | None) -> np.ndarray | None:
        scale = self.scales.get(name or "")
        return scale.values() if scale and scale.shape and not scale.is_text else None


def is_labelled(arrays: Sequence[Stored]) -> bool:
    letter = _Dimensions(arrays).letter
    return any(len({*map(letter, array.dimensions)} & set("xyz")) >= 2 for array in arrays)


def describe(
    path: Path, kind: str, arrays: Sequence[Stored], attributes: Mapping[str, object]
) -> Contents:
    dimensions = _Dimensions(arrays)
    fields = {array: axes for array in arrays if (axes := dimensions.axes(array))}
    if not fields:
        raise NoVolumeError(f"{path} has no variable over x, y and z; 2D data are not read.")
    used = [
        Counter(array.dimensions[axes.index(axis)] for array, axes in fields.items())
        for axis in "xyz"
    ]
    centres = [
        _centre(counts, axis, list(fields)) for counts, axis in zip(used, "xyz", strict=True)
    ]
    coordinates = [dimensions.positions(name) for name in centres]
    # PALM's lowest level is the surface itself, not a cell.
    surface = centres[2] == "zu_3d" and coordinates[2] is not None and coordinates[2][0] <= 0
    if surface and coordinates[2] is not None:
        coordinates[2] = coordinates[2][1:]
    times, epoch = _times(dimensions, fields, attributes)
    timed = any("t" in axes for axes in fields.values())
    scales = [dimensions.scales.get(name or "") for name in centres]
    stated = [scale.attributes.get("periodic") if scale else None for scale in scales]
    contents = Contents(path, kind, [], tuple(coordinates), epoch=epoch)
    contents.periodic = tuple(None if flag is None else bool(flag) for flag in stated)
    numbers = json.loads(str(attributes.get("scalesplit_parameters", "{}")))
    contents.parameters = {name: np.ravel(value) for name, value in numbers.items()}
    contents.forcing = tuple(json.loads(str(attributes.get("scalesplit_forcing", "[]"))))
    for array, axes in fields.items():
        names = [array.dimensions[axes.index(axis)] for axis in "xyz"]
        staggered = tuple(name != centre for name, centre in zip(names, centres, strict=True))
        first = [
            _first_face(dimensions.positions(name), values) if on_faces else 0
            for name, values, on_faces in zip(names, coordinates, staggered, strict=True)
        ]
        if any(first_face is None for first_face in first):
            contents.notes.append(f"'{array.name}' lies on another grid, and is left out.")
            continue
        first[2] = -1 if surface and not staggered[2] else first[2]
        listed = dimensions.scales.get(array.dimensions[axes.find("c")]) if "c" in axes else None
        name = array.name.rpartition("/")[2]
        contents.variables.append(
            Variable(
                name,
                array.array,
                axes,
                times=times,
                static=timed and "t" not in axes,
                channels=_channel_names(listed, name),
                staggered=staggered,
                first=tuple(offset or 0 for offset in first),
                **array.decoding,
            )
        )
    if any("n" in axes for axes in fields.values()):
        contents.trajectory_count = max(variable.count("n") for variable in contents.variables)
    # Zarr lists its arrays alphabetically.
    contents.ordered = kind != "Zarr" and all(len(counts) == 1 for counts in used) and all(centres)
    _name_solver(contents, {name for counts in used for name in counts})
    return contents


def _centre(counts: Counter[str], axis: str, fields: Sequence[Stored]) -> str | None:
    """The dimension of the cell centres; None in a file of one component on its own faces."""
    if centred := [name for name, _ in counts.most_common() if not _FACE.fullmatch(name)]:
        return centred[0]
    component = "uvw"["xyz".index(axis)]
    alone = all(array.name.lower() == component for array in fields)
    return None if alone else counts.most_common(1)[0][0]


def _first_face(faces: np.ndarray | None, centres: np.ndarray | None) -> int | None:
    """0 if the first face lies before the first cell, 1 if after it; None if they are no faces."""
    if faces is None or centres is None or len(centres) < 2:
        return 0
    share = (faces[0] - centres[0]) / (centres[1] - centres[0])
    return int(share > 0) if abs(len(faces) - len(centres)) <= 1 and abs(share) < 1 else None


def _channel_names(scale: Stored | None, variable: str) -> tuple[str, ...] | None:
    if scale is None or not scale.is_text:
        return None
    names = tuple(
        item.decode() if isinstance(item, bytes) else item for item in scale.raw().tolist()
    )
    axes = [name.lower() for name in names]
    if sorted(axes) != list("xyz"):
        return names
    return None if axes == list("xyz") else tuple(f"{variable}_{axis}" for axis in axes)


def _times(
    dimensions: _Dimensions, fields: Mapping[Stored, str], attributes: Mapping[str, object]
) -> tuple[np.ndarray | None, float | None]:
    """Times, and the date that they count from. Times with a unit are in seconds."""
    names = [array.dimensions[axes.index("t")] for array, axes in fields.items() if "t" in axes]
    scales = [dimensions.scales.get(name) for name in (*names[:1], "time", "Time", "t")]
    scale = next((scale for scale in scales if scale and not scale.is_text), None)
    if scale is None:
        stated = attributes.get("time")
        is_number = stated is not None and np.asarray(stated).dtype.kind in "fiu"
        return (np.ravel(np.asarray(stated, dtype=float)) if is_number else None), None
    times = np.ravel(scale.values())
    pattern = r"(milli|micro|nano)?(second|minute|hour|day)s?(?: since (?:(\d.*)|.*))?"
    if not (units := re.fullmatch(pattern, str(scale.attributes.get("units", "")).strip())):
        return times, None
    seconds = times * _SECONDS[units[2]] * _SECONDS_BY_PREFIX.get(units[1], 1)
    if units[3] is None:
        return seconds, None
    import cftime

    calendar = str(scale.attributes.get("calendar", "standard"))
    date = cftime.num2date(0, f"seconds since {units[3]}", calendar)
    return seconds, float(cftime.date2num(date, "seconds since 1970-01-01", calendar))


def _name_solver(contents: Contents, dimensions: set[str]) -> None:
    """Solvers of the atmosphere have a ground, and keep their buildings in their own ways."""
    path = contents.path
    if dimensions & {"zu_3d", "zw_3d"}:
        solver = "PALM"
        name = re.sub(r"_3d(_N\d+)?\..*", r"_static\1", path.name)
        beside = (folder / name for folder in (path.parent, path.parent.parent / "INPUT"))
        static = next((file for file in beside if name != path.name and file.is_file()), None)
        contents.mask = ("fill",) if static is None else ("fill", str(static))
    elif dimensions & {"xm", "ym", "zm"} and dimensions & {"xt", "yt", "zt"}:
        solver, listed = "uDALES", path.with_name("solid_c.txt")
        contents.mask = (str(listed) if listed.is_file() else "still",)
    else:
        return
    contents.format = f"{solver} ({contents.format})"
    contents.periodic = (*contents.periodic[:2], False)
