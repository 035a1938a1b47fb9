"""The cells and numbers of a CSV table, however a spreadsheet saved it."""

import csv
import io
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from scalesplit.errors import ScaleSplitError
from scalesplit.files import user_path

LARGEST_FILE = 64 * 2**20
# The headings are looked for among this many rows.
LONGEST_TITLE = 200
_UNIT = re.compile(r"\s*(%|m/s|deg\w*|[^\x00-\x7f\d])$")
_ONLY_UNIT = re.compile(
    r"[\[(].*[\])]|-|%|°|deg\w*|[a-z]+/[hs]|kn\w*|kts?|[km]ph|h|hours|.* per .*"
)
_GROUPING_SPACE = re.compile(r"(?<=\d)\s(?=\d{3}\b)")
_MAY_BE_GROUPED = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")


class Row(NamedTuple):
    line: int
    cells: list[str]


@dataclass(frozen=True)
class Table:
    path: Path
    delimiter: str
    # Whatever stands above the header, and the comments below it.
    remarks: str
    header: Row
    rows: list[Row]

    def fault(self, row: Row, problem: str) -> ScaleSplitError:
        return ScaleSplitError(f"{self.path}, line {row.line}: {problem}.")

    def number(
        self, row: Row, column: int, blank: float | None = None, kind: str = "", least: float = 0
    ) -> float:
        cell = row.cells[column]
        if blank is not None and cell in ("", "-"):
            return blank
        text = _GROUPING_SPACE.sub("", _UNIT.sub("", cell)).replace("\N{MINUS SIGN}", "-")
        if (found := _MAY_BE_GROUPED.fullmatch(text)) and found[1] not in self._decimal_marks:
            raise self.fault(
                row, f"'{cell}' is ambiguous; save the numbers without thousands separators"
            )
        try:
            value = float(text.replace(",", "."))
        except ValueError:
            value = math.nan
        if not (math.isfinite(value) and value >= least):
            raise self.fault(row, f"'{cell[:40]}' is no {kind or 'number of zero or more'}")
        return value

    def require_one_unit(self, columns: Sequence[int]) -> None:
        """Beside 12%, a bare 0.1 may be 10% or 0.1%."""
        cells = [(row, row.cells[column]) for row in self.rows for column in columns]
        if any(cell.endswith("%") for _, cell in cells):
            for row, cell in cells:
                if not cell.endswith("%") and re.search("[1-9]", cell):
                    raise self.fault(row, f"'{cell}' lacks the % sign that other rows have")

    @cached_property
    def _decimal_marks(self) -> set[str]:
        """The marks that some cell shows not to be thousands separators."""
        texts = (_UNIT.sub("", cell) for row in self.rows[:1000] for cell in row.cells)
        return ({"."} if self.delimiter == "," else set()) | {
            found[1]
            for text in texts
            if (found := re.fullmatch(r"-?\d*([.,])\d+", text))
            and not _MAY_BE_GROUPED.fullmatch(text)
        }


@dataclass(frozen=True)
class Sheet:
    """The rows of a file that are not blank."""

    path: Path
    delimiter: str
    rows: list[Row]

    @classmethod
    def read(cls, path: str | Path) -> "Sheet":
        from charset_normalizer import from_path
        from clevercsv import Detector

        path = user_path(path)
        if not path.is_file():
            raise ScaleSplitError(f"There is no file {path}.")
        if path.stat().st_size > LARGEST_FILE:
            raise ScaleSplitError(f"{path} is over 64 MiB; keep only the columns that are needed.")
        text = str(from_path(path).best() or "")
        dialect = Detector().detect(text[:6000], delimiters=[",", ";", "\t"])
        delimiter = (dialect and dialect.delimiter) or ","
        lines = csv.reader(
            io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True
        )
        try:
            rows = [Row(lines.line_num, list(map(str.strip, cells))) for cells in lines]
        except csv.Error as error:
            raise ScaleSplitError(f"{path} is no CSV file ({error}).") from None
        return cls(path, delimiter, [row for row in rows if any(row.cells)])

    def table(self, is_header: Callable[[Sequence[str]], bool]) -> Table | None:
        """The rows under the first header, without comments; None if there is no header."""
        top = self.rows[:LONGEST_TITLE]
        place = next((index for index, row in enumerate(top) if is_header(row.cells)), None)
        if place is None:
            return None
        line, headings = top[place].line, list(top[place].cells)
        width = max(index for index, cell in enumerate(headings) if cell) + 1
        remarks, rows = top[:place], list[Row]()
        for row in self.rows[place + 1 :]:
            if row.cells == top[place].cells:
                continue
            if _is_comment(row.cells):
                remarks.append(row)
            elif not rows and _are_units(row.cells):
                # A row of units belongs to the headings above it.
                for index, unit in enumerate(row.cells[:width]):
                    headings[index] = f"{headings[index]} {unit}".strip()
            elif any(row.cells[width:]):
                raise ScaleSplitError(
                    f"{self.path}, line {row.line}: more cells than headings; "
                    "is a comma a decimal mark?"
                )
            else:
                row.cells.extend([""] * (width - len(row.cells)))
                rows.append(row)
        words = " ".join(cell for row in remarks for cell in row.cells)
        return Table(self.path, self.delimiter, words, Row(line, headings), rows)


def _is_comment(cells: Sequence[str]) -> bool:
    """A lone word such as #N/A before other cells is a spreadsheet's error, and hides a row."""
    return cells[0].startswith(("#", "```")) and (" " in cells[0] or not any(cells[1:]))


def _are_units(cells: Sequence[str]) -> bool:
    return any(map(_ONLY_UNIT.fullmatch, cells)) and not any(cell[:1].isdigit() for cell in cells)


def words(heading: str) -> str:
    """A heading in lower case, with windSpeed and wind_speed as two words."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", heading).lower()
