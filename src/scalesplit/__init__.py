"""Fast neural surrogates of 3D turbulence from a few simulation frames."""

import importlib
import os
from typing import TYPE_CHECKING, Any

from scalesplit.errors import DivergedError, ScaleSplitError
from scalesplit.registry import NETWORKS, RECIPES

if TYPE_CHECKING:
    from scalesplit.data.dataset import Dataset
    from scalesplit.data.fields import Field
    from scalesplit.data.opening import from_arrays, open_dataset
    from scalesplit.evaluation.scoring import evaluate
    from scalesplit.execution.export import export
    from scalesplit.execution.storage import load
    from scalesplit.execution.surrogate import Surrogate
    from scalesplit.grid.grid import Grid
    from scalesplit.model.networks.custom import register_network
    from scalesplit.paper.studies.ablate import ablate
    from scalesplit.paper.studies.compare import compare
    from scalesplit.training.trainer import train
    from scalesplit.wind.design.study import assess_wind
    from scalesplit.wind.report.build import build_report
    from scalesplit.wind.rollouts.frames import predict_to_file
    from scalesplit.wind.rollouts.options import wind_options
    from scalesplit.wind.rollouts.predict import predict_wind
    from scalesplit.workflows.simulate import simulate
    from scalesplit.workflows.statistics import statistics

# PyTorch reads this when it starts; the user's own value stands. Huge pages make a large tensor
# several times cheaper to touch.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")

# Imported on first use: torch takes seconds to load, and `--help` and `inspect` do not need it.
_HOMES = {
    "Dataset": "data.dataset",
    "Field": "data.fields",
    "Grid": "grid.grid",
    "Surrogate": "execution.surrogate",
    "ablate": "paper.studies.ablate",
    "assess_wind": "wind.design.study",
    "build_report": "wind.report.build",
    "compare": "paper.studies.compare",
    "evaluate": "evaluation.scoring",
    "export": "execution.export",
    "from_arrays": "data.opening",
    "load": "execution.storage",
    "open_dataset": "data.opening",
    "predict_to_file": "wind.rollouts.frames",
    "predict_wind": "wind.rollouts.predict",
    "register_network": "model.networks.custom",
    "simulate": "workflows.simulate",
    "statistics": "workflows.statistics",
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
    "assess_wind",
    "build_report",
    "compare",
    "evaluate",
    "export",
    "from_arrays",
    "load",
    "open_dataset",
    "predict_to_file",
    "predict_wind",
    "register_network",
    "simulate",
    "statistics",
    "train",
    "wind_options",
]


# The core knows networks and recipes by name alone, so it need not import the paper's.
for _kind, _settings in {
    "local": "model.networks.local:LocalSettings",
    "hybrid": "model.networks.hybrid:HybridSettings",
    "fourier": "model.networks.fourier:FourierSettings",
    "unet": "paper.baselines.unet:UNetSettings",
    "fno": "paper.baselines.fno:FnoSettings",
    "mg-tfno": "paper.baselines.fno:MultigridSettings",
    "eddyformer": "paper.baselines.eddyformer:EddyFormerSettings",
    "p3d": "paper.baselines.p3d:P3dSettings",
    "revit": "paper.baselines.revit:RevitSettings",
}.items():
    NETWORKS.add(_kind, f"scalesplit.{_settings}")
RECIPES.add("default", "scalesplit.training.recipes.default:sized")
for _recipe in ("paper", "unet", "fno", "mg-tfno", "eddyformer", "p3d", "revit"):
    for _size in ("", "-mhd64", "-jhtdb256", *["-urban"] * (_recipe == "paper")):
        RECIPES.add(_recipe + _size, "scalesplit.paper.recipes:by_name")


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'scalesplit' has no attribute '{name}'")
    return getattr(importlib.import_module(f"scalesplit.{_HOMES[name]}"), name)
