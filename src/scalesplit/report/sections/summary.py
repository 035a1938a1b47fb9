"""What the top of the page says, and the order of all that follows."""

import math
import statistics
from importlib.metadata import version
from pathlib import PurePath

import torch

from scalesplit.data import splits
from scalesplit.evaluation.study import Study
from scalesplit.grid.grid import AXES
from scalesplit.report.content import Cell, Finding, Section, Table, counted, number
from scalesplit.report.sections import accuracy, long_rollout, pictures, sources, spectra
from scalesplit.report.sections.history import training_section
from scalesplit.report.sections.statistics import averages_section, gradients_section
from scalesplit.training.records import History


def report_sections(study: Study, history: History | None, extra: list[Section]) -> list[Section]:
    """The summary first. `extra` sections, such as those on wind, follow the errors."""
    sections = [
        pictures.slices_section(study),
        pictures.isosurface_section(study),
        accuracy.accuracy_section(study),
        long_rollout.stability_section(study),
        *extra,
        spectra.spectra_section(study),
        averages_section(study),
        spectra.structure_section(study),
        gradients_section(study),
        sources.decomposition_section(study),
        sources.position_section(study),
        training_section(history),
    ]
    findings = [finding for section in sections for finding in section.findings]
    summary = Section("Summary", tables={"measured": _measured(study)})
    summary.findings = [*findings, *_speed(study), _evidence(study)]
    return [summary, *sections]


def _speed(study: Study) -> list[Finding]:
    if not study.seconds:
        return []
    device = study.model.device
    hardware = (
        torch.cuda.get_device_name(device)
        if device.type == "cuda"
        else counted(torch.get_num_threads(), "CPU thread")
    )
    seconds = f"{number(statistics.median(study.seconds))} s"
    return [Finding("Time per frame", seconds, f"A frame takes {seconds} on {hardware}.")]


def _evidence(study: Study) -> Finding:
    return Finding(
        "Tested on",
        f"{len(study.one_step)} of {counted(len(study.test_pairs), 'pair')}",
        f"The test set is {splits.describe(study.test_pairs)} of {PurePath(study.data.name).name}, "
        "which training did not see. Other flows, forcings or grids are not tested.",
    )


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
        ["One step", f"{number(model.interval)} time units of the data"],
        ["Model", "; ".join(networks)],
        [
            "Rollout errors",
            f"{counted(len(study.segments), 'rollout')} of {counted(len(first), 'step')}",
        ],
        [
            "Pictures and physics",
            f"the rollout from frame {first[0].start} of trajectory {first[0].trajectory}, "
            f"continued to {counted(study.long_steps, 'step')}",
        ],
        ["Time per frame", f"median of {counted(len(study.seconds), 'prediction')}"],
        ["Software", f"scalesplit {version('scalesplit')}, PyTorch {torch.__version__}"],
    ]
    return Table("What was measured", ["item", "value"], rows)
