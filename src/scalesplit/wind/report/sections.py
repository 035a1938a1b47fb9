"""The wind at pedestrian height and its comfort classes, in words, tables and maps."""

import numpy as np

from scalesplit.evaluation.driver import SIMULATION, SURROGATE
from scalesplit.grid.grid import AXES
from scalesplit.report.content import Cell, Finding, Section, Table
from scalesplit.wind.report.maps import class_maps, comparison_maps
from scalesplit.wind.report.probes import probe_section
from scalesplit.wind.rollouts import statistics
from scalesplit.wind.rollouts.options import WindOptions
from scalesplit.wind.rollouts.statistics import WindStatistics
from scalesplit.wind.rollouts.study import Case, WindStudy

TITLE = "Wind at pedestrian height"
QUANTITY_NAMES = {"mean": "mean speed", "gust": "gust speed", "deviation": "standard deviation"}
# Biases beyond these are called out: of the speeds, and of their standard deviation.
TOLERATED_BIAS, TOLERATED_SMOOTHING = 0.10, 0.5


def wind_sections(study: WindStudy) -> list[Section]:
    for case in study.cases:
        if case.predicted is None:
            reason = f"No wind statistics for trajectory {case.trajectory}. {case.failure}"
            return [
                Section(TITLE, left_out=reason, findings=[Finding(TITLE, "diverges", reason, True)])
            ]
    return [_pedestrian_wind(study), _comfort(study), probe_section(_sources(study.cases[0]))]


def _sources(case: Case) -> dict[str, WindStatistics]:
    assert case.predicted is not None
    return {SIMULATION: case.simulated, SURROGATE: case.predicted}


def _wind(case: Case) -> str:
    return f"from {round(case.inflow.direction) % 360}°"


def _telling_threshold(exceedance: np.ndarray, options: WindOptions) -> tuple[int, str]:
    """The threshold whose map varies most, and that map's label."""
    index = int(np.nanstd(exceedance, (1, 2)).argmax())
    return index, f"time over {options.thresholds[index]:g} m/s (%)"


def _pedestrian_wind(study: WindStudy) -> Section:
    survey, case, options = study.survey, study.cases[0], study.survey.options
    simulated, predicted = _sources(case).values()
    index, over = _telling_threshold(simulated.exceedance, options)
    maps = {
        "mean speed (m/s)": (simulated.mean, predicted.mean),
        "gust speed (m/s)": (simulated.gust, predicted.gust),
        over: (100 * simulated.exceedance[index], 100 * predicted.exceedance[index]),
    }
    title = f"{options.height:g} m above the ground; wind {_wind(case)}, this wind only"
    rows: list[list[Cell]] = []
    for one in study.cases:
        for quantity, name in QUANTITY_NAMES.items():
            found = one.agreement(quantity)
            rows.append([one.trajectory, _wind(one), name, *found._replace(bias=100 * found.bias)])
    columns = ["trajectory", "wind", "quantity", f"{SIMULATION} (m/s)", f"{SURROGATE} (m/s)"]
    table = Table("Over the open ground", [*columns, "bias (%)", "hit rate", "FAC2"], rows)
    return Section(
        TITLE,
        notes=_method(study),
        tables={"wind_agreement": table},
        figures={"wind_maps": comparison_maps(survey, maps, title)},
        findings=[_finding(study)],
    )


def _method(study: WindStudy) -> list[str]:
    survey, case, options = study.survey, study.cases[0], study.survey.options
    times = case.simulated.times
    ground = "Grey is buildings." if survey.flat else "The maps follow terrain and roofs."
    notes = [
        f"The surrogate ran {study.steps} steps from frame {case.start} of trajectory "
        f"{case.trajectory}, with the inflow {'free' if options.inflow is None else 'held'}. The "
        f"simulation's statistics are of {len(times)} frames, times {times[0]:.4g} to "
        f"{times[-1]:.4g}. Short records are noisy; --wind-steps lengthens them.",
        f"The vertical is {AXES[survey.site.up]}, and values are read as metres and m/s. {ground} "
        f"A gust is the mean plus {options.peak_factor:g} standard deviations.",
        f"A hit is within {statistics.HIT_TOLERANCE:.0%} of the simulation or "
        f"{statistics.ABSOLUTE_TOLERANCE:.0%} of the inflow's speed; VDI 3783-9 asks for a "
        f"hit rate of {statistics.HIT_RATE_TO_PASS}. FAC2 is the share within a factor of 2.",
    ]
    if len(times) < study.steps:
        notes.append("The simulation's record is the shorter, which understates its gusts.")
    if survey.shortfall > 0.05 * options.height:
        notes.append(
            f"The lowest cells are centred up to {survey.shortfall:.2g} m above pedestrian height; "
            "their speeds stand in."
        )
    if not study.seen_buildings:
        notes.append("These buildings are unseen: the model was trained on others.")
    return notes


def _finding(study: WindStudy) -> Finding:
    mean, gust, deviation = (
        [case.agreement(quantity).bias for case in study.cases] for quantity in QUANTITY_NAMES
    )
    worst_mean, worst_gust = max(mean, key=abs), max(gust, key=abs)
    winds = f" in the worst of {len(study.cases)} winds" if len(study.cases) > 1 else ""
    if seen := sum(not case.held_out for case in study.cases):
        winds += f", {'partly ' * (seen < len(study.cases))}on frames that training used"
    text = (
        f"At pedestrian height over {study.steps} steps, the mean speed is off by "
        f"{worst_mean:+.1%} and the gust speed by {worst_gust:+.1%}{winds}."
    )
    if min(*mean, *gust) < -TOLERATED_BIAS:
        text += " The wind is understated, which is the unsafe side."
    # Where the flow is nearly steady, even a frozen field gets the gust speed nearly right.
    if smoothed := min(deviation) < -TOLERATED_SMOOTHING:
        text += f" Fluctuations are {-min(deviation):.0%} too weak."
    alarming = smoothed or max(abs(worst_mean), abs(worst_gust)) > TOLERATED_BIAS
    return Finding(TITLE, f"gusts {worst_gust:+.0%}", text, alarming)


def _comfort(study: WindStudy) -> Section:
    survey, climate, options = study.survey, study.climate, study.survey.options
    speeds = {
        source: [_sources(case)[source].effective for case in study.cases]
        for source in (SIMULATION, SURROGATE)
    }
    classes = {source: climate.classes(maps, options.comfort) for source, maps in speeds.items()}
    names, error = options.comfort.names, classes[SURROGATE] - classes[SIMULATION]
    shares: list[list[Cell]] = [
        [name, *(100 * survey.mean(found == index) for found in classes.values())]
        for index, name in enumerate(names)
    ]
    winds: list[list[Cell]] = [
        [
            case.trajectory,
            _wind(case),
            case.inflow.speed,
            100 * weight,
            "yes" if case.held_out else "no",
        ]
        for case, weight in zip(study.cases, climate.weights, strict=True)
    ]
    reference = f"inflow at {options.reference_height:g} m (m/s)"
    section = Section(
        "Wind comfort",
        notes=[
            f"A place has the calmest class whose speed it exceeds at most {options.exceedance:g}% "
            f"of the time, by the worse of its mean speed and its gust speed divided by "
            f"{options.gust_ratio:g}. This is a screening, not a planning study.",
            f"The surrogate gives the simulation's class on {survey.mean(error == 0):.0%} of the "
            f"open ground, and too calm a class on {survey.mean(error < 0):.0%}.",
        ],
        tables={
            "comfort_classes": Table(
                f"Share of the open ground, {climate.scope}",
                ["class", *(f"{source} (%)" for source in classes)],
                shares,
            ),
            "comfort_winds": Table(
                "The winds", ["trajectory", "wind", reference, "time (%)", "held out"], winds
            ),
        },
        figures={"comfort_maps": class_maps(survey, classes, names, f"Comfort, {climate.scope}")},
    )
    if options.rose is None:
        section.notes.append(
            "These classes hold for this wind only; --wind-rose weights all winds."
        )
        return section
    if not any(sector.has_speeds for part in climate.sectors for sector in part):
        section.notes.append("The wind rose gives no speeds, so each wind blows as simulated.")
    simulated, predicted = (climate.exceedance(one, options.thresholds) for one in speeds.values())
    index, label = _telling_threshold(simulated, options)
    section.figures["comfort_exceedance"] = comparison_maps(
        survey,
        {label: (100 * simulated[index], 100 * predicted[index])},
        f"Exceedance, {climate.scope}",
    )
    return section
