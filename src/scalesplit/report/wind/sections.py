"""The wind at pedestrian height and its comfort classes, in words, tables and maps."""

from scalesplit.data.dataset import Dataset
from scalesplit.errors import ScaleSplitError
from scalesplit.evaluation.wind import statistics
from scalesplit.evaluation.wind.options import WindOptions
from scalesplit.evaluation.wind.statistics import WindStatistics
from scalesplit.evaluation.wind.study import Case, WindStudy, study_wind
from scalesplit.grid.grid import AXES
from scalesplit.report.content import Cell, Section, Table
from scalesplit.report.plotting import SIMULATION, SURROGATE
from scalesplit.report.wind.maps import class_maps, comparison_maps
from scalesplit.report.wind.probes import probe_section
from scalesplit.surrogate.model import Surrogate
from scalesplit.surrogate.workspace import Workspace

TITLE = "Wind at pedestrian height"
QUANTITY_NAMES = {"mean": "mean speed", "gust": "gust speed", "deviation": "standard deviation"}
# A bias beyond this is called out.
TOLERATED_BIAS = 0.10


def wind_sections(
    model: Surrogate, data: Dataset, workspace: Workspace, options: WindOptions | None = None
) -> list[Section]:
    """Nothing for data without solids, unless wind options ask for a study."""
    asked = options is not None and bool(options.model_fields_set)
    if not (asked or model.problem.has_solids):
        return []
    try:
        study = study_wind(model, data, workspace, options or WindOptions())
    except ScaleSplitError as error:
        if asked:
            raise
        return [Section(TITLE, left_out=str(error))]
    for case in study.cases:
        if case.predicted is None:
            reason = f"No wind statistics for trajectory {case.trajectory}. {case.failure}"
            return [Section(TITLE, left_out=reason, findings=[reason])]
    return [_pedestrian_wind(study), _comfort(study), probe_section(_sources(study.cases[0]))]


def _sources(case: Case) -> dict[str, WindStatistics]:
    assert case.predicted is not None
    return {SIMULATION: case.simulated, SURROGATE: case.predicted}


def _wind(case: Case) -> str:
    return f"from {round(case.inflow.direction) % 360}°"


def _pedestrian_wind(study: WindStudy) -> Section:
    survey, case, options = study.survey, study.cases[0], study.survey.options
    simulated, predicted = _sources(case).values()
    over = f"time over {options.thresholds[0]:g} m/s (%)"
    maps = {
        "mean speed (m/s)": (simulated.mean, predicted.mean),
        "gust speed (m/s)": (simulated.gust, predicted.gust),
        over: (100 * simulated.exceedance[0], 100 * predicted.exceedance[0]),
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
        findings=_findings(study),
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


def _findings(study: WindStudy) -> list[str]:
    mean, gust = (
        max((case.agreement(quantity).bias for case in study.cases), key=abs)
        for quantity in ("mean", "gust")
    )
    winds = f" in the worst of {len(study.cases)} winds" if len(study.cases) > 1 else ""
    if not all(case.held_out for case in study.cases):
        winds += ", on frames that training used"
    findings = [
        f"At pedestrian height over {study.steps} steps, the mean speed is off by {mean:+.1%} and "
        f"the gust speed by {gust:+.1%}{winds}."
    ]
    biases = (case.agreement(name).bias for case in study.cases for name in ("mean", "gust"))
    if min(biases) < -TOLERATED_BIAS:
        findings.append(f"The wind is understated by over {TOLERATED_BIAS:.0%}: the unsafe side.")
    return findings


def _comfort(study: WindStudy) -> Section:
    survey, climate, options = study.survey, study.climate, study.survey.options
    speeds = {
        source: [_sources(case)[source].effective for case in study.cases]
        for source in (SIMULATION, SURROGATE)
    }
    classes = {source: climate.classes(maps, options) for source, maps in speeds.items()}
    names, error = options.class_names, classes[SURROGATE] - classes[SIMULATION]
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
    if not any(sector.speeds or sector.weibull for part in climate.sectors for sector in part):
        section.notes.append("The wind rose gives no speeds, so each wind blows as simulated.")
    simulated, predicted = (
        100 * climate.exceedance(m, options.thresholds[:1])[0] for m in speeds.values()
    )
    label = f"time over {options.thresholds[0]:g} m/s (%)"
    section.figures["comfort_exceedance"] = comparison_maps(
        survey, {label: (simulated, predicted)}, f"Exceedance, {climate.scope}"
    )
    return section
