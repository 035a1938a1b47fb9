"""The report, with sections on wind for data that have buildings."""

from pathlib import Path
from typing import Any

from scalesplit.data.dataset import Dataset
from scalesplit.errors import ScaleSplitError
from scalesplit.execution.surrogate import Surrogate
from scalesplit.execution.workspace import Workspace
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
    wind: WindOptions | None = None,
    **options: Any,
) -> Report:
    """Measure a model on frames that it has not seen; by default on its own data's test set.

    The other options are those of `workflows.report.build_report`.
    """
    asked = wind or WindOptions()

    def plan(model: Surrogate, data: Dataset, workspace: Workspace) -> Addition:
        """A study for data with solids, or for any if options ask; or why it is left out."""
        if not (asked.model_fields_set or model.problem.has_solids):
            return Addition([], list)
        try:
            study = WindStudy(model, data, workspace, asked)
        except ScaleSplitError as error:
            if asked.model_fields_set:
                raise
            left_out = [Section(TITLE, left_out=str(error))]
            return Addition([], lambda: left_out)
        return Addition([study.callback], lambda: wind_sections(study))

    return report.build_report(run_or_model, data, additions=[plan], **options)
