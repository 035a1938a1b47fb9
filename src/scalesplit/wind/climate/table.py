"""The cells and numbers of a small CSV table, however a spreadsheet saved it."""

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

LARGEST_FILE = 2**20
_UNIT = re.compile(r"\s*(%|m/s|deg\w*|[^\x00-\x7f\d])$")
_ONLY_UNIT = re.compile(r"[\[(]?(|-|%|°|deg\w*|m/s|km/h|kn\w*|kts?|mph|h|hours)[\])]?")
_GROUPING_SPACE = re.compile(r"(?<=\d)\s(?=\d{3}\b)")
_MAY_BE_GROUPED = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")


class Row(NamedTuple):
    line: int
    cells: list[str]


@dataclass(frozen=True)
class Table:
    path: Path
    delimiter: str
    # Whatever stands above the header.
    title: str
    header: Row
    rows: list[Row]

    def fault(self, row: Row, problem: str) -> ScaleSplitError:
        return ScaleSplitError(f"{self.path}, line {row.line}: {problem}.")

    def number(
        self,
        row: Row,
        column: int,
        blank: float | None = None,
        kind: str = "number of zero or more",
    ) -> float:
        cell = row.cells[column]
        if blank is not None and cell in ("", "-"):
            return blank
        text = _GROUPING_SPACE.sub("", _UNIT.sub("", cell))
        if (found := _MAY_BE_GROUPED.fullmatch(text)) and found[1] not in self._decimal_marks:
            raise self.fault(
                row, f"'{cell}' is ambiguous; save the numbers without thousands separators"
            )
        try:
            value = float(text.replace(",", "."))
        except ValueError:
            value = math.nan
        if not 0 <= value < math.inf:
            raise self.fault(row, f"'{cell[:40]}' is no {kind}")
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
        texts = (_UNIT.sub("", cell) for row in self.rows for cell in row.cells)
        return ({"."} if self.delimiter == "," else set()) | {
            found[1]
            for text in texts
            if (found := re.fullmatch(r"\d*([.,])\d+", text))
            and not _MAY_BE_GROUPED.fullmatch(text)
        }


def _is_comment(cells: Sequence[str]) -> bool:
    """A lone word such as #N/A before other cells is a spreadsheet's error, and hides a row."""
    return cells[0].startswith(("#", "```")) and (" " in cells[0] or not any(cells[1:]))


def read_table(path: Path, is_header: Callable[[Sequence[str]], bool]) -> Table | None:
    """The rows under the first header, without blank ones and comments; None if there is none."""
    from charset_normalizer import from_path

    if path.stat().st_size > LARGEST_FILE:
        raise ScaleSplitError(f"{path} is over 1 MiB; give a table of frequencies, not records.")
    text = str(from_path(path).best() or "")
    for delimiter in ";\t,":
        reader = csv.reader(
            io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True
        )
        try:
            rows = [Row(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
        except csv.Error as error:
            raise ScaleSplitError(f"{path} is no CSV file ({error}).") from None
        rows = [row for row in rows if any(row.cells)]
        place = next((index for index, row in enumerate(rows) if is_header(row.cells)), None)
        if place is None:
            continue
        header, title = rows[place], " ".join(cell for row in rows[:place] for cell in row.cells)
        table = Table(path, delimiter, title, header, [])
        width = max(index for index, cell in enumerate(header.cells) if cell) + 1
        for row in rows[place + 1 :]:
            if _is_comment(row.cells) or row.cells == header.cells:
                continue
            if not table.rows and all(map(_ONLY_UNIT.fullmatch, row.cells)):
                # A row of units belongs to the headings above it.
                for index, unit in enumerate(row.cells[:width]):
                    header.cells[index] = f"{header.cells[index]} {unit}".strip()
                continue
            if any(row.cells[width:]):
                raise table.fault(row, "more cells than headings; is a comma a decimal mark?")
            table.rows.append(Row(row.line, row.cells + [""] * (width - len(row.cells))))
        return table
    return None
