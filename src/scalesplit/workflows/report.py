"""Measuring a model and putting its report together."""

from pathlib import Path

import torch

from scalesplit.data.dataset import Dataset
from scalesplit.errors import ScaleSplitError
from scalesplit.evaluation.scoring import open_for
from scalesplit.evaluation.study import Effort, patient, run_study
from scalesplit.execution.storage import load
from scalesplit.execution.surrogate import Surrogate
from scalesplit.execution.workspace import Workspace
from scalesplit.memory import MIB, Budget
from scalesplit.report.content import Section
from scalesplit.report.document import Report
from scalesplit.report.sections.summary import report_sections
from scalesplit.report.viewer import viewer_content
from scalesplit.training.run_folder import HISTORY_FILE, read_history
from scalesplit.wind.report.sections import TITLE as WIND_TITLE
from scalesplit.wind.report.sections import wind_sections
from scalesplit.wind.rollouts.options import WindOptions
from scalesplit.wind.rollouts.study import WindStudy

# What the statistics and the figures take, however small the blocks of a prediction are.
WORKING_BYTES = 320 * MIB


def build_report(
    run_or_model: str | Path | Surrogate,
    data: Dataset | str | Path | None = None,
    *,
    steps: int | None = None,
    long_steps: int = Effort.long_steps,
    rollouts: int = Effort.rollouts,
    pairs: int = Effort.pairs,
    wind: WindOptions | None = None,
    parent: str | Path | None = None,
    memory: str | int | None = None,
    device: str | torch.device = "auto",
    scratch: Path | None = None,
    reading: dict[str, object] | None = None,
) -> Report:
    """Measure a model on frames that it has not seen; by default on its own data's test set.

    `steps`, `long_steps`, `rollouts` and `pairs` bound the predictions, as in `Effort`. `parent`
    and `device` apply to a run's folder, and `reading` to data given by path. Frames that do not
    fit `memory` go to nameless files in the folder `scratch`.
    """
    effort, budget = Effort(steps, long_steps, rollouts, pairs), Budget(memory)
    title, history = "Surrogate report", None
    if isinstance(run_or_model, Surrogate):
        if parent is not None:
            raise ScaleSplitError("Swap a Parent in when loading: load(run, parent=...).")
        model = run_or_model
    else:
        run = Path(run_or_model)
        model = load(run, parent=parent, device=device)
        title += f": {run.resolve().name}" + (f", with the Parent of {parent}" if parent else "")
        history = read_history(run) if (run / HISTORY_FILE).exists() else None
    if not isinstance(data, Dataset):
        data = open_for(model, data, **(reading or {}))
    workspace = Workspace(budget, model.device, scratch)
    model.problem.require_same(data, data.name)
    budget.require(WORKING_BYTES, "A report")
    # First, so that a bad wind option is refused before the long part.
    wind_study, on_wind = _plan_wind(model, data, workspace, wind or WindOptions())
    with patient(model):
        listeners = [] if wind_study is None else [wind_study.callback]
        study = run_study(model, data, workspace, effort, listeners)
        on_wind += [] if wind_study is None else wind_sections(wind_study)
    return Report(title, report_sections(study, history, on_wind), viewer_content(study))


def _plan_wind(
    model: Surrogate, data: Dataset, workspace: Workspace, options: WindOptions
) -> tuple[WindStudy | None, list[Section]]:
    """A study for data with solids, or for any if options ask; or the reason to leave it out."""
    if options.model_fields_set:
        return WindStudy(model, data, workspace, options), []
    if not model.problem.has_solids:
        return None, []
    try:
        return WindStudy(model, data, workspace, options), []
    except ScaleSplitError as error:
        return None, [Section(WIND_TITLE, left_out=str(error))]
