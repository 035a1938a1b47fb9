"""Fast neural surrogates of 3D turbulence from a few simulation frames."""

import importlib
from typing import TYPE_CHECKING, Any

from scalesplit.errors import DivergedError, ScaleSplitError

if TYPE_CHECKING:
    from scalesplit.data.dataset import Dataset
    from scalesplit.data.fields import Field
    from scalesplit.data.opening import from_arrays, open_dataset
    from scalesplit.evaluation.scoring import evaluate
    from scalesplit.execution.export import export
    from scalesplit.execution.storage import load
    from scalesplit.execution.surrogate import Surrogate
    from scalesplit.grid.grid import Grid
    from scalesplit.paper.studies.ablate import ablate
    from scalesplit.paper.studies.compare import compare
    from scalesplit.training.trainer import train
    from scalesplit.wind.rollouts.options import wind_options
    from scalesplit.wind.rollouts.predict import predict_wind
    from scalesplit.workflows.predict import predict_to_file
    from scalesplit.workflows.report import build_report
    from scalesplit.workflows.simulate import simulate

# Imported on first use: torch takes seconds to load, and `--help` and `inspect` do not need it.
_HOMES = {
    "Dataset": "data.dataset",
    "Field": "data.fields",
    "Grid": "grid.grid",
    "Surrogate": "execution.surrogate",
    "ablate": "paper.studies.ablate",
    "build_report": "workflows.report",
    "compare": "paper.studies.compare",
    "evaluate": "evaluation.scoring",
    "export": "execution.export",
    "from_arrays": "data.opening",
    "load": "execution.storage",
    "open_dataset": "data.opening",
    "predict_to_file": "workflows.predict",
    "predict_wind": "wind.rollouts.predict",
    "simulate": "workflows.simulate",
    "train": "training.trainer",
    "wind_options": "wind.rollouts.options",
}

__all__ = [
    "Dataset",
    "DivergedError",
    "Field",
    "Grid",
    "ScaleSplitError",
    "Surrogate",
    "ablate",
    "build_report",
    "compare",
    "evaluate",
    "export",
    "from_arrays",
    "load",
    "open_dataset",
    "predict_to_file",
    "predict_wind",
    "simulate",
    "train",
    "wind_options",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'scalesplit' has no attribute '{name}'")
    return getattr(importlib.import_module(f"scalesplit.{_HOMES[name]}"), name)
