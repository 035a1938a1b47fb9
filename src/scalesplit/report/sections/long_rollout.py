"""The evidence for the verdict: each statistic of the long rollout beside the simulation's."""

import itertools

import numpy as np
from matplotlib.axes import Axes

from scalesplit.evaluation.driver import SIMULATION, SURROGATE
from scalesplit.evaluation.verdict.comparison import STANDARD_ERRORS, Comparison
from scalesplit.evaluation.verdict.judgement import Verdict
from scalesplit.evaluation.verdict.long_run import LongRun
from scalesplit.evaluation.verdict.signature import ENERGY, ENSTROPHY, VARIANCE
from scalesplit.grid.grid import AXES
from scalesplit.report.content import Cell, Curve, Section, Table, apart, counted, number
from scalesplit.report.plotting import GREY, panels, plot
from scalesplit.report.sections.verdict import named, place_of, verdict_findings

# Of the quantities that change with time, and of those that lie along an axis.
MOST_SERIES, MOST_PROFILES = 3, 6
LOWEST, HIGHEST = "lowest allowed", "highest allowed"


def long_rollout_section(run: LongRun, verdict: Verdict) -> Section:
    section = Section("Long rollout", findings=verdict_findings(run, verdict))
    section.notes = [section.findings[0].text]
    if not run.comparisons:
        return section
    section.notes += [_reference(run), _method(run)]
    topics = ENERGY, ENSTROPHY, VARIANCE
    series = [one for topic in topics for one in run.comparisons if one.quantity.topic == topic]
    profiles = [
        one for one in run.comparisons if one.quantity.axis and np.isfinite(one.simulated[-1]).any()
    ]
    profiles.sort(key=lambda one: -one.misses[-1].max())
    for name, chosen, most, curve_of in (
        ("long_rollout", series, MOST_SERIES, _over_time),
        ("long_rollout_profiles", profiles, MOST_PROFILES, _along_its_axis),
    ):
        curves = [curve_of(run, one) for one in chosen]
        for one, curve in zip(chosen, curves, strict=True):
            words = "long", one.quantity.topic.name, one.quantity.subject, one.quantity.axis
            section.curves[" ".join(words).strip().replace(" ", "_")] = curve
        if curves:
            section.figures[name], axes = panels(len(curves[:most]))
            for panel, one, curve in zip(axes, chosen, curves, strict=False):
                _draw(panel, one, curve, legend=panel is axes[0])
    section.tables["verdict"] = _table(run)
    if run.constraints:
        section.tables["constraints"] = Table(
            "Constraints that the data obey: how far each is off, without units",
            ["constraint", "step", SURROGATE, SIMULATION, "imposed by the model", "outcome"],
            [
                [
                    name,
                    step,
                    one.value,
                    one.data,
                    "yes" if one.held else "no",
                    "kept" if one.kept else "broken",
                ]
                for name, (step, one) in run.constraints.items()
            ],
        )
    return section


def _reference(run: LongRun) -> str:
    reference, first = run.reference, run.chain[0]
    start = f"The rollout starts from frame {first.start} of trajectory {first.trajectory}"
    if not reference.is_steady:
        return (
            f"{start} and is compared with the simulation at the same times. Training may have "
            "seen those frames, so this is no test of single frames."
        )
    return (
        f"{start}. It is compared with the mean of {counted(len(reference.settled), 'frame')} of "
        "that trajectory, including any that trained the model. They are worth about "
        f"{reference.independent_frames:.0f} independent frames."
    )


def _method(run: LongRun) -> str:
    return (
        "At each step, every statistic is averaged over the later half of the steps so far. It "
        f"may differ from the simulation's by its tolerance and {STANDARD_ERRORS} standard errors "
        "of sampling, added in quadrature; the grey bands show that range. The model is trusted up "
        "to the start of the first window that fails. The spectra and profiles drawn are those "
        "that fit worst. A value too small to matter is shown as the least that does."
    )


def _band(one: Comparison) -> tuple[np.ndarray, np.ndarray]:
    return one.natural(one.simulated - one.allowed), one.natural(one.simulated + one.allowed)


def _over_time(run: LongRun, one: Comparison) -> Curve:
    steps, (low, high) = np.array(list(run.signatures)), _band(one)
    judged = {SIMULATION: one.natural(one.simulated), SURROGATE: one.natural(one.predicted)}
    lines = {
        name: np.interp(steps, one.steps, values[:, 0], right=np.nan)
        for name, values in (judged | {LOWEST: low, HIGHEST: high}).items()
    }
    lines["single frames"] = run.series(one.quantity)
    return Curve("step", steps, one.quantity.topic.name, lines)


def _along_its_axis(run: LongRun, one: Comparison) -> Curve:
    (low, high), axis = _band(one), one.quantity.axis
    lines = {SIMULATION: one.natural(one.simulated), SURROGATE: one.natural(one.predicted)}
    last = {name: table[-1] for name, table in (lines | {LOWEST: low, HIGHEST: high}).items()}
    return Curve(axis, run.reference.signer.places[axis], one.quantity.topic.name, last)


def _draw(panel: Axes, one: Comparison, curve: Curve, legend: bool) -> None:
    lines, axis, last = dict(curve.lines), one.quantity.axis, one.steps[-1]
    band = lines.pop(LOWEST), lines.pop(HIGHEST)
    panel.fill_between(curve.x, *band, color=GREY, alpha=0.2, linewidth=0)
    title = one.quantity.subject + f", steps {last // 2 + 1} to {last}" * bool(axis)
    log = "" if axis in AXES else "xy"
    plot(panel, Curve(curve.x_label, curve.x, curve.y_label, lines), title, log=log, legend=legend)
    if not axis:
        panel.lines[-1].set(linewidth=0.6)


def _table(run: LongRun) -> Table:
    """For each topic, the number that fits worst in the last window."""

    def topic(one: Comparison) -> str:
        return one.quantity.topic.name

    order = list(dict.fromkeys(map(topic, run.comparisons)))
    ranked = sorted(run.comparisons, key=lambda one: order.index(topic(one)))
    rows: list[list[Cell]] = []
    for _, group in itertools.groupby(ranked, topic):
        members = [one for one in group if np.isfinite(one.simulated[-1]).any()]
        if not members:
            continue
        worst = max(members, key=lambda one: one.misses[-1].max())
        place = int(np.where(np.isfinite(worst.simulated[-1]), worst.misses[-1], -1).argmax())
        ours, theirs, error, allowed = (float(table[-1, place]) for table in worst[2:])
        if worst.quantity.topic.is_ratio:
            values = [number(float(np.exp(value))) for value in (ours, theirs)]
            sizes = [f"{error:.1%}", f"× {np.exp(allowed):.2f}"]
        else:
            values, sizes = (
                apart(ours, theirs, theirs + allowed)[:2],
                [number(error), f"± {number(allowed)}"],
            )
        steps = [one.steps[one.first_miss] for one in members if one.first_miss is not None]
        outcome = f"fails by step {min(steps)}" if steps else "passes"
        rows.append([named(worst.quantity), place_of(run, worst, place), *values, *sizes, outcome])
    last = run.comparisons[0].steps[-1]
    columns = ["statistic", "where", SURROGATE, SIMULATION, "sampling error", "allowed", "outcome"]
    return Table(f"The worst fit of each kind over steps {last // 2 + 1} to {last}", columns, rows)
