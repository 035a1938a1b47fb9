"""Buildings from a file of any of the formats."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from scalesplit.errors import ScaleSplitError
from scalesplit.wind.design.buildings.footprints import read_footprints
from scalesplit.wind.design.buildings.lengths import require_plausible
from scalesplit.wind.design.buildings.mesh import read_mesh
from scalesplit.wind.design.buildings.plan import Plan, no_buildings
from scalesplit.wind.design.buildings.projection import metric_crs, on_earth, parse_crs
from scalesplit.wind.design.buildings.rasters import read_raster
from scalesplit.wind.design.options import DesignOptions

MESHES = (".stl", ".obj")
FOOTPRINTS = (".geojson", ".json", ".gpkg", ".shp")
RASTERS = (".tif", ".tiff", ".nc", ".nc4", ".npy")


def read_buildings(path: Path, options: DesignOptions, target: Any = None) -> Plan:
    """`target` is the coordinate system to use, if another file has settled it."""
    if not path.is_file():
        raise ScaleSplitError(f"There is no file {path}.")
    suffix = path.suffix.lower()
    if suffix in MESHES:
        plan = read_mesh(path, options)
    elif suffix in FOOTPRINTS:
        plan = read_footprints(path, options, target)
    elif suffix in RASTERS:
        plan = read_raster(path, options, target)
    else:
        raise ScaleSplitError(
            f"Buildings are read from {', '.join(MESHES + FOOTPRINTS + RASTERS)}; not from {path}."
        )
    if not plan.heights.any():
        raise no_buildings(path.name)
    low, high = plan.bounds()
    require_plausible(path.name, plan.heights.max(), np.max(high - low), options.scale)
    if suffix in MESHES and options.crs:
        crs = parse_crs(options.crs)
        if not on_earth(crs) or metric_crs(crs, *(low + high) / 2) != crs.to_2d():
            raise ScaleSplitError(f"A mesh needs a --crs in true metres, and {crs.name} is not.")
        return replace(plan, crs=crs.to_2d())
    return plan
