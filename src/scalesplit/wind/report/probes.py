"""Vertical profiles of the wind, and its speed over time at the probes."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from scalesplit.evaluation.driver import SIMULATION, SURROGATE
from scalesplit.grid.grid import AXES
from scalesplit.report.content import Cell, Curve, Section, Table
from scalesplit.report.plotting import panels, plot
from scalesplit.wind.rollouts.statistics import WindStatistics

# Every probe is exported, but only the first panels are drawn.
MOST_PANELS = 8


def probe_section(sources: Mapping[str, WindStatistics]) -> Section:
    survey, ahead = sources[SURROGATE].survey, sources[SURROGATE].times
    # Times that differ by less than this are one.
    slack = (ahead[1] - ahead[0]) / 10
    times = np.array(
        [time for time in sources[SIMULATION].times if time < ahead[0] - slack] + ahead
    )
    heights = survey.site.levels - survey.ground
    lines = {source: found.profile for source, found in sources.items()}
    profiles = {"all air": Curve("height (m)", heights, "mean speed (m/s)", lines)}
    series = {}
    columns = {source: found.probe_profiles[0] for source, found in sources.items()}
    records = {source: _at_times(found, times, slack) for source, found in sources.items()}
    for index in range(len(survey.probes)):
        lines = {source: values[index] for source, values in columns.items()}
        profiles[f"probe {index + 1}"] = Curve("height (m)", heights, "mean speed (m/s)", lines)
        lines = {source: values[index] for source, values in records.items()}
        series[f"probe {index + 1}"] = Curve("time (s)", times, "speed (m/s)", lines)
    # As text, since the page would round a UTM coordinate.
    rows: list[list[Cell]] = [
        [number, *(f"{value:.12g}" for value in probe.position)]
        for number, probe in enumerate(survey.probes, start=1)
    ]
    return Section(
        "Wind profiles and probes",
        notes=["The first wind map numbers the probes; --probe sets them."],
        tables={"wind_probes": Table("Probes", ["probe", *(f"{axis} (m)" for axis in AXES)], rows)},
        curves={
            f"wind_{kind}_{name.replace(' ', '_')}": curve
            for kind, curves in (("profile", profiles), ("series", series))
            for name, curve in curves.items()
        },
        figures={
            "wind_profiles": _figure(profiles, upright=True),
            "wind_series": _figure(series, upright=False),
        },
    )


def _at_times(statistics: WindStatistics, times: np.ndarray, slack: float) -> np.ndarray:
    """Each probe's series as far as the record reaches."""
    reached = (statistics.times[0] - slack <= times) & (times <= statistics.times[-1] + slack)
    values = [np.interp(times, statistics.times, line) for line in statistics.probe_series.T]
    return np.where(reached, values, np.nan)


def _figure(curves: Mapping[str, Curve], *, upright: bool) -> Figure:
    """Panels on one scale of speeds; `upright` puts the curves' own axis, the height, upwards."""
    shown = list(curves.items())[:MOST_PANELS]
    figure, row = panels(len(shown), columns=4)
    top = 1.05 * np.nanmax([list(curve.lines.values()) for _, curve in shown]) or 1
    for axes, (title, curve) in zip(row, shown, strict=True):
        plot(axes, curve, title, legend=axes is row[0])
        axes.set_ylim(0, top)
        if upright:
            for line in axes.lines:
                line.set_data(line.get_ydata(), line.get_xdata())
            axes.set(xlabel=curve.y_label, xlim=(0, top))
            axes.set(ylabel=curve.x_label, ylim=(0, np.max(curve.x)))
    return figure
