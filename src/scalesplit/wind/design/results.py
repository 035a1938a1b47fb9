"""A study's maps: speeds by direction, and the classes that the weather gives them."""

from collections.abc import Iterable, Sequence
from importlib.metadata import version
from typing import Any

import numpy as np
import xarray

from scalesplit.wind.climate.comfort import Climate
from scalesplit.wind.climate.criteria import Criterion, Scale, effective_speed
from scalesplit.wind.design.options import DesignOptions
from scalesplit.wind.design.site import Site
from scalesplit.wind.design.winds import Winds
from scalesplit.wind.pedestrian.site import SpeedRatios

MAP, MAPS = ("y", "x"), ("direction", "y", "x")
# The ending of a variable's name, and what that adds to its description.
VERSIONS = {
    "": "",
    "_low": ", at the lower end of the 90% interval",
    "_high": ", at the upper end of the 90% interval",
    "_before": ", on the existing site",
}
# For errors that are normal in the logarithm, the middle half's share of the 90% interval.
QUARTILE = 0.41
DOUBTS = ("the class holds", "may be calmer", "may be windier", "may be either")


def judged_ratios(mean: np.ndarray, gust: np.ndarray, criterion: Criterion) -> np.ndarray:
    """The speed ratios that a criterion looks at. Rounding them makes classifying quick."""
    return (effective_speed(mean, gust) if criterion.gusts else mean).round(3)


def worst_exceedance(climates: Iterable[Climate], ratios: np.ndarray, scale: Scale) -> np.ndarray:
    return np.maximum.reduce([climate.exceedance(ratios, scale.speeds) for climate in climates])


def gather(
    site: Site, winds: Winds, after: SpeedRatios, before: SpeedRatios | None, options: DesignOptions
) -> xarray.Dataset:
    pairs = {"": (after.mean, after.gust)}
    if after.mean_bounds and after.gust_bounds:
        pairs["_low"], pairs["_high"] = zip(after.mean_bounds, after.gust_bounds, strict=True)
    if before is not None:
        pairs["_before"] = before.mean, before.gust
    maps = _frame(site, winds, options)
    approach = winds.speeds.astype(np.float32)[:, None, None]
    judged = {}
    for ending, (mean, gust) in pairs.items():
        for name, ratios in ("mean", mean), ("gust", gust):
            about = {"long_name": f"{name} speed{VERSIONS[ending]}", "units": "m s-1"}
            maps[f"{name}_speed{ending}"] = MAPS, (approach * ratios).astype(np.float32), about
        if winds.year is not None:
            judged[ending] = judged_ratios(mean, gust, options.criteria)
            _add_classes(maps, winds, judged[ending], options.criteria, ending)
    if "_low" in judged:
        _add_doubts(maps, winds, judged, options.criteria.comfort)
    if "comfort_class_before" in maps:
        maps["comfort_change"] = maps["comfort_class"] - maps["comfort_class_before"]
        maps["comfort_change"].attrs = {"long_name": "comfort classes windier than before"}
    if site.crs is not None:
        for values in maps.values():
            values.attrs |= {"grid_mapping": "crs"} if "x" in values.dims else {}
        maps["crs"] = (), 0, site.crs.to_cf()
    return maps


def average(maps: xarray.Dataset, name: str) -> np.ndarray:
    """Over all directions, each for its share of the time."""
    return np.tensordot(maps["direction_share"].values.astype(np.float32), maps[name].values, 1)


def _frame(site: Site, winds: Winds, options: DesignOptions) -> xarray.Dataset:
    """The coordinates, the buildings and the winds."""
    variables: dict[str, Any] = {
        "building_height": (MAP, site.heights, {"units": "m"}),
        "approach_speed": ("direction", winds.speeds, {"units": "m s-1"}),
        "direction_share": ("direction", winds.shares, {"long_name": "share of the time"}),
    }
    if site.before is not None:
        variables["building_height_before"] = MAP, site.before, {"units": "m"}
    coordinates = {
        "direction": (
            "direction",
            winds.directions,
            {"standard_name": "wind_from_direction", "units": "degree"},
        ),
        "y": ("y", site.lattice.y, {"standard_name": "projection_y_coordinate", "units": "m"}),
        "x": ("x", site.lattice.x, {"standard_name": "projection_x_coordinate", "units": "m"}),
    }
    attributes = {
        "title": f"Pedestrian wind: {site.name}".encode(errors="replace").decode(),
        "history": f"written by scalesplit {version('scalesplit')}",
        "source": "simulation" if options.simulate else "model",
        "Conventions": "CF-1.8",
        "height": options.pedestrian_height,
        "reference_height": winds.reference_height,
        "roughness": winds.roughness,
        "bearing_of_y": site.north,
    }
    if winds.year is not None:
        attributes |= {
            "criterion": options.criteria.title,
            "comfort_period": winds.comfort_period,
            "safety_period": str(winds.safety_period),
        }
    return xarray.Dataset(variables, coordinates, attributes)


def _add_classes(
    maps: xarray.Dataset, winds: Winds, ratios: np.ndarray, criterion: Criterion, ending: str
) -> None:
    assert winds.year is not None
    for kind, scale, climates in (
        ("comfort", criterion.comfort, winds.comfort.values()),
        ("safety", criterion.safety, [winds.year]),
    ):
        exceedance = worst_exceedance(climates, ratios, scale)
        about = _flags(scale.names, f"{kind} class{VERSIONS[ending]}")
        maps[f"{kind}_class{ending}"] = MAP, scale.classify(exceedance).astype(np.float32), about
        if not ending:
            threshold = f"{kind}_threshold"
            maps.coords[threshold] = threshold, np.array(scale.speeds, float), {"units": "m s-1"}
            about = {"long_name": "share of the time over the threshold"}
            maps[f"{kind}_exceedance"] = (threshold, *MAP), exceedance.astype(np.float32), about
    if winds.seasons and not ending:
        classes = [climate.classes(ratios, criterion.comfort) for climate in winds.seasons.values()]
        maps.coords["season"] = [period.season for period in winds.seasons]
        about = _flags(criterion.comfort.names, "comfort class in each season")
        maps["comfort_class_by_season"] = ("season", *MAP), np.array(classes, np.float32), about


def _add_doubts(
    maps: xarray.Dataset, winds: Winds, ratios: dict[str, np.ndarray], comfort: Scale
) -> None:
    """The 90% interval is wider than a comfort class, so comfort is doubted by its quartiles."""
    quartiles = (
        ratios[""] ** (1 - QUARTILE) * ratios[end] ** QUARTILE for end in ("_low", "_high")
    )
    ends = {
        "comfort": [
            comfort.classify(worst_exceedance(winds.comfort.values(), one.round(3), comfort))
            for one in quartiles
        ],
        "safety": [maps["safety_class_low"].values, maps["safety_class_high"].values],
    }
    for kind, (low, high) in ends.items():
        best = maps[f"{kind}_class"].values
        doubt = 0 * best + (low < best) + 2 * (high > best)
        about = _flags(DOUBTS, f"whether the {kind} class is uncertain")
        maps[f"{kind}_class_doubt"] = MAP, doubt.astype(np.float32), about


def _flags(names: Sequence[str], description: str) -> dict[str, Any]:
    meanings = (name.replace(":", "").replace(" ", "_") for name in names)
    return {
        "long_name": description,
        "flag_values": np.arange(len(names), dtype=np.int8),
        "flag_meanings": " ".join(meanings),
    }
