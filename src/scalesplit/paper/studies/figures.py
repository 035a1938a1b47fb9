"""The studies' figures."""

import itertools
from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure

from scalesplit.report.plotting import BLUE, GREEN, GREY, ORANGE, PINK, label_logarithmic, panels

Points = Sequence[tuple[float, float]]

ERROR = "one-step test NMSE"
COLOURS = (ORANGE, BLUE, GREEN, PINK, "black", GREY)
MARKERS = "osD^vP*X<>h"


def chart(
    title: str,
    across: str,
    up: str,
    series: Mapping[str, Points],
    persistence: float | None = None,
) -> Figure:
    """Named lines of points on logarithmic axes. Empty ones still use up their colour and mark."""
    figure, (axes,) = panels(1, height=4.2, fitted=True)
    figure.set_figwidth(7.5)
    styles = zip(itertools.cycle(COLOURS), itertools.cycle(MARKERS))
    for (name, points), (colour, marker) in zip(series.items(), styles, strict=False):
        if points:
            axes.loglog(*zip(*points, strict=True), color=colour, marker=marker, label=name)
    if persistence:
        axes.axhline(persistence, color=GREY, linestyle=":", label="persistence")
    label_logarithmic(axes.xaxis)
    label_logarithmic(axes.yaxis)
    axes.set(title=title, xlabel=across, ylabel=up)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#eeeeee")
    figure.legend(loc="outside right center", frameon=False, fontsize="small")
    return figure
