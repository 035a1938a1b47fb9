"""The time of a step, and what it saves beside the user's solver."""

import math
import statistics

import torch

from scalesplit.evaluation.study import Study
from scalesplit.report.content import Finding, counted, number


def speed_findings(
    study: Study, solver_seconds: float | None, training_seconds: float | None
) -> list[Finding]:
    """`solver_seconds` is for one stored frame of the case that the pictures show."""
    if not study.seconds:
        return []
    device, seconds = study.model.device, statistics.median(study.seconds)
    hardware = (
        torch.cuda.get_device_name(device)
        if device.type == "cuda"
        else counted(torch.get_num_threads(), "CPU thread")
    )
    first = study.segments[0][0]
    frames = first.end - first.start
    span = "A frame" if frames == 1 else f"A step of {frames} frames"
    text = f"{span} takes {number(seconds)} s on {hardware}."
    findings = [Finding("Time per frame", f"{number(seconds / frames)} s", text)]
    if solver_seconds is not None:
        findings.append(against_solver(seconds / frames, solver_seconds, training_seconds))
    return findings


def against_solver(ours: float, theirs: float, training_seconds: float | None) -> Finding:
    topic, solver = "Beside your solver", f"your solver, at {number(theirs)} s a frame"
    if ours >= theirs:
        text = f"The surrogate is no faster than {solver}, so training never pays for itself."
        return Finding(topic, "no faster", text, alarming=True)
    text = f"The surrogate is {number(theirs / ours)} times faster than {solver}."
    if training_seconds is not None:
        frames = math.ceil(training_seconds / (theirs - ours))
        text += (
            f" The {number(training_seconds / 60)} minutes of training have paid for themselves "
            f"after {counted(frames, 'predicted frame')}; the time to simulate the training data "
            "is not counted."
        )
    return Finding(topic, f"{number(theirs / ours)}× faster", text)
