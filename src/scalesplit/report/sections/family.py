"""The error and a chosen statistic against the parameters of a family of cases."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from scalesplit.evaluation.driver import PERSISTENCE, SIMULATION, SURROGATE
from scalesplit.evaluation.family import HELD_OUT, MOST_CASES, CaseScore
from scalesplit.report.content import Cell, Curve, Finding, Section, Table, apart, counted, number
from scalesplit.report.plotting import STYLES, panels, plot

MOST_PARAMETERS = 4
# Wider ranges get a logarithmic axis.
WIDE = 8


def family_sections(scores: Sequence[CaseScore], statistic: str) -> list[Section]:
    if not scores:
        return []
    shared = [name for name in scores[0].parameters if all(name in s.parameters for s in scores)]
    columns = {name: np.array([score.parameters[name] for score in scores]) for name in shared}
    varied = {name: values for name, values in columns.items() if np.ptp(values) > 0}
    section = Section("Case by case", findings=_findings(scores, statistic))
    section.notes = [
        "Training saw no frame of a held-out case, which is drawn with a filled mark. The open "
        "marks are trained cases, so they do not show how the model meets a new question. Their "
        "validation frames also chose the weights, which flatters them a little.",
        f"The statistic ({statistic}) is averaged over one rollout, and the simulation's over the "
        "same frames. A short rollout has little time to go wrong, so mind the steps in the "
        f"table. At most {MOST_CASES} cases are scored on test frames, and as many on validation.",
    ]
    shown = dict(list(varied.items())[:MOST_PARAMETERS]) or {"case": np.arange(len(scores)) + 1}
    figure, axes = panels(2 * len(shown), 2, 3.4, fitted=True)
    section.figures["cases"] = figure
    for row, (name, values) in enumerate(shown.items()):
        order = np.argsort(values, kind="stable")
        cases, x = [scores[index] for index in order], values[order]
        errors = {
            SURROGATE: [case.error for case in cases],
            PERSISTENCE: [case.persistence for case in cases],
        }
        levels = {
            SIMULATION: [case.simulated for case in cases],
            SURROGATE: [case.predicted for case in cases],
        }
        held = np.array([case.role == HELD_OUT for case in cases])
        scale = "x" * bool(varied and 0 < WIDE * x[0] <= x[-1])
        for panel, key, curve, log in (
            (axes[2 * row], "error", Curve(name, x, "one-step NMSE", errors), scale + "y"),
            (axes[2 * row + 1], "statistic", Curve(name, x, statistic, levels), scale),
        ):
            lines = {**curve.lines, HELD_OUT: held.astype(int)}
            section.curves[f"{key}_by_{name}"] = Curve(name, x, curve.y_label, lines)
            # Lines would zigzag between cases that differ in another parameter too.
            _draw(panel, curve, held, log, joined=len(varied) == 1)
    roles = sorted({score.role for score in scores})
    trained = " or ".join(role for role in roles if role != HELD_OUT)
    marks = [
        Line2D([], [], color="black", marker="o", linestyle="", markerfacecolor=fill, label=text)
        for fill, text in (("black", HELD_OUT * (HELD_OUT in roles)), ("white", trained))
        if text
    ]
    figure.legend(handles=marks, loc="outside lower center", ncols=2, frameon=False)
    rows: list[list[Cell]] = [
        [
            *(index + 1, score.name, score.role, "×".join(map(str, score.shape))),
            *(f"{score.parameters[name]:.6g}" for name in varied),
            *(score.error, score.persistence, score.pairs),
            *(score.predicted, score.simulated, score.predicted - score.simulated, score.steps),
        ]
        for index, score in enumerate(scores)
    ]
    headings = ["case", "name", "scored as", "grid", *varied, "NMSE", "NMSE, persistence", "pairs"]
    headings += [f"{statistic}, {SURROGATE}", f"{statistic}, {SIMULATION}", "difference", "steps"]
    section.tables["cases"] = Table("Each case", headings, rows)
    return [section]


def _draw(panel: Axes, curve: Curve, held: np.ndarray, log: str, joined: bool) -> None:
    plot(panel, curve, log=log)
    for line, name in zip(list(panel.lines), curve.lines, strict=True):
        x, y = map(np.asarray, line.get_data())
        colour = STYLES[name][0]
        line.set(marker="", visible=joined)
        panel.scatter(x, y, 36, np.where(held, colour, "white"), edgecolors=colour, zorder=3)


def _findings(scores: Sequence[CaseScore], statistic: str) -> list[Finding]:
    topic, held = "New cases", [score for score in scores if score.role == HELD_OUT]
    if not held:
        text = "Training saw frames of every case, so nothing here tests the model on a new one."
        return [Finding(topic, "not tested", text)]
    worst = max(held, key=lambda score: score.error / (score.persistence or np.inf))
    which = "The held-out case" if len(held) == 1 else f"The worst of {len(held)} held-out cases"
    predicted, simulated = apart(worst.predicted, worst.simulated)
    text = (
        f"{which}, {worst.name}, has a one-step NMSE of {number(worst.error)}, against "
        f"persistence's {number(worst.persistence)}. Over {counted(worst.steps, 'step')} its "
        f"{statistic} is {predicted}, against the simulation's {simulated}."
    )
    alarming = not (worst.error <= worst.persistence and np.isfinite(worst.predicted))
    return [Finding(topic, f"{len(held)} held out", text, alarming)]
