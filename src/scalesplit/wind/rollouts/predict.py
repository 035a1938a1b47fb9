"""Wind statistics over long rollouts whose frames are never stored."""

import math
from dataclasses import replace
from numbers import Integral
from pathlib import Path

import numpy as np

from scalesplit.data.dataset import Dataset
from scalesplit.errors import ScaleSplitError
from scalesplit.execution import ranks
from scalesplit.execution.surrogate import Surrogate
from scalesplit.files import user_path
from scalesplit.progress import note
from scalesplit.wind.climate.comfort import Climate
from scalesplit.wind.climate.rose import read_wind_rose
from scalesplit.wind.rollouts.forecast import WindForecast
from scalesplit.wind.rollouts.inflow import Inflow
from scalesplit.wind.rollouts.limits import require_scalable
from scalesplit.wind.rollouts.options import WindOptions
from scalesplit.wind.rollouts.results import as_xarray, check_results, write_results
from scalesplit.wind.rollouts.study import distinct_winds, gather, require_lengths
from scalesplit.wind.rollouts.survey import Survey
from scalesplit.workflows.predict import Forecast, existing_folder, protect_inputs


def predict_wind(
    model: Surrogate | str | Path,
    data: Dataset | str | Path,
    out: str | Path,
    *,
    start: int = -1,
    steps: int = 200,
    spin_up: int | None = None,
    trajectory: int = 0,
    seed: int = 0,
    buildings: str | Path | None = None,
    wind: WindOptions | None = None,
    extrapolate: bool = False,
    memory: str | int | None = None,
    overwrite: bool = False,
) -> Path:
    """Write maps, profiles and probe series to a .nc file, or the maps alone to a .csv file.

    With a wind rose, every direction that the data have for the trajectory's buildings is run.
    `spin_up` steps come first and are not counted: by default none, or after a change of buildings
    or inflow as many as the wind needs to cross the site.
    """
    out, wind = user_path(out), wind or WindOptions()
    for name, count, least in ("steps", steps, 2), ("spin_up", spin_up or 0, 0), ("seed", seed, 0):
        if not isinstance(count, Integral) or count < least:
            raise ScaleSplitError(f"{name} must be a whole number from {least}, not {count!r}.")
    plain = Forecast(
        model,
        data,
        trajectory=trajectory,
        extrapolate=extrapolate,
        memory=memory,
        scratch=existing_folder(out),
    )
    protect_inputs(out, plain.data, buildings, wind.rose)
    check_results(out, overwrite=overwrite)
    require_lengths(plain.data, wind)
    rose = None if wind.rose is None else read_wind_rose(wind.rose)
    forecast = WindForecast(plain, wind, buildings)
    scene, trajectories = forecast.scene, [trajectory]
    survey, turning = (
        Survey(scene.site, wind),
        {"direction", *plain.data.channels[scene.site.velocity]},
    )
    # Given a direction of its own, every trajectory would blow from there.
    if rose and not turning & (wind.inflow or {}).keys():
        frames = [(index, start) for index in (trajectory, *scene.trajectories)]
        trajectories = [index for index, _ in distinct_winds(scene, frames, wind)]
    # Every wind meets the limits before the first is run, and only one is held at a time.
    inflows = [_inflow(forecast.along(index), start) for index in trajectories]
    climate = Climate.of(inflows, rose)
    require_scalable(plain.model, plain.data, climate, plain.limits)
    winds, spin_ups = [], []
    for index in trajectories:
        one = forecast.along(index)
        first = replace(one.start(start), seed=(seed, 0, 0))
        spin_ups.append(skipped := _settling_steps(one) if spin_up is None else spin_up)
        note(f"Wind from {one.inflow.direction:.0f}°: {skipped} steps of spin-up, then {steps}.")
        winds.append(gather(one, first, survey, steps, skipped))
    note(f"Comfort classes: {climate.scope}.")
    results, mark = as_xarray(winds, climate).assign_attrs(spin_up_steps=max(spin_ups)), one.mark()
    ranks.once(lambda: write_results(results, mark, out))
    return out


def _inflow(forecast: WindForecast, frame: int) -> Inflow:
    forecast.start(frame)
    return forecast.inflow


def _settling_steps(forecast: WindForecast) -> int:
    """One crossing of the site, if the starting frame was changed."""
    if not forecast.unsettled:
        return 0
    inflow, site = forecast.inflow, forecast.scene.site
    if not (forecast.data.has_units and inflow.velocity.any() and inflow.speed > 0):
        raise ScaleSplitError(
            "The data do not show how long the wind takes to settle; give --spin-up."
        )
    length = max(np.ptp(site.grid.coordinates[axis]) for axis in site.horizontal)
    return math.ceil(length / inflow.speed / forecast.interval)
