"""What a report holds. The page, the exported files and the Python interface all show this.

Names of tables, curves and figures are unique within a report, and are the stems of exported files.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral

from matplotlib.figure import Figure
from numpy.typing import ArrayLike

# None, NaN and infinity all mean that a value is undefined.
Cell = str | int | float | None


@dataclass(frozen=True)
class Table:
    """Shown on the page, and exported."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]


@dataclass(frozen=True)
class Curve:
    """The numbers behind a plot: named lines over one axis. Exported, and drawn by `plot`."""

    x_label: str
    x: ArrayLike
    y_label: str
    lines: Mapping[str, ArrayLike]


@dataclass(frozen=True)
class Finding:
    """A line of the summary: a word or figure, and the sentence behind it."""

    topic: str
    verdict: str
    text: str
    alarming: bool = False


@dataclass
class Section:
    """One topic. All text is plain text; `left_out` says why the topic does not apply."""

    title: str
    notes: list[str] = field(default_factory=list)
    tables: dict[str, Table] = field(default_factory=dict)
    curves: dict[str, Curve] = field(default_factory=dict)
    figures: dict[str, Figure] = field(default_factory=dict)
    left_out: str | None = None
    findings: list[Finding] = field(default_factory=list)
    # For a shell; the last note introduces it.
    command: str | None = None


def number(value: Cell) -> str:
    """A cell as the page shows it: three digits, and a dash where undefined."""
    if isinstance(value, str | Integral):
        return str(value)
    if value is None or not math.isfinite(value):
        return "–"
    return f"{value:.0f}" if 100 <= abs(value) < 1e7 else f"{value:.3g}"


def apart(*values: float) -> list[str]:
    """With digits to a hundredth of their range, be they round zero or pressures near 101325."""
    width = max(values) - min(values)
    if not all(map(math.isfinite, values)) or not width:
        return list(map(number, values))
    decimals = 2 - math.floor(math.log10(width))
    return [f"{round(value, decimals) + 0.0:.15g}" for value in values]


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
