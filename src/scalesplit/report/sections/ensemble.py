"""An ensemble's spread beside the error of its mean."""

import numpy as np

from scalesplit.evaluation.ensemble import MEMBERS, Ensemble
from scalesplit.report.content import Curve, Finding, Section, counted, number
from scalesplit.report.plotting import GREY, panels, plot

# The range of the spread over the error within which an ensemble knows its error.
LOWEST, HIGHEST = 0.8, 1.2


def ensemble_sections(ensemble: Ensemble | None) -> list[Section]:
    if ensemble is None:
        return []
    section = Section("Spread of an ensemble")
    spread, error = ensemble.spread_and_error()
    if not (len(error) and (error > 0).all()):
        section.left_out = "The members diverged at once, or their mean has no error."
        return [section]
    ratios, steps = spread / error, np.arange(1, len(error) + 1)
    verdict = "too wide" if ratios.max() > HIGHEST else "honest"
    verdict = "too narrow" if ratios.min() < LOWEST else verdict
    span = " to ".join(dict.fromkeys(f"{end:.2f}" for end in (ratios.min(), ratios.max())))
    text = (
        f"Over {counted(len(steps), 'step')}, an ensemble's spread is {span} times the error of "
        f"its mean; from {number(LOWEST)} to {number(HIGHEST)} it would be a fair guide to that."
    )
    section.findings = [Finding("Ensemble's spread", verdict, text, verdict != "honest")]
    section.notes = [
        text,
        f"{MEMBERS} members with different seeds run beside each scored rollout. Their variance is "
        f"multiplied by {MEMBERS + 1}/{MEMBERS}, which makes the ratio 1 for a perfect ensemble of "
        "that size. Each channel counts in units of its own standard deviation.",
    ]
    lines = {"error of the mean": error, "spread": spread}
    section.curves = {
        "ensemble": Curve("step", steps, "rms / standard deviation", lines),
        "spread_over_error": Curve("step", steps, "spread / error", {"surrogate": ratios}),
    }
    section.figures["ensemble"], axes = panels(2)
    axes[1].axhspan(LOWEST, HIGHEST, color=GREY, alpha=0.15, linewidth=0)
    for panel, curve in zip(axes, section.curves.values(), strict=True):
        plot(panel, curve, legend=panel is axes[0])
        panel.set_ylim(bottom=0)
    return [section]
