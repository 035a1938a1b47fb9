"""A wind rose, read from a CSV file as spreadsheets save it."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from scalesplit.errors import ScaleSplitError
from scalesplit.wind.climate.sectors import Sector
from scalesplit.wind.climate.table import Row, Sheet, Table, words
from scalesplit.wind.climate.units import compass_degrees, unit_size

# What a heading may say, in the order in which it is tried.
HEADINGS = {
    "scale": r"weibull\W*(a|c|scale)\b|^(a|c|scale)\b",
    "shape": r"weibull\W*(k|shape)\b|^(k|shape)\b",
    "frequency": r"freq|prob|percent|share|weight|fraction|occurr|hours|count|^[fp]\b|^%$",
    "direction": r"direction|sector|bearing|angle|azimuth|\b(dir|wd|deg|degrees)\b",
    "speed": r"speed|velocity|^(ws|u|v)\b",
}
# The Weibull shape that stands in where a rose gives none: Rayleigh's, which is typical of wind.
TYPICAL_SHAPE = 2.0
_NUMBER = r"(\d+(?:[.,]\d+)?)"
_RANGE = re.compile(rf"{_NUMBER}(?:\s*(?:-|–|—|to)\s*<?\s*|\s+){_NUMBER}")
_BELOW = re.compile(rf"[<≤]=?\s*{_NUMBER}")
_ABOVE = re.compile(rf"[>≥]=?\s*{_NUMBER}|{_NUMBER}\s*\+")


def read_wind_rose(path: str | Path) -> list[Sector]:
    """Shares are of the file's total, so they sum to 1 less the calms."""
    table = Sheet.read(path).table(is_rose_header)
    if table is None:
        raise ScaleSplitError(
            f"{path} has no row of headings such as direction,frequency; see docs/wind-site.md."
        )
    return rose_in(table)


def rose_in(table: Table, unit: str | None = None) -> list[Sector]:
    """`unit` is that of the speeds, if the table names none."""
    path = table.path
    columns: dict[str, int] = {}
    for index, heading in enumerate(table.header.cells):
        if (role := _role(heading)) and columns.setdefault(role, index) != index:
            raise table.fault(table.header, f"two columns give the {role}; keep one")
    if ("scale" in columns) != ("shape" in columns):
        raise table.fault(table.header, "a Weibull distribution needs both A and k")
    sectors, calm = [], 0.0
    bins = {} if "frequency" in columns else _bins(table, unit)
    shares = list(bins) or [columns["frequency"]]
    table.require_one_unit(shares)
    for row in table.rows:
        label = row.cells[columns.get("direction", 0)].lower()
        if re.match(r"(sub.?|grand )?totals?\b|sum\b|all\b", label):
            continue
        if label.startswith("calm"):
            calm += sum(table.number(row, index) for index in shares if row.cells[index])
            continue
        direction = _direction(table, row, columns.get("direction", 0))
        for index, speeds in bins.items():
            sectors.append(Sector(direction, table.number(row, index, blank=0), speeds))
        if not bins:
            sectors.append(_sector(table, row, columns, direction, unit))
    if not any(sector.share for sector in sectors):
        raise ScaleSplitError(f"{path} gives no direction a frequency above zero.")
    kinds = [(sector.direction, sector.speeds) for sector in sectors]
    if len(set(kinds)) < len(kinds):
        twice = Counter(kinds).most_common(1)[0][0]
        raise ScaleSplitError(f"{path} lists the wind from {twice[0]:g}° twice; keep one row.")
    total = calm + sum(sector.share for sector in sectors)
    sectors = [sector._replace(share=sector.share / total) for sector in sectors if sector.share]
    return [_with_tail(sector, sectors) for sector in sectors]


def _with_tail(sector: Sector, rose: Sequence[Sector]) -> Sector:
    """Safety depends on the storms within a range that has no upper end.

    They follow the Weibull distribution that exceeds the range's start as often as the rose says.
    """
    if sector.speeds is None or math.isfinite(sector.speeds[1]):
        return sector
    whole = sum(other.share for other in rose if other.direction == sector.direction)
    scale = sector.speeds[0] / (-math.log(min(sector.share / whole, 0.5))) ** (1 / TYPICAL_SHAPE)
    return sector._replace(weibull=(scale or 1.0, TYPICAL_SHAPE))


def _role(heading: str) -> str | None:
    if _speed_range(heading):
        return None
    text = words(heading)
    return next((role for role, pattern in HEADINGS.items() if re.search(pattern, text)), None)


def is_rose_header(cells: Sequence[str]) -> bool:
    binned = sum(_speed_range(cell) is not None for cell in cells[1:]) > 1
    return binned or {"direction", "frequency"} <= set(map(_role, cells))


def _sector(
    table: Table, row: Row, columns: dict[str, int], direction: float, unit: str | None
) -> Sector:
    sector = Sector(direction, table.number(row, columns["frequency"]))
    if not sector.share and "speed" not in columns:
        return sector
    if "scale" in columns:
        scale, shape = (table.number(row, columns[role]) for role in ("scale", "shape"))
        if sector.share and not (scale and shape):
            raise table.fault(row, "Weibull's A and k must be above zero")
        size = unit_size(table, unit, table.header.cells[columns["scale"]])
        return sector._replace(weibull=(scale * size, shape))
    if "speed" not in columns:
        return sector
    cell, heading = row.cells[columns["speed"]], table.header.cells[columns["speed"]]
    low, high = _speed_range(cell) or [table.number(row, columns["speed"])] * 2
    size = unit_size(table, unit, cell, heading)
    if 0 < low == high and re.search(r"mean|av(era)?g", heading.lower()):
        # Taken for a steady wind, a mean would hide the strong winds that decide a class.
        scale = low * size / math.gamma(1 + 1 / TYPICAL_SHAPE)
        return sector._replace(weibull=(scale, TYPICAL_SHAPE))
    return sector._replace(speeds=(low * size, high * size))


def _bins(table: Table, unit: str | None) -> dict[int, tuple[float, float]]:
    """The columns of a table that has one for each range of speeds."""
    size, bins = unit_size(table, unit, " ".join(table.header.cells)), {}
    for index, heading in enumerate(table.header.cells):
        if speeds := (0.0, 0.0) if heading.lower().startswith("calm") else _speed_range(heading):
            bins[index] = speeds[0] * size, speeds[1] * size
        elif re.search(r"\d", heading) and index:
            raise table.fault(table.header, f"'{heading}' is no range of speeds such as 2-4")
    return bins


def _speed_range(text: str) -> tuple[float, float] | None:
    for pattern in (_RANGE, _BELOW, _ABOVE):
        if found := pattern.match(text):
            ends = [float(end.replace(",", ".")) for end in found.groups() if end]
            if pattern is _ABOVE:
                return ends[0], math.inf
            return (0.0, ends[0]) if pattern is _BELOW else (min(ends), max(ends))
    return None


def _direction(table: Table, row: Row, column: int) -> float:
    cell = row.cells[column]
    if (point := compass_degrees(cell)) is not None:
        return point
    if found := _RANGE.fullmatch(cell.replace("°", "")):
        first, last = (float(end.replace(",", ".")) for end in found.groups())
        return (first + (last - first) % 360 / 2) % 360
    degrees = table.number(row, column, kind="direction in degrees, or compass point")
    if degrees > 360:
        raise table.fault(row, f"the direction {cell} is over 360°")
    return degrees % 360
