"""What the NetCDF files of PALM, uDALES, WRF and MicroHH leave unsaid."""

import re

import numpy as np

from scalesplit.data.readers import microhh
from scalesplit.data.readers.contents import Contents

_GRAVITY = 9.81


def add_what_the_solver_implies(contents: Contents, dimensions: set[str]) -> None:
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
    elif {"bottom_top", "west_east_stag"} <= dimensions:
        solver = "WRF"
        _add_heights(contents)
    else:
        if path.with_name(microhh.GRID_FILE).is_file() and any(path.parent.glob("*.ini")):
            microhh.add_translation(contents, microhh.read_case(path.with_name(microhh.GRID_FILE)))
        return
    contents.format = f"{solver} ({contents.format})"
    contents.periodic = (*contents.periodic[:2], False)


def _add_heights(contents: Contents) -> None:
    """WRF's levels follow the terrain; the geopotential of its base state gives their heights."""
    for base in contents.variables:
        if base.name == "PHB" and base.axes == "tzyx" and contents.coordinates[2] is None:
            planes = (base.array[0, k, slice(None), slice(None)] for k in range(base.count("z")))
            faces = np.array([plane.mean(dtype=np.float64) for plane in planes]) / _GRAVITY
            heights = (faces[1:] + faces[:-1]) / 2 - faces[0]
            contents.coordinates = (*contents.coordinates[:2], heights)
            contents.notes.append("WRF's levels are placed at their mean height above the ground.")
