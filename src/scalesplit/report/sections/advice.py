"""Whether more time or more data would help, and the command that trains for longer."""

import math
import shlex
from pathlib import Path
from typing import Any

import numpy as np

from scalesplit.data.options import ReadOptions, parse_options
from scalesplit.evaluation.overfitting import Gap
from scalesplit.report.content import Finding, counted, number
from scalesplit.training.recipes.recipe import parse_assignment
from scalesplit.training.records import History, Run

# Validation errors this many times those of training mean that the model has learned its frames.
OVERFITTED = 1.25
# The second half of a stage has gained something if it took this share off the error.
GAIN = 0.05
FEWEST_RECORDS = 4


def late_gain(history: History) -> float | None:
    """The share by which the second half of the last stage's updates lowered the validation error.

    The slope at the very end says nothing, because the learning rate is zero there.
    """
    records = [record for record in history.records if record.stage == history.records[-1].stage]
    middle = records[-1].step / 2
    early = [record.validation for record in records if 0 < record.step <= middle]
    late = [record.validation for record in records if record.step > middle]
    if len(records) < FEWEST_RECORDS or not early or not min(early):
        return None
    return 1 - min(late) / min(early)


def advice(gain: float | None, gap: Gap | None) -> tuple[Finding, bool]:
    """The finding, and whether it is worth training for longer."""
    if gain is None:
        evidence = ["The run made too few updates to show a trend."]
    else:
        change = f"lowered the validation error by {gain:.0%}" if gain > 0 else "gained nothing"
        evidence = [f"The second half of the last stage {change}."]
    overfitted = False
    if gap is not None:
        excess = gap.validation / gap.training
        overfitted = math.log(excess) > max(math.log(OVERFITTED), 2 * gap.standard_error)
        evidence.append(
            f"The one-step error is {number(gap.training)} of persistence's on training frames and "
            f"{number(gap.validation)} on validation frames ({counted(gap.pairs, 'pair')} of each)."
        )
    improving = gain is None or gain >= GAIN
    if overfitted and improving and gain is not None:
        verdict, text = "more data first", "More data would help, and more time may."
    elif overfitted:
        verdict, text = "more data", "More data would help; more time would not."
    elif improving:
        verdict, text = "more time", "More time would probably help."
    else:
        verdict, text = "neither", "More time would do little for this network."
    if gap is None:
        verdict = "not more time" if verdict == "neither" else verdict
        text += " Whether more data would help is measured only on the run's own data."
    elif not overfitted:
        text += " Nothing shows that it lacks data."
    finding = Finding("What would help", verdict, " ".join([text, *evidence]))
    return finding, improving and (gain is not None or not overfitted)


def how_to_go_on(run: Run, folder: Path, origin: dict[str, Any] | None) -> tuple[str, str | None]:
    """A sentence, and the command that it introduces if the run's own can be written out."""
    request = run.request
    if run.minutes is None or any(
        stage.steps or stage.epochs for stage in run.recipe.stages.values()
    ):
        return (
            "This run's length is a number of updates. To go on from its weights, train into a new "
            f"folder with --init {shlex.quote(str(folder))}.",
            None,
        )
    minutes = f"{2 * run.minutes:.6g}"
    text = (
        f"To go on from this run, repeat your train command with --minutes {minutes}, which counts "
        f"the {run.minutes:.6g} already spent. The network keeps its size; a new run of that "
        "length may choose a larger one."
    )
    # A setting from Python or a recipe file is stored as a value, which no typed text equals.
    typed = all(
        parse_assignment(f"key={_typed(value)}")[1] == value for value in request.settings.values()
    )
    if origin is None or request.init is not None or not typed:
        return text, None
    reading = parse_options({key: value for key, value in origin.items() if key != "path"})
    words = ["scalesplit", "train", origin["path"], "--out", str(folder), "--minutes", minutes]
    for name, usual in (("recipe", "default"), ("prefer", "balance"), ("seed", 0)):
        words += [f"--{name}", str(getattr(request, name))] * (getattr(request, name) != usual)
    for key, value in request.settings.items():
        words += ["--set", f"{key}={_typed(value)}"]
    return text, shlex.join([*words, *_reading_flags(reading)])


def _reading_flags(options: ReadOptions) -> list[str]:
    words = []
    for name, value in options.model_dump(mode="json", exclude_defaults=True).items():
        flag = f"--{name.replace('_', '-')}"
        if isinstance(value, dict):
            words += [f"{flag[:-1]}={key}={_typed(entry)}" for key, entry in value.items()]
        elif name == "periodic":
            words.append(f"{flag}={''.join(np.compress(value, list('xyz'))) or 'none'}")
        elif name in ("frames", "box"):
            spans = [value] if name == "frames" else value
            ends = [["" if end is None else str(end) for end in span] for span in spans]
            words.append(f"{flag}={','.join(map(':'.join, ends))}")
        else:
            words.append(flag if value is True else f"{flag}={_typed(value)}")
    return words


def _typed(value: Any) -> str:
    return ",".join(map(_typed, value)) if isinstance(value, list | tuple) else str(value)
