"""A wind rose, read from a CSV file as spreadsheets save it."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from scalesplit.errors import ScaleSplitError
from scalesplit.wind.climate.table import Row, Table, read_table

COMPASS = "n nne ne ene e ese se sse s ssw sw wsw w wnw nw nnw".split()  # noqa: SIM905
# What a heading may say, in the order in which it is tried.
HEADINGS = {
    "scale": r"weibull\W*(a|c|scale)\b|^(a|c|scale)\b",
    "shape": r"weibull\W*(k|shape)\b|^(k|shape)\b",
    "frequency": r"freq|prob|percent|share|weight|fraction|occurr|hours|count|^[fp]\b|^%$",
    "direction": r"direction|sector|bearing|angle|azimuth|\b(dir|wd|deg|degrees)\b",
    "speed": r"speed|velocity|^(ws|u|v)\b",
}
METRES_PER_SECOND = {r"km/?h|kph": 1 / 3.6, r"knot|\bk[tn]s?\b": 1852 / 3600, r"mph": 0.44704}
_NUMBER = r"(\d+(?:[.,]\d+)?)"
_RANGE = re.compile(rf"{_NUMBER}\s*(?:-|–|to)\s*<?\s*{_NUMBER}")
_BELOW = re.compile(rf"[<≤]=?\s*{_NUMBER}")
_ABOVE = re.compile(rf"[>≥]=?\s*{_NUMBER}|{_NUMBER}\s*\+")


class Sector(NamedTuple):
    """A share of the time with wind from one direction.

    Its speeds are spread evenly over a range, or follow a Weibull distribution of some scale and
    shape; with neither, the wind blows as it was simulated.
    """

    direction: float
    share: float
    speeds: tuple[float, float] | None = None
    weibull: tuple[float, float] | None = None

    def above(self, speed: np.ndarray, simulated: float) -> np.ndarray:
        """How much of the sector's time the wind is faster than `speed`."""
        if self.weibull is not None:
            scale, shape = self.weibull
            return np.exp(-((speed / scale) ** shape))
        low, high = self.speeds or (simulated, simulated)
        return np.clip((high - speed) / (high - low), 0, 1) if high > low else speed < low


def read_wind_rose(path: str | Path) -> list[Sector]:
    """Shares are of the file's total, so they sum to 1 less the calms."""
    table = read_table(Path(path).expanduser(), _is_header)
    if table is None:
        raise ScaleSplitError(
            f"{path} has no row of headings such as direction,frequency; see docs/wind.md."
        )
    columns: dict[str, int] = {}
    for index, heading in enumerate(table.header.cells):
        if (role := _role(heading)) and columns.setdefault(role, index) != index:
            raise table.fault(table.header, f"two columns give the {role}; keep one")
    if ("scale" in columns) != ("shape" in columns):
        raise table.fault(table.header, "a Weibull distribution needs both A and k")
    sectors, calm = [], 0.0
    bins = {} if "frequency" in columns else _bins(table)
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
            sectors.append(_sector(table, row, columns, direction))
    if not any(sector.share for sector in sectors):
        raise ScaleSplitError(f"{path} gives no direction a frequency above zero.")
    kinds = [(sector.direction, sector.speeds) for sector in sectors]
    if len(set(kinds)) < len(kinds):
        twice = next(kind for kind in kinds if kinds.count(kind) > 1)
        raise ScaleSplitError(f"{path} lists the wind from {twice[0]:g}° twice; keep one row.")
    total = calm + sum(sector.share for sector in sectors)
    return [sector._replace(share=sector.share / total) for sector in sectors if sector.share]


def _role(heading: str) -> str | None:
    if _speed_range(heading):
        return None
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", heading).lower()
    return next((role for role, pattern in HEADINGS.items() if re.search(pattern, words)), None)


def _is_header(cells: Sequence[str]) -> bool:
    binned = sum(_speed_range(cell) is not None for cell in cells[1:]) > 1
    return binned or {"direction", "frequency"} <= set(map(_role, cells))


def _sector(table: Table, row: Row, columns: dict[str, int], direction: float) -> Sector:
    sector = Sector(direction, table.number(row, columns["frequency"]))
    if not sector.share and "speed" not in columns:
        return sector
    if "scale" in columns:
        scale, shape = (table.number(row, columns[role]) for role in ("scale", "shape"))
        if sector.share and not (scale and shape):
            raise table.fault(row, "Weibull's A and k must be above zero")
        return sector._replace(weibull=(scale * _unit(table.header.cells[columns["scale"]]), shape))
    if "speed" not in columns:
        return sector
    cell, heading = row.cells[columns["speed"]], table.header.cells[columns["speed"]]
    low, high = _speed_range(cell) or [table.number(row, columns["speed"])] * 2
    unit = _unit(f"{heading} {cell}")
    return sector._replace(speeds=(low * unit, high * unit))


def _bins(table: Table) -> dict[int, tuple[float, float]]:
    """The columns of a table that has one for each range of speeds."""
    unit, bins = _unit(" ".join([table.title, *table.header.cells])), {}
    for index, heading in enumerate(table.header.cells):
        if speeds := (0.0, 0.0) if heading.lower().startswith("calm") else _speed_range(heading):
            bins[index] = speeds[0] * unit, speeds[1] * unit
        elif re.search(r"\d", heading) and index:
            raise table.fault(table.header, f"'{heading}' is no range of speeds such as 2-4")
    return bins


def _speed_range(text: str) -> tuple[float, float] | None:
    """A range with no upper end is taken to reach half as far again."""
    for pattern in (_RANGE, _BELOW, _ABOVE):
        if found := pattern.match(text):
            ends = [float(end.replace(",", ".")) for end in found.groups() if end]
            if pattern is _ABOVE:
                return ends[0], 1.5 * ends[0]
            return (0.0, ends[0]) if pattern is _BELOW else (min(ends), max(ends))
    return None


def _unit(text: str) -> float:
    units = METRES_PER_SECOND.items()
    return next(
        (size for name, size in units if re.search(name, text.lower().replace("_", " "))), 1
    )


def _direction(table: Table, row: Row, column: int) -> float:
    cell = row.cells[column]
    letters = re.sub(r"(?<=[ns])(orth|outh)|(?<=[ew])(ast|est)|[\s-]", "", cell.lower())
    if letters in COMPASS:
        return 22.5 * COMPASS.index(letters)
    if found := _RANGE.fullmatch(cell.replace("°", "")):
        first, last = (float(end.replace(",", ".")) for end in found.groups())
        return (first + (last - first) % 360 / 2) % 360
    degrees = table.number(row, column, kind="direction in degrees, or compass point")
    if degrees > 360:
        raise table.fault(row, f"the direction {cell} is over 360°")
    return degrees % 360
