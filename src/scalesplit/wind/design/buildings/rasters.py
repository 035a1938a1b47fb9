"""Buildings from height maps in GeoTIFF, NetCDF and NumPy files."""

import re
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage

from scalesplit.errors import ScaleSplitError
from scalesplit.wind.design.buildings.ground import (
    find_ground,
    ground_levels,
    levelling_note,
    require_flat,
    span,
)
from scalesplit.wind.design.buildings.lengths import (
    LOWEST,
    WIDEST,
    length_unit,
    metres,
    require_plausible,
)
from scalesplit.wind.design.buildings.plan import Heights, Lattice, Plan, no_buildings
from scalesplit.wind.design.buildings.projection import (
    convert,
    height_unit,
    metric_crs,
    on_earth,
    parse_crs,
)
from scalesplit.wind.design.extras import library
from scalesplit.wind.design.options import DesignOptions

MOST_CELLS = 64_000_000
# Values beyond these mark missing data, whether or not the file says so.
VALID = (-500, 1e7)
EAST, NORTH = r"x\w?|lon\w*|east\w*", r"y\w?|lat\w*|north\w*"


@dataclass(frozen=True)
class Raster:
    values: Heights
    # From (column, row, 1), counted from the first cell's outer corner, to (x, y).
    transform: np.ndarray
    crs: Any = None
    # Those of the heights and of local coordinates, where the file names them.
    unit: str | None = None
    plan_unit: str | None = None
    # A separate map of the ground's level.
    terrain: Heights | None = None


def read_raster(path: Path, options: DesignOptions, target: Any = None) -> Plan:
    """`target` is the coordinate system to use, if another file has settled it."""
    suffix = path.suffix.lower()
    reader = _array if suffix == ".npy" else _geotiff if "tif" in suffix else _netcdf
    raster = reader(path, options)
    source = parse_crs(raster.crs or options.crs) if raster.crs or options.crs else None
    unit = height_unit(path.name, source, options.units or raster.unit)
    values = raster.values.astype(np.float32)
    values[~((VALID[0] < values) & (values < VALID[1]))] = np.nan
    values *= metres(unit) * options.scale
    if not np.isfinite(values).any():
        raise no_buildings(path.name)

    rows, columns = values.shape
    corners = raster.transform @ [[0, 0, columns, columns], [0, rows, 0, rows], [1, 1, 1, 1]]
    crs = target or metric_crs(source, *corners.mean(axis=1)) if on_earth(source) else None
    size = options.scale * (1 if crs else metres(raster.plan_unit or options.units))
    corners = size * (np.array(convert(source, crs, *corners)) if crs else corners)
    width, top = np.ptp(corners, axis=1).max(), float(np.nanmax(values))
    # The map may include a datum, or hold buildings of one height and nothing else.
    relief = top - float(np.nanmin(values))
    tallest = relief if relief > LOWEST else top
    if not tallest > 0:
        raise no_buildings(path.name)
    require_plausible(path.name, tallest, width, options.scale, 1.5 * WIDEST)
    if raster.terrain is not None:
        require_flat(f"The terrain in {path.name}", np.ptp(raster.terrain) * options.scale, width)

    lattice = Lattice.around(corners.min(axis=1), corners.max(axis=1))
    x, y = np.meshgrid((lattice.x + 1e-5) / size, (lattice.y + 1e-5) / size)
    if crs and crs != source:
        x, y = convert(crs, source, x, y)
    inverse = np.linalg.inv(raster.transform[:, :2])
    places = np.tensordot(inverse, [x - raster.transform[0, 2], y - raster.transform[1, 2]], 1)
    surface = ndimage.map_coordinates(values, np.floor(places[::-1]), order=0, cval=np.nan)
    heights, notes = _above_ground(path.name, surface, np.isnan(values).mean(), options)
    if suffix == ".npy":
        notes.append("The array was read as (y, x), with its first row in the south.")
    return Plan(heights, lattice, crs, notes)


def _above_ground(
    source: str, surface: Heights, missing: float, options: DesignOptions
) -> tuple[Heights, list[str]]:
    """A map may hold the buildings alone, or the ground too, above any datum."""
    if options.ground_level is not None:
        surface = surface - options.ground_level * metres(options.units) * options.scale
        surface, missing = np.nan_to_num(surface).clip(0), 0
    ground = find_ground(surface)
    if missing > 0.02 and not _surrounds(ground, surface, missing):
        surface = np.nan_to_num(surface)
        ground = find_ground(surface)
    levels = ground_levels(source, surface, ground, 1)
    return surface - levels, levelling_note(levels, options.scale)


def _surrounds(ground: np.ndarray, surface: Heights, missing: float) -> bool:
    """Whether, in a map with gaps, `ground` is the ground and not a large roof."""
    if not ground.any() or (span(ground) < 0.8 * span(np.isfinite(surface))).any():
        return False
    standing = ndimage.label(surface > np.median(surface[ground]) + LOWEST)[1]
    return standing > 2 or (standing > 0 and missing < 0.25)


def _require_map(path: Path, shape: tuple[int, ...], dtype: Any) -> None:
    if len(shape) != 2 or min(shape) < 2 or np.dtype(dtype).kind not in "fiu":
        raise ScaleSplitError(f"{path} holds {dtype} of shape {shape}, not heights over (y, x).")
    if shape[0] * shape[1] > MOST_CELLS:
        raise ScaleSplitError(f"{path} has over {MOST_CELLS:,} cells; cut the site out of it.")


def _spaced(path: Path, options: DesignOptions) -> float:
    """The cell of a map without coordinates, in the file's unit."""
    if options.cell is None:
        raise ScaleSplitError(f"{path} has no coordinates; give its cell in metres with --cell.")
    return options.cell / metres(options.units)


def _array(path: Path, options: DesignOptions) -> Raster:
    try:
        values = np.load(path, mmap_mode="r", allow_pickle=False).squeeze()
    except (ValueError, EOFError, AttributeError):
        raise ScaleSplitError(f"{path} is no complete NumPy array of numbers.") from None
    _require_map(path, values.shape, values.dtype)
    return Raster(values, np.eye(2, 3) * _spaced(path, options))


def _geotiff(path: Path, options: DesignOptions) -> Raster:
    rasterio = library("rasterio", "Reading GeoTIFF")
    try:
        with warnings.catch_warnings(action="ignore"), rasterio.open(path, driver="GTiff") as file:
            if file.count > 2:
                raise ScaleSplitError(f"{path} has {file.count} bands; a height map has one.")
            _require_map(path, file.shape, file.dtypes[0])
            values = file.read(1, masked=True, out_dtype=np.float32).filled(np.nan)
            transform = np.reshape(file.transform[:6], (2, 3))
            if file.transform.is_identity:
                # A picture's first row is its top.
                transform = np.array([[1, 0, 0], [0, -1, file.height]]) * _spaced(path, options)
            return Raster(
                values * file.scales[0] + file.offsets[0],
                transform,
                file.crs and file.crs.to_wkt(),
                length_unit(file.units[0] or ""),
            )
    except rasterio.errors.RasterioError as error:
        raise ScaleSplitError(f"{path} is no readable GeoTIFF: {error}") from None


def _netcdf(path: Path, options: DesignOptions) -> Raster:
    import xarray

    try:
        data = xarray.open_dataset(path, engine="netcdf4", decode_times=False, decode_coords="all")
    except (OSError, ValueError):
        raise ScaleSplitError(f"{path} is no readable NetCDF file.") from None
    with data:
        maps = [str(name) for name, values in data.items() if values.squeeze().ndim == 2]
        likely = [name for name in maps if re.search(r"height|buildings_2d", name.lower())] or maps
        names = [options.height_field] if options.height_field else likely
        if len(names) != 1 or names[0] not in maps:
            raise ScaleSplitError(
                f"Choose the heights in {path} with --height-field; its maps are "
                f"{', '.join(maps) or 'none'}."
            )
        heights = data[names[0]].squeeze()
        axes = [
            [name for name in heights.dims if re.fullmatch(pattern, str(name).lower())]
            for pattern in (NORTH, EAST)
        ]
        if list(map(len, axes)) != [1, 1]:
            raise ScaleSplitError(f"The axes of {names[0]} in {path} must be named x and y.")
        heights = heights.transpose(axes[0][0], axes[1][0])
        _require_map(path, heights.shape, heights.dtype)
        y, x = (heights[name] for name in heights.dims)
        if x.name in data.coords and y.name in data.coords:
            (step_x, west), (step_y, south) = _axis(path, x), _axis(path, y)
            transform = np.array([[step_x, 0, west], [0, step_y, south]])
        else:
            transform = np.eye(2, 3) * _spaced(path, options)
        mapping = data.get(heights.encoding.get("grid_mapping", "crs"))
        named = {} if mapping is None else mapping.attrs
        degrees = "degree" in x.attrs.get("units", "") or str(x.name).lower().startswith("lon")
        return Raster(
            heights.values,
            transform,
            named.get("crs_wkt") or named.get("spatial_ref") or ("EPSG:4326" if degrees else None),
            length_unit(heights.attrs.get("units", "")),
            length_unit(x.attrs.get("units", "")),
            # PALM's static driver keeps the terrain beside the buildings.
            data["zt"].fillna(0).values if "zt" in maps and names != ["zt"] else None,
        )


def _axis(path: Path, coordinate: Any) -> tuple[float, float]:
    """The step, and the outer edge of the first cell."""
    centres = coordinate.values.astype(float)
    step = (centres[-1] - centres[0]) / (len(centres) - 1)
    if not np.abs(centres - centres[0] - step * np.arange(len(centres))).max() < 0.5 * abs(step):
        raise ScaleSplitError(f"The {coordinate.name} of {path} is not evenly spaced.")
    return step, centres[0] - step / 2
