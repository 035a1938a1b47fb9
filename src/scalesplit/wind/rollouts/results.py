"""Wind statistics as labelled arrays, and as a NetCDF or CSV file."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from scalesplit.data.readers.predictions import MARK, is_prediction
from scalesplit.data.writers.base import FORMAT_VERSION
from scalesplit.data.writers.ownership import VERSION_ATTRIBUTE, foreign_file
from scalesplit.data.writers.series import check_output
from scalesplit.errors import ScaleSplitError
from scalesplit.files import refuse_existing, require_space, staged
from scalesplit.grid.grid import AXES
from scalesplit.wind.climate.comfort import Climate
from scalesplit.wind.rollouts.statistics import WindStatistics

if TYPE_CHECKING:
    import xarray

SPEED = {"units": "m s-1"}


def check_results(out: Path, *, overwrite: bool) -> None:
    """Refuse an output's name before any work is spent on it."""
    if out.suffix.lower() == ".nc":
        return check_output(out, overwrite=overwrite)
    if out.suffix.lower() != ".csv":
        raise ScaleSplitError(f"Statistics go to a .nc (NetCDF) or .csv file, not to {out}.")
    if out.is_file() and out.stat().st_size and not is_prediction(out):
        raise foreign_file(out)
    return refuse_existing(out, overwrite=overwrite)


def write_results(results: "xarray.Dataset", mark: Mapping[str, Any], out: Path) -> None:
    marks = {VERSION_ATTRIBUTE: FORMAT_VERSION, MARK: json.dumps(mark)}
    results = results.assign_attrs(marks, geometry=mark["geometry"])
    require_space(out, results.nbytes)
    with staged(out) as partial:
        if out.suffix.lower() == ".nc":
            partial.write_bytes(_as_netcdf(results))
        else:
            _write_maps(results, partial)


def _as_netcdf(results: "xarray.Dataset") -> memoryview:
    """Made in memory, because NetCDF cannot recover from a full disk."""
    import netCDF4
    from xarray.backends import NetCDF4DataStore

    file = netCDF4.Dataset("statistics.nc", "w", memory=results.nbytes)
    results.dump_to_store(NetCDF4DataStore(file))
    return file.close()


def as_xarray(winds: Sequence[WindStatistics], climate: Climate) -> "xarray.Dataset":
    """Everything measured, labelled with the data's own coordinates."""
    import xarray

    survey = winds[0].survey
    site, options = survey.site, survey.options
    plan, up = tuple(AXES[axis] for axis in site.horizontal), AXES[site.up]
    effective = [wind.effective for wind in winds]

    def each(name: str, dimensions: Sequence[str], attributes: dict[str, str]) -> tuple[Any, ...]:
        return ("direction", *dimensions), [getattr(wind, name) for wind in winds], attributes

    variables = {
        "elevation": (plan, np.where(survey.open, survey.elevation, np.nan), {"units": "m"}),
        "mean_speed": each("mean", plan, SPEED),
        "speed_deviation": each("deviation", plan, SPEED),
        "gust_speed": each("gust", plan, SPEED),
        "exceedance": each("exceedance", ("threshold", *plan), {"long_name": "share of frames"}),
        "comfort_exceedance": (
            ("threshold", *plan),
            climate.exceedance(effective, options.thresholds),
        ),
        "comfort_class": (
            plan,
            climate.classes(effective, options.comfort),
            {"classes": "; ".join(f"{n}: {name}" for n, name in enumerate(options.comfort.names))},
        ),
        "profile": each("profile", [up], SPEED),
        "probe_profile": each("probe_profiles", ("moment", "probe", up), SPEED),
        "probe_speed": each("probe_series", ("time", "probe"), SPEED),
        "probe_time": each("times", ["time"], {"long_name": "each wind's own seconds"}),
        "inflow_speed": ("direction", [inflow.speed for inflow in climate.inflows], SPEED),
        "direction_weight": ("direction", climate.weights),
    }
    coordinates: dict[str, Any] = {
        "direction": [round(inflow.direction, 1) % 360 for inflow in climate.inflows],
        "threshold": ("threshold", list(options.thresholds), SPEED),
        "time": ("time", winds[0].times, {"long_name": "seconds since the starting frame"}),
        "moment": ["mean", "deviation"],
    }
    for axis, name in enumerate(AXES):
        # No `axis` attribute: VTK would take X and Y for longitude and latitude.
        coordinates[name] = name, list(site.grid.coordinates[axis]), {"units": "m"}
        coordinates[f"probe_{name}"] = "probe", [probe.position[axis] for probe in survey.probes]
    attributes = {"comfort_scope": climate.scope, "options": options.model_dump_json()}
    # CF's order of the axes, which GIS programs expect.
    return xarray.Dataset(variables, coordinates, attributes).transpose(..., *AXES[::-1])


def _write_maps(results: "xarray.Dataset", path: Path) -> None:
    """A row for each point of open ground and each direction."""
    maps = results[["elevation", "mean_speed", "speed_deviation", "gust_speed", "comfort_class"]]
    for threshold in results.threshold.values:
        maps[f"exceedance_{threshold:g}"] = results.exceedance.sel(threshold=threshold, drop=True)
    table = maps.to_dataframe(["direction", *results.elevation.dims[::-1]]).dropna().round(6)
    labels = {name: results.attrs[name] for name in ("comfort_scope", "geometry", MARK)}
    # Enough digits for a millimetre of a UTM northing.
    table.astype({"comfort_class": int}).assign(**labels).to_csv(path, float_format="%.14g")
