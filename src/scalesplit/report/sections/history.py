"""The training curves of each stage."""

from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np

from scalesplit.evaluation.study import Study
from scalesplit.report.content import Curve, Section
from scalesplit.report.plotting import panels, plot
from scalesplit.report.sections.advice import advice, how_to_go_on, late_gain
from scalesplit.training.records import History, Run

TITLES = {"parent_training": "Parent", "pretraining": "Child, pretraining", "fine_tuning": "Child"}


class Training(NamedTuple):
    """What a run's folder says of it."""

    folder: Path
    run: Run
    history: History


def training_section(study: Study, training: Training | None) -> Section:
    section = Section("Training")
    if training is None or not training.history.records:
        section.left_out = "The training history is in the run's folder; report on that folder."
        return section
    history = training.history
    stages = list(dict.fromkeys(record.stage for record in history.records))
    section.notes = [
        f"Training took {timedelta(seconds=round(history.seconds))} (h:min:s). Each stage keeps "
        "the weights with the lowest validation error."
    ]
    if "parent_training" in stages and len(stages) > 1:
        section.notes.append("The Parent's errors are on the coarse grid, unlike the Child's.")
    finding, longer = advice(late_gain(history), study.gap)
    section.findings = [finding]
    section.notes += [
        finding.text,
        "The learning rate falls to zero, so every curve ends flat, and that fall itself lowers "
        "the error. The gain of the second half therefore says whether to train for longer, and "
        "not how much that will bring. The training loss has noise added, so it cannot be "
        "compared with the validation error.",
    ]
    if longer:
        origin = study.model.specification.provenance.origin
        text, section.command = how_to_go_on(training.run, training.folder, origin)
        section.notes.append(text)
    section.figures["training"], axes = panels(2 * len(stages), len(stages), height=2.5)
    for index, stage in enumerate(stages):
        records = [record for record in history.records if record.stage == stage]
        updates = np.array([record.step for record in records])
        lines = {
            "validation": [record.validation for record in records],
            "persistence": [record.persistence for record in records],
        }
        losses = np.array([record.loss for record in records], dtype=float)
        errors = Curve("update", updates, "mean squared error", lines)
        loss = Curve("update", updates, "training loss", {"loss": losses})
        section.curves |= {f"{stage}_validation": errors, f"{stage}_loss": loss}
        plot(axes[index], errors, TITLES[stage], log="y", legend=index == 0)
        axes[len(stages) + index].sharex(axes[index])
        plot(axes[len(stages) + index], loss, legend=False)
    return section
