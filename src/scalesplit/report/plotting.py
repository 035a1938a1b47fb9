"""The look that all figures share. Figures are made without pyplot, so they need no display."""

import itertools
import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullFormatter

from scalesplit.report.content import Curve

SIMULATION, SURROGATE = "simulation", "surrogate"
# Okabe and Ito's colours, which colour-blind readers can tell apart; dashes differ too.
BLUE, ORANGE, GREEN, PINK, GREY = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#777777"
STYLES = {
    SIMULATION: ("black", "-"),
    SURROGATE: (ORANGE, "--"),
    "persistence": (GREY, ":"),
    "Parent alone": (BLUE, "-."),
    "error": (BLUE, ":"),
}
OTHER_STYLES = ((BLUE, "-"), (ORANGE, "--"), (GREEN, "-."), (PINK, ":"), ("black", (0, (5, 1))))
SEQUENTIAL, DIVERGING, SOLID_COLOUR = "viridis", "RdBu_r", "#999999"


def literal(text: str) -> str:
    """Text for matplotlib, which would read what lies between dollar signs as a formula."""
    return text.replace("$", r"\$")


def panels(count: int, columns: int = 3, height: float = 2.9) -> tuple[Figure, list[Axes]]:
    """A figure with `count` panels in rows of at most `columns`, each `height` inches high."""
    rows = math.ceil(count / columns)
    columns = math.ceil(count / rows)
    size = min(4.2 * columns, 11.5), height * rows
    figure = Figure(figsize=size, layout="constrained")
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def plot(axes: Axes, curve: Curve, title: str = "", *, log: str = "", legend: bool = True) -> None:
    """Draw a curve's lines; `log` names the logarithmic axes, as in "xy"."""
    x, others = np.asarray(curve.x), itertools.cycle(OTHER_STYLES)
    handles, positive = [], False
    for name, values in curve.lines.items():
        y = np.asarray(values, dtype=float)
        y = np.where(np.isfinite(y) & ((y > 0) | ("y" not in log)), y, np.nan)
        positive |= bool((y > 0).any())
        colour, dashes = STYLES.get(name) or next(others)
        marker = "o" if np.isfinite(y).sum() < 5 else ""
        handles += axes.plot(x, y, color=colour, linestyle=dashes, marker=marker, markersize=4)
    if "x" in log:
        axes.set_xscale("log")
        low, high = axes.get_xlim()
        axes.xaxis.set_major_formatter("{x:g}")
        if high > 20 * low:
            axes.xaxis.set_minor_formatter(NullFormatter())
        else:
            axes.xaxis.set_minor_formatter(lambda x, _: f"{x:g}" * (f"{x:e}"[0] in "25"))
    elif np.issubdtype(x.dtype, np.integer):
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    if "y" in log and positive:
        axes.set_yscale("log")
    axes.set(xlabel=literal(curve.x_label), ylabel=literal(curve.y_label))
    axes.set_title(literal(title), fontsize="medium")
    axes.spines[["top", "right"]].set_visible(False)
    if legend:
        axes.legend(handles, map(literal, curve.lines), fontsize="small", frameon=False)


def padded(values: np.ndarray, length: int) -> np.ndarray:
    """Lengthened with NaN along the first axis, for a line that ends before its axis does."""
    return np.concatenate([values, np.full((length - len(values), *values.shape[1:]), np.nan)])
