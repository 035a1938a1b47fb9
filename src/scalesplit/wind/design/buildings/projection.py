"""Coordinates on the Earth, as metres on a plane."""

from typing import Any

import numpy as np

from scalesplit.errors import ScaleSplitError
from scalesplit.wind.design.extras import library

# A projection is kept if it stretches the site by less than this share.
STRETCH = 0.01


def parse_crs(text: Any) -> Any:
    pyproj = library("pyproj", "A coordinate system")
    try:
        return pyproj.CRS.from_user_input(text)
    except pyproj.exceptions.CRSError:
        raise ScaleSplitError(
            f"'{str(text)[:60]}' is no coordinate system, such as EPSG:27700."
        ) from None


def convert(source: Any, target: Any, x: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
    """Points from one system to another, with east or longitude first."""
    pyproj = library("pyproj", "A coordinate system")
    x, y = pyproj.Transformer.from_crs(source, target, always_xy=True).transform(x, y)
    if not (np.isfinite(x).all() and np.isfinite(y).all()):
        raise ScaleSplitError(f"The coordinates lie outside {source.name}; is that their system?")
    return x, y


def on_earth(crs: Any) -> bool:
    """CAD programs write local systems, which have a unit but no place."""
    return crs is not None and (crs.is_geographic or crs.is_projected)


def metric_crs(crs: Any, x: float, y: float) -> Any:
    """The system itself if its unit is a true metre at this point, or else the UTM zone."""
    crs = crs.to_2d()
    longitude, latitude = convert(crs, parse_crs(4326), x, y)
    if abs(latitude) > 90:
        raise ScaleSplitError(f"{latitude:g} is no latitude; are x and y swapped?")
    if crs.is_projected and crs.axis_info[0].unit_conversion_factor == 1:
        _, lengths = _steps(crs, x, y)
        if np.abs(lengths - 1).max() < STRETCH:
            return crs
    return parse_crs((32601 if latitude >= 0 else 32701) + int((longitude + 180) % 360 // 6))


def bearing_and_latitude(crs: Any, x: float, y: float) -> tuple[float, float]:
    """The true bearing of +y at a point, and the point's latitude."""
    return float(_steps(crs, x, y)[0][1]), float(convert(crs, parse_crs(4326), x, y)[1])


def _steps(crs: Any, x: float, y: float) -> tuple[np.ndarray, np.ndarray]:
    """The true bearings and lengths of unit steps along x and y."""
    earth = parse_crs(4326)
    longitudes, latitudes = convert(
        crs, earth, np.array([x, x, x + 1, x]), np.array([y, y, y, y + 1])
    )
    bearings, _, lengths = earth.get_geod().inv(
        longitudes[:2], latitudes[:2], longitudes[2:], latitudes[2:]
    )
    return bearings, lengths


def height_unit(source: object, crs: Any, given: str | None) -> str:
    """Heights that name no unit are in metres, unless the coordinates are not."""
    if given:
        return given
    if crs is None or crs.is_geographic or crs.axis_info[-1].unit_conversion_factor == 1:
        return "m"
    raise ScaleSplitError(
        f"{source} has coordinates in {crs.axis_info[-1].unit_name}; give the unit of its heights "
        "with --units ft or --units m."
    )
