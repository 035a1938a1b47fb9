"""What the top of the page says, and the order of all that follows."""

import math
from importlib.metadata import version
from pathlib import PurePath

import torch

from scalesplit.data import splits
from scalesplit.evaluation.study import Study
from scalesplit.grid.grid import AXES
from scalesplit.report.content import Cell, Finding, Section, Table, counted, number
from scalesplit.report.sections import accuracy, long_rollout, pictures, sources, spectra
from scalesplit.report.sections.ensemble import ensemble_sections
from scalesplit.report.sections.family import family_sections
from scalesplit.report.sections.history import Training, training_section
from scalesplit.report.sections.speed import speed_findings
from scalesplit.report.sections.statistics import averages_section, gradients_section

# A correction of more than this share of a step's change does much of the model's work.
LARGE_SHIFT = 0.25


def report_sections(
    study: Study, training: Training | None, extra: list[Section], solver_seconds: float | None
) -> list[Section]:
    """The summary first. `extra` sections, such as those on wind, follow the errors."""
    sections = [
        pictures.slices_section(study),
        pictures.isosurface_section(study),
        accuracy.accuracy_section(study),
        long_rollout.long_rollout_section(study.long_run, study.verdict),
        *ensemble_sections(study.ensemble),
        *family_sections(study.cases, study.statistic),
        *extra,
        spectra.spectra_section(study),
        averages_section(study),
        spectra.structure_section(study),
        gradients_section(study),
        sources.decomposition_section(study),
        sources.position_section(study),
        training_section(study, training),
    ]
    findings = [finding for section in sections for finding in section.findings]
    summary = Section("Summary", tables={"measured": _measured(study)})
    speed = speed_findings(study, solver_seconds, training.history.seconds if training else None)
    corrections = _corrections(study)
    summary.findings = [*findings, *_largest(corrections), *speed, *_evidence(study)]
    if corrections:
        summary.tables["corrections"] = Table(
            "Corrections of each step (root mean square)",
            ["for the", "channel", "size", "share of the simulation's change"],
            corrections,
        )
    return [summary, *sections]


def _corrections(study: Study) -> list[tuple[str, str, float, float]]:
    channels = study.model.channels
    kinds = {"mean": study.corrections.summary(channels)} | study.corrections.by_constraint(
        channels
    )
    return [
        (kind, name, size["per_step"] or 0.0, size["share_of_change"] or 0.0)
        for kind, sizes in kinds.items()
        for name, size in sizes.items()
    ]


def _largest(corrections: list[tuple[str, str, float, float]]) -> list[Finding]:
    if not corrections:
        return []
    kind, name, size, share = max(corrections, key=lambda row: row[-1])
    kinds = ", ".join(dict.fromkeys(row[0] for row in corrections))
    text = (
        f"Each step is corrected to keep what the data keep: {kinds}. The largest correction, for "
        f"the {kind}, moves {name} by {number(size)} a step, which is {number(100 * share)}% of "
        "the simulation's change in a step."
    )
    return [Finding("Correction", f"{number(100 * share)}% of a step", text, share > LARGE_SHIFT)]


def _evidence(study: Study) -> list[Finding]:
    data, problem = study.data, study.model.problem
    cases = splits.pairs_by_case(data, study.test_pairs).values()
    trajectories = [pairs[0].trajectory for pairs in cases]
    grids = sorted({"×".join(map(str, data.grid_of(index).shape)) for index in trajectories})
    scope = [f"{'a grid' if len(grids) == 1 else 'grids'} of {', '.join(grids)}"]
    for name in problem.varied:
        values = [data.parameters(index)[name] for index in trajectories]
        ends = dict.fromkeys(f"{end:.6g}" for end in (min(values), max(values)))
        scope.append(f"{name} {' to '.join(ends)}")
    untested = ["extents", *["parameter values"] * bool(problem.varied)]
    untested += ["forcings"] * bool(problem.forcing) + ["buildings"] * problem.has_solids
    text = (
        f"The test set is {splits.describe(study.test_pairs)} of {PurePath(data.name).name}, which "
        f"training did not see, with {' and '.join(scope)}. The model may be asked about other "
        f"{' or '.join(untested)}, but this page does not test those."
    )
    verdict = f"{len(study.one_step)} of {counted(len(study.test_pairs), 'pair')}"
    findings = [Finding("Tested on", verdict, text)]
    if study.extrapolated:
        text = " ".join(["These data lie outside what the model learned.", *study.extrapolated])
        findings.append(Finding("Extrapolation", "outside training", text, alarming=True))
    return findings


def _measured(study: Study) -> Table:
    model, first = study.model, study.segments[0]
    periodic = [name for name, wraps in zip(AXES, model.grid.periodic, strict=True) if wraps]
    networks = [
        f"{role}: {operator.settings.network.kind} network of "
        f"{sum(map(torch.numel, operator.parameters())):,} weights on "
        + "×".join(map(str, operator.grid.shape))
        for role, operator in (("Parent", model.parent), ("Child", model.child))
        if operator is not None
    ]
    rows: list[list[Cell]] = [
        ["Data", study.data.name],
        ["Test set", splits.describe(study.test_pairs)],
        ["Channels", ", ".join(model.channels)],
        [
            "Grid",
            f"{'×'.join(map(str, model.grid.shape))} = {math.prod(model.grid.shape):,} cells; "
            f"periodic along {', '.join(periodic) or 'no axis'}",
        ],
        ["One step", f"{number(model.interval)} in the data's unit of time"],
        ["Model", "; ".join(networks)],
        [
            "Rollout errors",
            f"{counted(len(study.segments), 'rollout')} of {counted(len(first), 'step')}",
        ],
        [
            "Pictures and physics",
            f"the rollout from frame {first[0].start} of trajectory {first[0].trajectory}",
        ],
        ["Long rollout", counted(study.long_run.steps, "step")],
        ["Time per frame", f"median of {counted(len(study.seconds), 'prediction')}"],
        ["Software", f"scalesplit {version('scalesplit')}, PyTorch {torch.__version__}"],
    ]
    return Table("What was measured", ["item", "value"], rows)
