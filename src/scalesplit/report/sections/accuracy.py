"""Errors by channel and step, and how long a rollout stays correlated."""

import math

import numpy as np

from scalesplit.evaluation.driver import MEASURES, PERSISTENCE, SURROGATE
from scalesplit.evaluation.study import GAIN, Study
from scalesplit.report.content import Cell, Curve, Finding, Section, Table, counted, number
from scalesplit.report.plotting import GREY, panels, plot

LABELS = {"nmse": "NMSE", "nrmse": "NRMSE", "vrmse": "VRMSE", "correlation": "correlation"}
THRESHOLDS = (0.9, 0.8)
# More channels than this are in the tables and curves only.
MOST_PANELS = 12


def steps_above(correlations: np.ndarray, threshold: float) -> int:
    """How many steps pass before the correlation first falls to `threshold`."""
    return int(np.cumprod(correlations > threshold).sum())


def accuracy_section(study: Study) -> Section:
    section = Section("Errors by channel and step")
    section.notes = [
        "Persistence repeats the first frame. The Parent alone is the coarse model, rolled out by "
        "itself and interpolated to the fine grid."
        if len(study.methods) > 2
        else "Persistence repeats the first frame.",
        "NMSE divides the squared error by the truth's mean square, which flatters a channel with "
        "a large mean; NRMSE is its root. VRMSE, The Well's measure, divides by the variance, so "
        "predicting the mean scores 1. Only fluid cells count. Lines end at a divergence.",
    ]
    channels, methods = study.model.channels, study.methods
    steps = np.arange(1, study.rollouts.shape[1] + 1)
    means = study.rollouts.nanmean(-1).nanmean(0).numpy()
    by_channel = study.rollouts.nanmean(0).numpy()

    section.figures["errors"], axes = panels(len(MEASURES), columns=4)
    for index, (measure, panel) in enumerate(zip(MEASURES, axes, strict=True)):
        label = LABELS[measure]
        lines = dict(zip(methods, means[:, index].T, strict=True))
        section.curves[measure] = Curve("step", steps, f"{label}, mean of channels", lines)
        plot(panel, section.curves[measure], log="y" * (measure == "nmse"), legend=index == 0)
        lines = {
            f"{method}: {channel}": by_channel[:, index, row, column]
            for column, channel in enumerate(channels)
            for row, method in enumerate(methods)
        }
        section.curves[f"{measure}_by_channel"] = Curve("step", steps, label, lines)
    for threshold in THRESHOLDS:
        axes[-1].axhline(threshold, color=GREY, linewidth=0.5)

    section.figures["errors_by_channel"], axes = panels(min(len(channels), MOST_PANELS), 4, 2.5)
    for index, panel in enumerate(axes):
        lines = dict(zip(methods, by_channel[:, MEASURES.index("vrmse"), :, index].T, strict=True))
        plot(panel, Curve("step", steps, "VRMSE", lines), channels[index], legend=index == 0)

    columns = [f"{LABELS[measure]}, {method}" for measure in MEASURES[:3] for method in methods]
    for name, title, table in (
        ("one_step_errors", "After one step", study.one_step),
        (
            "rollout_errors",
            f"Mean over {counted(len(steps), 'step')}",
            study.rollouts.flatten(0, 1),
        ),
    ):
        rows: list[list[Cell]] = [
            [channel, *table[:, :3, :, index].nanmean(0).flatten().tolist()]
            for index, channel in enumerate(channels)
        ]
        rows.append(["mean", *table[:, :3].nanmean(-1).nanmean(0).flatten().tolist()])
        section.tables[name] = Table(title, ["channel", *columns], rows)

    correlations = dict(zip(methods, means[:, MEASURES.index("correlation")].T, strict=True))
    section.tables["correlated_steps"] = Table(
        f"Steps that stay correlated, of {len(steps)} compared",
        ["method", *(f"above {threshold}" for threshold in THRESHOLDS)],
        [
            [method, *(steps_above(values, threshold) for threshold in THRESHOLDS)]
            for method, values in correlations.items()
        ],
    )
    one_step = study.one_step[:, 0].nanmean(-1).nanmean(0).tolist()
    section.findings = [_against_persistence("After one step", *one_step[:2])]
    section.findings += _weakest_channel(study)
    if len(steps) > 1:
        span = f"Over {len(steps)} steps"
        section.findings.append(_against_persistence(span, *means[:, 0, :2].mean(0).tolist()))
    ours, theirs = correlations[SURROGATE], correlations[PERSISTENCE]
    section.findings.append(
        Finding(
            f"Correlated above {THRESHOLDS[0]}",
            _horizon(ours, THRESHOLDS[0]),
            f"Correlation with the simulation stays {_horizons(ours)}. With persistence it stays "
            f"{_horizons(theirs)}.",
            alarming=steps_above(ours, THRESHOLDS[0]) < max(steps_above(theirs, THRESHOLDS[0]), 1),
        )
    )
    return section


def _against_persistence(span: str, error: float, persistence: float) -> Finding:
    if math.isinf(error):
        return Finding(span, "diverged", f"{span}, the surrogate diverged.", alarming=True)
    figures = f"(NMSE {number(error)} against {number(persistence)})"
    baseline = "persistence, which repeats the first frame"
    if not error <= GAIN * persistence:
        text = f"{span}, the surrogate is no better than {baseline} {figures}."
        return Finding(span, "no gain", text, alarming=True)
    factor = number(persistence / error) if error else "∞"
    text = f"{span}, the error is {factor} times smaller than that of {baseline} {figures}."
    return Finding(span, f"{factor}× less error", text)


def _weakest_channel(study: Study) -> list[Finding]:
    """The mean over channels hides one whose NMSE is small only because its mean is large."""
    errors, persistence = study.one_step[:, 0, :2].nanmean(0)
    shares = (errors / persistence).nan_to_num(0, 0)
    if len(shares) < 2 or not shares.any():
        return []
    (worst, best), names = (int(shares.argmax()), int(shares.argmin())), study.model.channels
    text = (
        f"The one-step error is {number(float(shares[worst]))} of persistence's for "
        f"{names[worst]}, which gains least, and {number(float(shares[best]))} for {names[best]}, "
        "which gains most."
    )
    return [Finding("Weakest channel", names[worst], text, bool(shares[worst] > GAIN))]


def _horizon(correlations: np.ndarray, threshold: float) -> str:
    steps = steps_above(correlations, threshold)
    return "at least " * (steps == len(correlations)) + counted(steps, "step")


def _horizons(correlations: np.ndarray) -> str:
    return " and ".join(
        f"above {threshold} for {_horizon(correlations, threshold)}" for threshold in THRESHOLDS
    )
