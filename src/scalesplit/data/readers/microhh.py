"""MicroHH's binary dumps and restart files, which its grid file and its .ini describe."""

import configparser
import math
import re
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

import numpy as np

from scalesplit.data.readers.contents import Contents, Variable
from scalesplit.data.readers.raw_array import RawArray
from scalesplit.errors import ScaleSplitError

GRID_FILE = "grid.0000000"


class Case(NamedTuple):
    sizes: tuple[int, ...]
    # The time that one count in a file's name stands for.
    unit: float
    # The velocity with which the grid moves, which no stored field includes.
    translation: tuple[float, ...]
    dump_interval: float


def read_case(grid_file: Path, select: str | None = None) -> Case:
    """From the .ini that fits the grid file, which holds two lines of numbers for each axis."""
    cases = {}
    for path in sorted(grid_file.parent.glob("*.ini")):
        ini = configparser.ConfigParser(
            inline_comment_prefixes="#", strict=False, interpolation=None
        )
        ini.read(path, encoding="utf-8-sig")
        sizes = tuple(ini.getint("grid", f"{index}tot", fallback=0) for index in "ijk")
        if grid_file.stat().st_size in (8 * sum(sizes), 16 * sum(sizes)):
            cases[path] = Case(
                sizes,
                10.0 ** ini.getint("time", "iotimeprec", fallback=0),
                tuple(ini.getfloat("grid", f"{name}trans", fallback=0) for name in "uv"),
                ini.getfloat("dump", "sampletime", fallback=0)
                * (ini.get("dump", "swdump", fallback="0") in ("1", "true")),
            )
    files = [file for file in grid_file.parent.iterdir() if file.suffix != ".ini"]
    lengths = {file.stat().st_size for file in files}
    named = {path for path in cases if select and fnmatch(path.name, select)}
    volumes = {path: math.prod(case.sizes) for path, case in cases.items()}
    fitting = {path for path in cases if lengths & {4 * volumes[path], 8 * volumes[path]}}
    # A run leaves its log and its statistics under the name of its case.
    logged = {file.name.partition(".")[0] for file in files if file.suffix in (".out", ".nc")}
    for likely in named, fitting, {path for path in cases if path.stem in logged}:
        cases = {path: cases[path] for path in cases if path in likely} or cases
    if not cases:
        raise ScaleSplitError(
            f"{grid_file.parent} lacks a MicroHH .ini file with the sizes of {GRID_FILE}."
        )
    if len(set(cases.values())) > 1:
        raise ScaleSplitError(
            f"{grid_file.parent} has differing MicroHH cases ({', '.join(p.name for p in cases)});"
            " move away those that did not run, or name the .ini that did with --select."
        )
    return next(iter(cases.values()))


def describe(grid_file: Path, select: str | None) -> Contents:
    case = read_case(grid_file, select)
    dtype = np.dtype(f"f{grid_file.stat().st_size // (2 * sum(case.sizes))}")
    lines = np.split(np.fromfile(grid_file, dtype), np.cumsum(np.repeat(case.sizes, 2))[:-1])
    coordinates = tuple(line.astype(np.float64) for line in lines[::2])
    contents = Contents(grid_file, "MicroHH", [], coordinates, periodic=(None, None, False))
    files = sorted(f for f in grid_file.parent.iterdir() if re.fullmatch(r"\w+\.\d{7}", f.name))
    # Smaller files of other names hold the clock, plans and surface values.
    volume = math.prod(case.sizes) * dtype.itemsize
    names = {file.stem for file in files if file.stat().st_size == volume}
    for file in (file for file in files if file.stem in names):
        time = int(file.suffix[1:]) * case.unit
        if case.dump_interval and abs(math.remainder(time, case.dump_interval)) > case.unit / 2:
            contents.notes.append("Restart files between the times of the dumps are left out.")
            continue
        if (size := file.stat().st_size) != volume:
            raise ScaleSplitError(f"{file} is truncated or too long: {size} bytes, not {volume}.")
        array = RawArray(file, case.sizes[::-1], dtype)
        faces = tuple(file.stem == component for component in "uvw")
        variable = Variable(file.stem, array, "zyx", np.array([time]), staggered=faces)
        contents.variables.append(variable)
    add_translation(contents, case)
    return contents


def add_translation(contents: Contents, case: Case) -> None:
    if any(case.translation):
        speeds = dict(zip("uv", case.translation, strict=True))
        for variable in contents.variables:
            variable.offset = speeds.get(variable.name, 0.0)
        contents.notes.append(
            f"MicroHH's grid moves at {case.translation}; that velocity is added to u and v."
        )
