"""Wind statistics over long rollouts whose frames are never stored."""

import itertools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from scalesplit.data.dataset import Dataset
from scalesplit.errors import ScaleSplitError
from scalesplit.execution import ranks
from scalesplit.execution.matching import open_for
from scalesplit.execution.surrogate import Surrogate
from scalesplit.execution.workspace import Workspace
from scalesplit.files import refuse_existing, staged
from scalesplit.grid.grid import AXES
from scalesplit.memory import Budget
from scalesplit.progress import note
from scalesplit.wind.climate.comfort import Climate
from scalesplit.wind.climate.rose import read_wind_rose
from scalesplit.wind.rollouts.inflow import measure_inflow
from scalesplit.wind.rollouts.options import WindOptions
from scalesplit.wind.rollouts.starting_point import Scene
from scalesplit.wind.rollouts.statistics import WindStatistics
from scalesplit.wind.rollouts.study import distinct_winds, gather, held_rollout, require_lengths
from scalesplit.wind.rollouts.survey import Survey
from scalesplit.workflows.predict import existing_folder, protect_inputs

if TYPE_CHECKING:
    import xarray

SPEED = {"units": "m s-1"}


def predict_wind(
    model: Surrogate,
    data: Dataset,
    out: str | Path,
    *,
    start: int = -1,
    steps: int = 200,
    spin_up: int | None = None,
    trajectory: int = 0,
    buildings: str | Path | None = None,
    wind: WindOptions | None = None,
    memory: str | int | None = None,
    overwrite: bool = False,
) -> Path:
    """Write maps, profiles and probe series to a .nc file, or the maps alone to a .csv file.

    With a wind rose, every direction that the data have for the trajectory's buildings is run.
    `spin_up` steps come first and are not counted: by default none, or after a change of buildings
    or inflow as many as the wind needs to cross the site.
    """
    out, wind = Path(out).expanduser(), wind or WindOptions()
    if steps < 2 or (spin_up or 0) < 0:
        raise ScaleSplitError("Statistics need at least two steps, and a spin-up of zero or more.")
    if out.suffix.lower() not in (".nc", ".csv"):
        raise ScaleSplitError(f"Statistics go to a .nc (NetCDF) or .csv file, not to {out}.")
    data = open_for(model, data, every_frame=True)
    protect_inputs(out, data, buildings, wind.rose)
    refuse_existing(out, overwrite=overwrite)
    require_lengths(data, wind)
    rose = None if wind.rose is None else read_wind_rose(wind.rose)
    workspace = Workspace(Budget(memory), model.device, existing_folder(out))
    scene = Scene(model, data, trajectory, buildings)
    survey, frames = Survey(scene.site, wind), [(trajectory, start)]
    # Given a direction of its own, every trajectory would blow from there.
    if rose and not (wind.inflow or {}).keys() & {"direction", *data.channels[scene.site.velocity]}:
        frames += [(index, start) for index in range(data.trajectory_count)]
        frames = list(distinct_winds(scene.data, scene.own_site, frames, wind))
    inflows = [
        measure_inflow(scene.site, scene.start(*frame, wind, workspace).given.state, wind)
        for frame in frames
    ]
    climate = Climate.of(inflows, rose)
    if spin_up is None:
        slowest = min(inflow.speed for inflow in inflows)
        spin_up = _crossing_steps(model, scene, slowest) if scene.rebuilt or wind.inflow else 0
    winds = []
    for frame, inflow in zip(frames, inflows, strict=True):
        note(f"Wind from {inflow.direction:.0f}°: {spin_up} steps of spin-up, then {steps}.")
        first = scene.start(*frame, wind, workspace)
        predicted = held_rollout(model, first.given, first.held, spin_up + steps, workspace)
        counted = itertools.islice(predicted, spin_up, None)
        winds.append(gather(counted, survey, spin_up * model.interval, model, workspace))
    note(f"Comfort classes: {climate.scope}.")
    results = as_xarray(winds, climate)
    results.attrs |= {"geometry": "unseen" if scene.unseen else "seen", "spin_up_steps": spin_up}

    def write() -> None:
        with staged(out) as partial:
            if out.suffix.lower() == ".nc":
                results.to_netcdf(partial, engine="netcdf4")
            else:
                _write_maps(results, survey, partial)

    ranks.once(write)
    return out


def _crossing_steps(model: Surrogate, scene: Scene, speed: float) -> int:
    if not (scene.data.has_units and speed > 0):
        raise ScaleSplitError(
            "The data do not show how long the wind takes to settle; give --spin-up."
        )
    length = max(np.ptp(model.grid.coordinates[axis]) for axis in scene.site.horizontal)
    return math.ceil(length / speed / model.interval)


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
        "inflow_speed": ("direction", [inflow.speed for inflow in climate.inflows], SPEED),
        "direction_weight": ("direction", climate.weights),
    }
    coordinates: dict[str, Any] = {
        "direction": [round(inflow.direction, 1) for inflow in climate.inflows],
        "threshold": ("threshold", list(options.thresholds), SPEED),
        "time": ("time", winds[0].times, {"long_name": "seconds since the starting frame"}),
        "moment": ["mean", "deviation"],
    }
    for axis, name in enumerate(AXES):
        coordinates[name] = (
            name,
            list(site.grid.coordinates[axis]),
            {"units": "m", "axis": name.upper()},
        )
        coordinates[f"probe_{name}"] = "probe", [probe.position[axis] for probe in survey.probes]
    attributes = {"comfort_scope": climate.scope, "options": options.model_dump_json()}
    # CF's order of the axes, which GIS programs expect.
    return xarray.Dataset(variables, coordinates, attributes).transpose(..., *AXES[::-1])


def _write_maps(results: "xarray.Dataset", survey: Survey, path: Path) -> None:
    """A row for each point of open ground and each direction."""
    plan = [AXES[axis] for axis in survey.site.horizontal]
    maps = results[["elevation", "mean_speed", "speed_deviation", "gust_speed", "comfort_class"]]
    for threshold in survey.options.thresholds:
        maps[f"exceedance_{threshold:g}"] = results.exceedance.sel(threshold=threshold, drop=True)
    table = maps.to_dataframe(["direction", *plan]).dropna()
    table = table.assign(**{name: results.attrs[name] for name in ("comfort_scope", "geometry")})
    table.astype({"comfort_class": int}).to_csv(path, float_format="%.10g")
