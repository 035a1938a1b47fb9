"""Tables and curves as JSON values and as CSV."""

import csv
import io
import math
import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from scalesplit.report.content import Curve, Section, Table

# A spreadsheet runs a cell that starts like this, and in some countries starts one at a semicolon.
FORMULA = re.compile(r"""(^|[;\t\r\n])(?=[ "]*[=+@-])""")


def as_table(curve: Curve) -> Table:
    columns = [np.asarray(values).tolist() for values in (curve.x, *curve.lines.values())]
    return Table(curve.y_label, [curve.x_label, *curve.lines], list(zip(*columns, strict=True)))


def as_csv(content: Table | Curve) -> bytes:
    """UTF-8 with the mark that Excel needs to see it; undefined values are empty."""
    table = as_table(content) if isinstance(content, Curve) else content
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows(map(_inert, _plain(row)) for row in (table.columns, *table.rows))
    return text.getvalue().encode("utf-8-sig")


def as_json(section: Section) -> dict[str, Any]:
    return {
        "title": section.title,
        "left_out": section.left_out,
        "notes": list(section.notes),
        "command": section.command,
        "tables": {
            name: {
                "title": table.title,
                "columns": list(table.columns),
                "rows": list(map(_plain, table.rows)),
            }
            for name, table in section.tables.items()
        },
        "curves": {
            name: {
                "x_label": curve.x_label,
                "x": _plain(np.asarray(curve.x)),
                "y_label": curve.y_label,
                "lines": {label: _plain(np.asarray(line)) for label, line in curve.lines.items()},
            }
            for name, curve in section.curves.items()
        },
    }


def stem(name: str) -> str:
    return re.sub(r"[^\w.-]", "_", name)


def _plain(cells: Iterable[Any]) -> list[Any]:
    values = (cell.item() if isinstance(cell, np.generic) else cell for cell in cells)
    return [
        None if isinstance(cell, float) and not math.isfinite(cell) else cell for cell in values
    ]


def _inert(cell: Any) -> Any:
    return FORMULA.sub(r"\1'", cell) if isinstance(cell, str) else cell
