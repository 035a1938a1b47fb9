"""Measuring a model and putting its report together."""

import math
from collections.abc import Callable, Sequence
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

import torch

from scalesplit.data.dataset import Dataset
from scalesplit.errors import ScaleSplitError
from scalesplit.evaluation.driver import Metric
from scalesplit.evaluation.family import Statistic, UserStatistic
from scalesplit.evaluation.study import Effort, run_study
from scalesplit.execution.matching import open_for
from scalesplit.execution.storage import load, read_json
from scalesplit.execution.surrogate import Surrogate
from scalesplit.execution.workspace import Workspace
from scalesplit.files import user_path
from scalesplit.hardware import Precision
from scalesplit.memory import MIB, Budget
from scalesplit.report.content import Section
from scalesplit.report.document import Report
from scalesplit.report.sections.history import Training
from scalesplit.report.sections.summary import report_sections
from scalesplit.report.viewer import viewer_content
from scalesplit.training.records import Run
from scalesplit.training.run_folder import HISTORY_FILE, RUN_FILE, read_history

# What the statistics and the figures take, however small the blocks of a prediction are.
WORKING_BYTES = 320 * MIB


class Addition(NamedTuple):
    """What an application adds: metrics that see the long rollout, and then its sections."""

    metrics: Sequence[Metric]
    sections: Callable[[], list[Section]]


def build_report(
    run_or_model: str | Path | Surrogate,
    data: Dataset | str | Path | None = None,
    *,
    steps: int | None = None,
    long_steps: int | None = None,
    rollouts: int = Effort.rollouts,
    pairs: int = Effort.pairs,
    statistic: str | UserStatistic | None = None,
    solver_seconds: float | None = None,
    additions: Sequence[Callable[[Surrogate, Dataset, Workspace], Addition]] = (),
    extrapolate: bool = False,
    precision: Precision = "float32",
    parent: str | Path | None = None,
    memory: str | int | None = None,
    device: str | torch.device = "auto",
    scratch: Path | None = None,
    reading: dict[str, Any] | None = None,
) -> Report:
    """Measure a model on frames that it has not seen; by default on its own data's test set.

    `steps`, `long_steps`, `rollouts` and `pairs` bound the predictions, as in `Effort`. `parent`,
    `precision` and `device` apply to a run's folder, and `reading` to data given by path. Frames
    that do not fit `memory` go to nameless files in the folder `scratch`. For a family of cases,
    `statistic` is plotted against the parameters. `solver_seconds` is the time that the user's
    solver takes for one stored frame.
    """
    effort, budget = Effort(steps, long_steps, rollouts, pairs), Budget(memory)
    if solver_seconds is not None and not (
        isinstance(solver_seconds, Real) and 0 < solver_seconds < math.inf
    ):
        raise ScaleSplitError(f"--solver-seconds must be a positive number, not {solver_seconds}.")
    title, training = "Surrogate report", None
    if isinstance(run_or_model, Surrogate):
        if parent is not None:
            raise ScaleSplitError("Swap a Parent in when loading: load(run, parent=...).")
        model = run_or_model
    else:
        run = user_path(run_or_model)
        model = load(run, parent=parent, device=device, precision=precision)
        title += f": {run.resolve().name}" + (f", with the Parent of {parent}" if parent else "")
        if (run / HISTORY_FILE).exists() and (run / RUN_FILE).exists():
            training = Training(run.resolve(), read_json(run / RUN_FILE, Run), read_history(run))
    data = open_for(model, data, **(reading or {}))
    chosen = Statistic(statistic, model.problem, data)
    workspace = Workspace(budget, model.device, scratch)
    budget.require(WORKING_BYTES, "A report")
    # First, so that a bad option of theirs is refused before the long part.
    planned = [plan(model, data, workspace) for plan in additions]
    listeners = [metric for addition in planned for metric in addition.metrics]
    study = run_study(model, data, workspace, effort, listeners, extrapolate, chosen)
    extra = [section for addition in planned for section in addition.sections()]
    sections = report_sections(study, training, extra, solver_seconds)
    return Report(title, sections, viewer_content(study))
