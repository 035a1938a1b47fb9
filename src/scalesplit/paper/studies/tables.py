"""Results gathered over seeds, and shown as text."""

import re
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from scalesplit.paper.studies.rows import Result
from scalesplit.report.content import Cell, Section, number

LEGEND = (
    "Errors are test NMSE ×10⁻³, with ± the deviation over seeds where there are several. "
    "An undertrained row does not beat persistence, and supports no verdict."
)


@dataclass(frozen=True)
class Group:
    """One method on one share of the data, over its seeds."""

    results: Sequence[Result]

    @classmethod
    def of(cls, results: Iterable[Result], method: str, fraction: float | None = None) -> "Group":
        return cls([r for r in results if r.method == method and fraction in (None, r.fraction)])

    def __bool__(self) -> bool:
        return bool(self.results)

    @property
    def sound(self) -> bool:
        """Whether it can support a verdict."""
        return bool(self) and all(result.status == "ok" for result in self.results)

    @property
    def mark(self) -> str:
        return ", ".join(sorted({result.status for result in self.results} - {"ok"}))

    def values(self, measure: str) -> list[float]:
        values = (getattr(result, measure) for result in self.results)
        return [value for value in values if value is not None]

    def mean(self, measure: str = "one_step_nmse") -> float | None:
        return statistics.fmean(values) if (values := self.values(measure)) else None

    def error(self, measure: str = "one_step_nmse") -> Cell:
        """A cell of a table, which says so if any seed went wrong."""
        values = [1e3 * value for value in self.values(measure)]
        marks = self.mark
        if len(values) < sum(result.finished for result in self.results):
            return "diverged"
        if not values:
            return marks or None
        mean = statistics.fmean(values)
        spread = f" ± {statistics.stdev(values):.2g}" if len(values) > 1 else ""
        return f"{number(mean)}{spread}{f' ({marks})' * bool(marks)}" if spread or marks else mean


def failures(results: Iterable[Result]) -> list[str]:
    reasons = dict.fromkeys((r.method, r.status, r.note) for r in results if not r.finished)
    return [f"{method}, {status}: {note}" for method, status, note in reasons]


def markdown(section: Section) -> str:
    parts = [f"# {section.title}", *map(_literal, section.notes)]
    for table in section.tables.values():
        rows = [table.columns, ["---"] * len(table.columns), *table.rows]
        lines = ("| " + " | ".join(_literal(number(cell)) for cell in row) + " |" for row in rows)
        parts += [f"## {table.title}", "\n".join(lines)]
    parts += [f"![{name}]({name}.png)" for name in section.figures]
    return "\n\n".join(parts) + "\n"


def _literal(text: str) -> str:
    """Messages may quote users' file and channel names."""
    return re.sub(r"([\\`*<>\[\]|])", r"\\\1", text)
