"""Buildings from polygons with heights, in GeoJSON, GeoPackage and Shapefile."""

import math
import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from scalesplit.errors import ScaleSplitError
from scalesplit.wind.design.buildings.ground import settle_overhangs
from scalesplit.wind.design.buildings.lengths import length_unit, metres, require_plausible
from scalesplit.wind.design.buildings.plan import Lattice, Plan
from scalesplit.wind.design.buildings.projection import (
    convert,
    height_unit,
    metric_crs,
    on_earth,
    parse_crs,
)
from scalesplit.wind.design.buildings.roofs import HEADROOM
from scalesplit.wind.design.extras import library
from scalesplit.wind.design.options import DesignOptions

# The names of attributes, in lower case and without punctuation.
HEIGHT = (
    r"(building|bldg|measured|render|roof|rel)?(height|hgt|hoehe|höhe|hauteur|hoogte|altura)"
    r"(roof)?(m|ft|feet)?|h|relhmax"
)
STOREYS = r"(building|num)?(levels|floors|storeys|stories)"
UNDERSIDE = r"(render)?minheight"
STOREY_HEIGHT = 3.0
MOST_FEATURES = 200_000
PURPOSE = "Reading footprints"


def read_footprints(path: Path, options: DesignOptions, target: Any = None) -> Plan:
    """`target` is the coordinate system to use, if another file has settled it."""
    shapely = library("shapely", PURPOSE)
    shapes, attributes, crs = _features(path, options)
    low, high = np.reshape(shapely.total_bounds(shapes), (2, 2))
    notes = []
    if crs and crs.is_geographic and _are_lengths(low, high):
        # GeoJSON counts as longitude and latitude, but CAD programs write their own coordinates.
        crs, notes = (
            None,
            [f"The coordinates are no degrees, and were read as {options.units or 'm'}."],
        )
    if options.crs and not on_earth(crs):
        crs, notes = parse_crs(options.crs), []
    unit = height_unit(path.name, crs, options.units)
    if on_earth(crs):
        source, crs = crs, target or metric_crs(crs, *(low + high) / 2)
        shapes = shapely.transform(shapes, lambda xy: np.stack(convert(source, crs, *xy.T), axis=1))
    else:
        crs, shapes = None, shapely.transform(shapes, lambda xy: xy * metres(unit))
    shapes = shapely.transform(shapes, lambda xy: xy * options.scale)

    tops, guessed = _tops(path, attributes, len(shapes), unit, options)
    tops, undersides = tops * options.scale, np.zeros(len(shapes))
    for name in _named(attributes, UNDERSIDE)[:1]:
        undersides = np.nan_to_num(_lengths(path, name, attributes[name], unit)) * options.scale
    low, high = np.reshape(shapely.total_bounds(shapes), (2, 2))
    require_plausible(path.name, tops.max(), (high - low).max(), options.scale)
    lattice = Lattice.around(low, high)
    roofs, grounded = np.zeros(lattice.shape), np.zeros(lattice.shape, bool)
    x, y = lattice.x + 1e-5, lattice.y + 2e-5
    for shape, top, underside in zip(shapes, tops, undersides, strict=True):
        rows, columns = lattice.nearest(*np.reshape(shape.bounds, (2, 2)).T)
        box = slice(rows[0], rows[1] + 1), slice(columns[0], columns[1] + 1)
        inside = shapely.contains_xy(shape, x[box[1]], y[box[0], None])
        roofs[box] = np.maximum(roofs[box], top * inside)
        grounded[box] |= inside & (underside < HEADROOM)
    removed, settling = settle_overhangs(path.name, (roofs > 0) & ~grounded, lattice, options)
    roofs[removed] = 0
    return Plan(roofs, lattice, crs, notes + guessed + settling)


def _features(path: Path, options: DesignOptions) -> tuple[np.ndarray, dict[str, Any], Any]:
    """The polygons, their attributes and their coordinate system."""
    pyogrio, shapely = library("pyogrio", PURPOSE), library("shapely", PURPOSE)
    # Naming the driver keeps a .json file from being taken for a reference to other sources.
    name = f"GeoJSON:{path.absolute()}" if path.suffix.lower().endswith("json") else path.absolute()
    try:
        with warnings.catch_warnings(action="ignore"):
            layer = options.layer or _only_layer(path, pyogrio.list_layers(name))
            meta, _, geometry, columns = pyogrio.raw.read(
                name, layer=layer, force_2d=True, max_features=MOST_FEATURES + 1
            )
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        raise ScaleSplitError(f"{path} could not be read: {error}") from None
    shapes = shapely.from_wkb([] if geometry is None else geometry, on_invalid="fix")
    if len(shapes) > MOST_FEATURES:
        raise ScaleSplitError(
            f"{path} has over {MOST_FEATURES:,} features; cut the site out of it."
        )
    polygons = (shapely.get_dimensions(shapes) == 2) & ~shapely.is_empty(shapes)
    if not polygons.any():
        raise ScaleSplitError(f"{path} holds no polygons; footprints cannot be lines or points.")
    attributes = {
        key: values[polygons] for key, values in zip(meta["fields"], columns, strict=True)
    }
    crs = meta["crs"]
    shapes = shapely.make_valid(shapes[polygons], method="structure")
    return shapes, attributes, parse_crs(crs) if crs else None


def _only_layer(path: Path, layers: np.ndarray) -> str | None:
    names = [name for name, kind in layers if kind and not re.search("Point|Line", kind)]
    chosen = [name for name in names if "building" in name.lower()] if len(names) > 1 else names
    if len(names) > 1 and len(chosen) != 1:
        raise ScaleSplitError(f"{path} has the layers {', '.join(names)}; choose one with --layer.")
    return chosen[0] if chosen else None


def _are_lengths(low: np.ndarray, high: np.ndarray) -> bool:
    return bool((high - low).min() > 2 or np.abs([low, high]).max() > 360)


def _named(attributes: dict[str, Any], pattern: str) -> list[str]:
    return [key for key in attributes if re.fullmatch(pattern, re.sub(r"[\W_]", "", key.lower()))]


def _tops(
    path: Path, attributes: dict[str, Any], count: int, unit: str, options: DesignOptions
) -> tuple[np.ndarray, list[str]]:
    """Each building's height, else its storeys', else the default; and notes on the last two."""
    names = [options.height_field] if options.height_field else _named(attributes, HEIGHT)
    names = [name for name in names if name.lower() == "height"] or names
    if len(names) > 1 or not set(names) <= set(attributes):
        raise ScaleSplitError(
            f"Choose the heights in {path} with --height-field; it has {', '.join(attributes)}."
        )
    tops, notes = np.full(count, np.nan), []
    for name in names:
        suffix = re.search(r"[\W_](m|ft|feet)\W*$", name.lower())
        tops = _lengths(path, name, attributes[name], length_unit(suffix[1]) if suffix else unit)
    for name in _named(attributes, STOREYS)[:1]:
        storeys = _lengths(path, name, attributes[name], "m")
        if (counted := np.isnan(tops) & np.isfinite(storeys)).any():
            tops[counted] = STOREY_HEIGHT * storeys[counted]
            notes.append(f"{counted.sum()} of the buildings got {STOREY_HEIGHT:g} m a storey.")
    if missing := int(np.isnan(tops).sum()):
        if options.default_height is None:
            raise ScaleSplitError(
                f"{missing} of the {count} footprints in {path} have no height. Give one with "
                "--default-height, or name the attribute with --height-field; the file has "
                f"{', '.join(list(attributes)[:20]) or 'none'}."
            )
        tops[np.isnan(tops)] = options.default_height
        notes.append(f"{missing} of the buildings got the default of {options.default_height:g} m.")
    return tops, notes


def _lengths(path: Path, name: str, values: np.ndarray, unit: str | None) -> np.ndarray:
    """In metres, from numbers or texts such as 12,5 m. Nothing, zero and less are NaN."""
    lengths = []
    for value in values:
        text = str(value).strip().lower()
        found = re.fullmatch(r"(-?\d+(?:[.,]\d*)?(?:e-?\d+)?)\s*(.*)", text)
        if text in ("", "none", "nan", "null", "n/a"):
            lengths.append(math.nan)
        elif found and (not found[2] or length_unit(found[2])):
            number = float(found[1].replace(",", "."))
            lengths.append(number * metres(length_unit(found[2]) or unit))
        else:
            raise ScaleSplitError(f"The {name} '{text[:40]}' in {path} is no number.")
    return np.where(np.array(lengths) > 0, lengths, np.nan)
