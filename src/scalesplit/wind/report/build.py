"""The report, with sections on wind for data that have buildings."""

from pathlib import Path
from typing import Any

import torch

from scalesplit.data.dataset import Dataset
from scalesplit.errors import ScaleSplitError
from scalesplit.evaluation.family import UserStatistic
from scalesplit.evaluation.study import Effort
from scalesplit.execution.surrogate import Surrogate
from scalesplit.execution.workspace import Workspace
from scalesplit.hardware import Precision
from scalesplit.report.content import Section
from scalesplit.report.document import Report
from scalesplit.wind.report.sections import TITLE, wind_sections
from scalesplit.wind.rollouts.options import WindOptions
from scalesplit.wind.rollouts.study import WindStudy
from scalesplit.workflows import report
from scalesplit.workflows.report import Addition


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
    wind: WindOptions | None = None,
    extrapolate: bool = False,
    precision: Precision = "float32",
    parent: str | Path | None = None,
    memory: str | int | None = None,
    device: str | torch.device = "auto",
    scratch: Path | None = None,
    reading: dict[str, Any] | None = None,
) -> Report:
    """Measure a model on frames that it has not seen; by default on its own data's test set.

    `wind` says what the sections on wind measure. `workflows.report` explains the rest.
    """
    asked = wind or WindOptions()

    def plan(model: Surrogate, data: Dataset, workspace: Workspace) -> Addition:
        """A study for data with solids, or for any if options ask; or why it is left out."""
        if not (asked.model_fields_set or model.problem.has_solids):
            return Addition([], list)
        try:
            study = WindStudy(model, data, workspace, asked, extrapolate)
        except ScaleSplitError as error:
            if asked.model_fields_set:
                raise
            left_out = [Section(TITLE, left_out=str(error))]
            return Addition([], lambda: left_out)
        return Addition([study.callback], lambda: wind_sections(study))

    return report.build_report(
        run_or_model,
        data,
        steps=steps,
        long_steps=long_steps,
        rollouts=rollouts,
        pairs=pairs,
        statistic=statistic,
        solver_seconds=solver_seconds,
        additions=[plan],
        extrapolate=extrapolate,
        precision=precision,
        parent=parent,
        memory=memory,
        device=device,
        scratch=scratch,
        reading=reading,
    )
