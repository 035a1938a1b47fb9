"""Writing a rollout's frames, among new buildings or with the inflow held if that is asked."""

from pathlib import Path

from scalesplit.data.dataset import Dataset
from scalesplit.execution.surrogate import Surrogate
from scalesplit.files import user_path
from scalesplit.wind.rollouts.forecast import WindForecast
from scalesplit.wind.rollouts.options import WindOptions
from scalesplit.wind.rollouts.scene import other_mask_file
from scalesplit.workflows.predict import Forecast, existing_folder, protect_inputs, write_forecast


def predict_to_file(
    model: Surrogate | str | Path,
    data: Dataset | str | Path,
    out: str | Path,
    *,
    start: int = -1,
    steps: int = 10,
    trajectory: int = 0,
    members: int | None = None,
    seed: int | None = 0,
    buildings: str | Path | None = None,
    wind: WindOptions | None = None,
    extrapolate: bool = False,
    memory: str | int | None = None,
    overwrite: bool = False,
) -> Path:
    """Write frame `start` of `data` and the `steps` predicted after it.

    `buildings` is a mask or height map to use instead of the data's, and `wind` may hold the
    inflow. Each of several `members` is a trajectory of the output. If the rollout diverges, the
    frames before that are kept and `DivergedError` is raised.
    """
    out, wind = user_path(out), wind or WindOptions()
    forecast = Forecast(
        model,
        data,
        trajectory=trajectory,
        extrapolate=extrapolate,
        memory=memory,
        scratch=existing_folder(out),
    )
    if buildings or wind.inflow is not None or other_mask_file(forecast.model, forecast.data):
        protect_inputs(out, forecast.data, buildings)
        forecast = WindForecast(forecast, wind, buildings)
    return write_forecast(forecast, out, start, steps, members, seed, overwrite=overwrite)
