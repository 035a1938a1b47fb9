"""Whether a long rollout stays bounded, and keeps the simulation's activity."""

import numpy as np

from scalesplit.data.fields import VELOCITY
from scalesplit.evaluation.driver import SIMULATION, SURROGATE
from scalesplit.evaluation.stability import LEVELS
from scalesplit.evaluation.study import Study
from scalesplit.report.content import Curve, Finding, Section, counted, number
from scalesplit.report.plotting import STYLES, padded, panels, plot

# The enstrophy has drifted once it lies this factor outside all that the simulation showed.
ENSTROPHY_FACTOR = 2.0
STABLE, DRIFTS, DIVERGES = "stable", "drifts", "diverges"


def stability_section(study: Study) -> Section:
    verdict, text = _verdict(study)
    finding = Finding("Long rollout", verdict, text, alarming=verdict != STABLE)
    section = Section(finding.topic, findings=[finding])
    limits = " or ".join(
        f"its {level} by a factor of {factor:g}" for level, factor in LEVELS.items()
    )
    section.notes = [
        text,
        f"A rollout drifts once it leaves the range that the simulation covers in its "
        f"{counted(len(study.segments[0]), 'step')}: a channel in {limits}, or the enstrophy by a "
        f"factor of {ENSTROPHY_FACTOR:g}. A flow that decays or grows by itself therefore drifts "
        "too. Lines are means over channels, and bands span the channels.",
    ]
    steps = np.arange(1, study.long_steps + 1)
    section.figures["stability"], axes = panels(len(LEVELS))
    for index, (level, panel) in enumerate(zip(LEVELS, axes, strict=True)):
        label = f"{level} / simulation's"
        means, lines = {}, {}
        for source in (SIMULATION, SURROGATE):
            ratios = padded(study.stability.ratios(source)[:, index], len(steps))
            for channel, values in zip(study.model.channels, ratios.T, strict=True):
                lines[f"{source}: {channel}"] = values
            known = np.ma.masked_invalid(ratios)
            means[source] = known.mean(1).filled(np.nan)
            low, high = known.min(1).filled(np.nan), known.max(1).filled(np.nan)
            panel.fill_between(steps, low, high, color=STYLES[source][0], alpha=0.15, linewidth=0)
        section.curves[level.replace(" ", "_")] = Curve("step", steps, label, lines)
        plot(panel, Curve("step", steps, "÷ simulation's mean", means), level.capitalize())
        panel.set_ylim(bottom=0)
    return section


def _verdict(study: Study) -> tuple[str, str]:
    length = counted(study.long_steps, "step")
    if (step := study.stability.diverged_at) is not None:
        return DIVERGES, f"Long rollouts are not stable: one diverged at step {step}."
    if study.rollouts.isinf()[:, :, 0, 0].any():
        return DIVERGES, f"Long rollouts are not stable: one lasted {length}, but another diverged."
    bounded = f"A rollout of {length} stays bounded, but drifts"
    if drift := study.stability.drift():
        return DRIFTS, (
            f"{bounded}: the {drift.level} of {study.model.channels[drift.channel]} leaves the "
            f"simulation's range at step {drift.step}, and ends at {number(drift.final_ratio)} "
            "times its mean."
        )
    theirs, ours = (
        [entry.enstrophy for entry in study.physics.averages.get((VELOCITY, source), {}).values()]
        for source in (SIMULATION, SURROGATE)
    )
    if theirs and min(theirs) > 0:
        ratio = f"the enstrophy ends at {number(ours[-1] / np.mean(theirs))} times the simulation's"
        if min(ours) < min(theirs) / ENSTROPHY_FACTOR:
            return DRIFTS, f"{bounded}: it loses its small scales, and {ratio}."
        if max(ours) > max(theirs) * ENSTROPHY_FACTOR:
            return DRIFTS, f"{bounded}: it gathers small-scale noise, and {ratio}."
        return STABLE, f"A rollout of {length} is stable: no channel drifts, and {ratio}."
    return STABLE, f"A rollout of {length} is stable: no channel leaves the simulation's range."
