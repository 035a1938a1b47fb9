"""The look that all figures share. Figures are made without pyplot, so they need no display."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from scalesplit.evaluation.driver import ERROR, PARENT_ALONE, PERSISTENCE, SIMULATION, SURROGATE
from scalesplit.report.content import Curve

# In inches: of a figure, and the left, right, bottom and top margins of a panel.
WIDTH = 11.5
MARGINS = 0.8, 0.1, 0.55, 0.33
# Okabe and Ito's colours, which colour-blind readers can tell apart; dashes differ too.
BLUE, ORANGE, GREEN, PINK, GREY = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#777777"
STYLES = {
    SIMULATION: ("black", "-"),
    SURROGATE: (ORANGE, "--"),
    PERSISTENCE: (GREY, ":"),
    PARENT_ALONE: (BLUE, "-."),
    ERROR: (BLUE, ":"),
    "single frames": (ORANGE, "-"),
}
OTHER_STYLES = ((BLUE, "-"), (ORANGE, "--"), (GREEN, "-."), (PINK, ":"), ("black", (0, (5, 1))))
SEQUENTIAL, DIVERGING, SOLID_COLOUR = "viridis", "RdBu_r", "#999999"


class _LogTicks(LogLocator):
    """Decades; over a narrower range 1, 2 and 5 times them, and at last any round numbers."""

    def tick_values(self, vmin: float, vmax: float) -> Sequence[float]:
        if vmax < 5 * vmin:
            return MaxNLocator(4, steps=[1, 2, 5, 10]).tick_values(vmin, vmax)
        multiples = (1, 2, 5) if vmax < 100 * vmin else (1,)
        return LogLocator(subs=multiples, numticks=8).tick_values(vmin, vmax)


def literal(text: str) -> str:
    """Text for matplotlib, which would read what lies between dollar signs as a formula."""
    return "".join(letter if letter.isprintable() else " " for letter in text).replace("$", r"\$")


def panels(
    count: int, columns: int = 3, height: float = 2.9, *, fitted: bool = False
) -> tuple[Figure, list[Axes]]:
    """A figure with `count` panels in rows of at most `columns`, each `height` inches high.

    Fitting the margins to the content triples the time to draw, so only figures with a colour bar
    or a legend of their own ask for it.
    """
    rows = math.ceil(count / columns)
    columns = math.ceil(count / rows)
    width = min(WIDTH / columns, WIDTH / 2)
    figure = Figure((width * columns, height * rows), layout="constrained" if fitted else None)
    if not fitted:
        left, right, bottom, top = MARGINS
        figure.subplots_adjust(
            left=left / width / columns,
            right=1 - right / width / columns,
            bottom=bottom / height / rows,
            top=1 - top / height / rows,
            wspace=(left + right) / (width - left - right),
            hspace=(bottom + top) / (height - bottom - top),
        )
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def plot(axes: Axes, curve: Curve, title: str = "", *, log: str = "", legend: bool = True) -> None:
    """Draw a curve's lines; `log` names the logarithmic axes, as in "xy"."""
    x, others = np.asarray(curve.x), itertools.cycle(OTHER_STYLES)
    handles, known, positive = [], False, False
    for name, values in curve.lines.items():
        y = np.asarray(values, dtype=float)
        y = np.where(np.isfinite(y) & ((y > 0) | ("y" not in log)), y, np.nan)
        known |= bool(np.isfinite(y).any())
        positive |= bool((y > 0).any())
        colour, dashes = STYLES.get(name.partition(",")[0]) or next(others)
        marker = "o" if np.isfinite(y).sum() < 5 else ""
        handles += axes.plot(x, y, color=colour, linestyle=dashes, marker=marker, markersize=4)
    if "x" in log and known:
        axes.set_xscale("log")
        label_logarithmic(axes.xaxis)
    elif np.issubdtype(x.dtype, np.integer):
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    if "y" in log and positive:
        axes.set_yscale("log")
    if axes.get_yscale() == "log":
        label_logarithmic(axes.yaxis)
    else:
        axes.ticklabel_format(axis="y", scilimits=(-2, 4))
    label(axes, curve.x_label, curve.y_label, title)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#eeeeee")
    if legend:
        axes.legend(handles, map(literal, curve.lines), fontsize="small", frameon=False)


def label(axes: Axes, across: str, up: str, title: str) -> None:
    axes.set(xlabel=literal(across), ylabel=literal(up))
    # A given height spares matplotlib measuring every label to place the title.
    axes.set_title(literal(title), fontsize="medium", y=1)
    axes.tick_params(labelsize="small")


def label_logarithmic(axis: Axis) -> None:
    """Plain numbers and no minor ticks: formulas and ticks are what takes matplotlib longest."""
    axis.set_major_locator(_LogTicks())
    axis.set_major_formatter(lambda value, _: _short(value))
    axis.set_minor_locator(NullLocator())


def _short(value: float) -> str:
    """Whichever of 0.002 and 2e-3 fits the margin."""
    plain = f"{value:.4g}"
    if len(plain) <= 5:
        return plain
    return np.format_float_scientific(value, 3, trim="-", exp_digits=1).replace("+", "")


def padded(values: np.ndarray, length: int) -> np.ndarray:
    """Lengthened with NaN along the first axis, for a line that ends before its axis does."""
    return np.concatenate([values, np.full((length - len(values), *values.shape[1:]), np.nan)])
