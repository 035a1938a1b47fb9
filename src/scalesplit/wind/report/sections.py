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
# And so is a larger error of the mean speed, place by place.
TOLERATED_ERROR = 0.25
# The surrogate beats a rival if its error is under this share of the rival's.
LEAST_GAIN = 0.95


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
            found, rival = one.agreement(quantity), one.agreement_of_reuse(quantity)
            errors = 100 * found.error, rival and 100 * rival.error
            scores = found.simulated, found.predicted, 100 * found.bias, found.hit_rate, found.fac2
            rows.append([one.trajectory, _wind(one), name, *scores, *errors])
    columns = ["trajectory", "wind", "quantity", f"{SIMULATION} (m/s)", f"{SURROGATE} (m/s)"]
    columns += ["bias (%)", "hit rate", "FAC2", "error (%)", "error of the training map (%)"]
    table = Table("Over the open ground", columns, rows)
    return Section(
        TITLE,
        notes=_method(study),
        tables={"wind_agreement": table},
        figures={"wind_maps": comparison_maps(survey, maps, title)},
        findings=[_finding(study), *_extrapolation(study)],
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
        "The error is the mean absolute difference from the simulation, place by place, over the "
        "simulation's mean. The training map is that of the training trajectory with the most "
        "similar buildings and wind, which takes no model to make.",
        f"A hit is within {statistics.HIT_TOLERANCE:.0%} of the simulation or "
        f"{statistics.ABSOLUTE_TOLERANCE:.0%} of the inflow's speed; VDI 3783-9 asks for a "
        f"hit rate of {statistics.HIT_RATE_TO_PASS}. FAC2 is the share within a factor of 2.",
    ]
    if len(times) < study.steps:
        notes.append(
            "The simulation's record is the shorter, since it holds no frame from before the "
            "start. That understates its gusts, and raises both errors."
        )
    if survey.shortfall > 0.05 * options.height:
        notes.append(
            f"The lowest level of air lies up to {survey.shortfall:.2g} m above pedestrian height. "
            "Its speeds are brought down by the logarithmic law, with a roughness length of "
            f"{options.roughness or survey.site.roughness:.2g} m (--roughness)."
        )
    if study.forecast.scene.unseen:
        notes.append("These buildings are unseen: the model was trained on others.")
    return notes


def _finding(study: WindStudy) -> Finding:
    mean, gust, deviation = (
        [case.agreement(quantity).bias for case in study.cases] for quantity in QUANTITY_NAMES
    )
    worst_mean, worst_gust = max(mean, key=abs), max(gust, key=abs)
    # Frames that training used count only where there are no others.
    scored = [case for case in study.cases if case.held_out] or study.cases
    worst = max(scored, key=lambda case: case.agreement("mean").error)
    error, rival = worst.agreement("mean").error, worst.agreement_of_reuse("mean")
    winds = f" in the worst of {len(scored)} winds" if len(scored) > 1 else ""
    verdict = f"error {error:.0%}" + (f", training map {rival.error:.0%}" if rival else "")
    text = (
        f"At pedestrian height over {study.steps} steps, the mean speed is off by {error:.1%} "
        f"place by place{winds}{'' if worst.held_out else ', on frames that training used'}. "
    )
    if rival is None:
        text += "No map of the training data is at hand to compare with. "
    else:
        text += f"Simply reusing the training data's map is off by {rival.error:.1%}. "
    # The rollout begins with the right wakes, so doing nothing may beat any training map.
    text += f"Keeping the starting frame is off by {worst.persistence_error:.1%}."
    cheapest = min(worst.persistence_error, rival.error if rival else np.inf)
    if needless := error >= LEAST_GAIN * cheapest:
        text += " The surrogate is no better than what takes no model."
    text += (
        f" Averaged over the site, the mean speed is off by {worst_mean:+.1%} and the gust speed "
        f"by {worst_gust:+.1%}."
    )
    if min(*mean, *gust) < -TOLERATED_BIAS:
        text += " The wind is understated, which is the unsafe side."
    # Where the flow is nearly steady, even a frozen field gets the gust speed nearly right.
    if smoothed := min(deviation) < -TOLERATED_SMOOTHING:
        text += f" Fluctuations are {-min(deviation):.0%} too weak."
    alarming = smoothed or max(abs(worst_mean), abs(worst_gust)) > TOLERATED_BIAS
    alarming |= error > TOLERATED_ERROR or needless
    return Finding(TITLE, verdict, text, alarming)


def _extrapolation(study: WindStudy) -> list[Finding]:
    # Remedies that name an option of `predict` would mislead here, so only the causes stay.
    causes = [problem.partition(". ")[0].rstrip(".") + "." for problem in study.exceeded]
    text = " ".join(causes)
    return [Finding("Wind extrapolation", "outside training", text, True)] if causes else []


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
                "The winds", ["trajectory", "wind", reference, "time (%)", "frames held out"], winds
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
