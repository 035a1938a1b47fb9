"""Writing a rollout's frames among new buildings, or with the inflow held."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from scalesplit.data.dataset import Dataset
from scalesplit.execution.matching import open_for
from scalesplit.execution.storage import as_model
from scalesplit.execution.surrogate import Surrogate, require_members
from scalesplit.wind.rollouts.options import WindOptions
from scalesplit.wind.rollouts.starting_point import Scene, with_own_solids
from scalesplit.wind.rollouts.study import held_rollout
from scalesplit.workflows import predict


def predict_to_file(
    model: Surrogate | str | Path,
    data: Dataset | str | Path,
    out: str | Path,
    *,
    buildings: str | Path | None = None,
    wind: WindOptions | None = None,
    **options: Any,
) -> Path:
    """Write frame `start` of `data` and the `steps` predicted after it.

    `buildings` is a mask or height map to use instead of the data's, and `wind` may hold the
    inflow. The other options are those of `workflows.predict.predict_to_file`.
    """
    out, model = Path(out).expanduser(), as_model(model)
    data, wind = open_for(model, data, every_frame=True), wind or WindOptions()
    if buildings is None and wind.inflow is None and with_own_solids(model, data) is None:
        return predict.predict_to_file(model, data, out, **options)
    return _among_buildings(model, data, out, buildings, wind, **options)


def _among_buildings(
    model: Surrogate,
    data: Dataset,
    out: Path,
    buildings: str | Path | None,
    wind: WindOptions,
    *,
    start: int = -1,
    steps: int = 10,
    overwrite: bool = False,
    seed: int = 0,
    members: int | None = None,
    **options: Any,
) -> Path:
    predict.protect_inputs(out, data, buildings)
    forecast = predict.Forecast(model, data, scratch=predict.existing_folder(out), **options)
    require_members(model, members)
    predict.check_prediction(forecast, out, steps, members or 1, overwrite=overwrite)
    scene = Scene(forecast.model, data, forecast.trajectory, buildings)
    first = scene.start(forecast.trajectory, start, wind, forecast.workspace)
    rollouts = [
        held_rollout(
            forecast.model,
            replace(first.given, seed=(seed, member, 0)),
            first.held,
            steps,
            forecast.workspace,
        )
        for member in range(members or 1)
    ]
    return predict.write_rollouts(
        forecast, first.given, start, rollouts, steps, out, overwrite=overwrite
    )
