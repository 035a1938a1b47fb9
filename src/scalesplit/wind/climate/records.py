"""A weather station's record of wind speeds and directions, from an EPW or CSV file."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from scalesplit.errors import ScaleSplitError
from scalesplit.wind.climate.clock import months_and_hours
from scalesplit.wind.climate.periods import Period
from scalesplit.wind.climate.sectors import Sector
from scalesplit.wind.climate.table import Row, Sheet, Table, words
from scalesplit.wind.climate.units import compass_degrees, unit_size

# What a heading may say, in the order in which it is tried. The first kind is passed over.
HEADINGS = {
    "other": r"gust|peak|\b(max|min)imum|(?<!\d[ -])\b(max|min)\b|\bstd|deviation|sigma"
    r"|flag|qual|source|uncert|\bqc\b|radia|solar|wave|swell",
    "direction": r"direction|richtung|wind ?(dir|deg)|^(w?dir|wd|drct|deg|degrees)(\b|\d)",
    "speed": r"speed|velocity|geschwindigkeit|\b(w?spd|ws|sknt|sped|vel)(\b|\d)",
    "eastward": r"^u ?(\d+ ?m?)?\b|eastward",
    "northward": r"^v ?(\d+ ?m?)?\b|northward",
}
_MISSING = re.compile(
    r"|[-–?*/]+|mm?|#?n/?a|nan|null|none|missing|-?9999*([.,][09]+)?|-99([.,]\d+)?"
)
_NO_DIRECTION = re.compile(r"calm|vrb|var\w*|990")
# In m/s: above any hourly mean at a station, and above any station's long-term mean.
FASTEST_HOUR, FASTEST_MEAN = 60.0, 16.0
# EnergyPlus numbers its fields from 1; these are from 0.
EPW_MONTH, EPW_HOUR, EPW_DIRECTION, EPW_SPEED = 1, 3, 20, 21


@dataclass(frozen=True)
class Record:
    """Speeds in m/s. A direction is NaN where the wind was calm or variable."""

    speeds: np.ndarray
    directions: np.ndarray
    # None where the file does not say.
    months: np.ndarray | None = None
    hours: np.ndarray | None = None
    height: float | None = None
    latitude: float | None = None
    # How many rows had no speed.
    missing: int = 0

    def rose(self, period: Period) -> list[Sector]:
        """A sector for each whole degree; none if no wind was recorded in the period."""
        chosen = np.ones(len(self.speeds), bool)
        for values, wanted in (self.months, period.months), (self.hours, period.hours):
            if values is not None:
                chosen &= np.isin(values, wanted)
        speeds, degrees = self.speeds[chosen], self.directions[chosen].round() % 360
        directed = (speeds > 0) & np.isfinite(degrees)
        # Winds of variable direction are spread like the others.
        weight = np.mean(speeds > 0) / directed.sum() if directed.any() else 0
        groups = {
            float(degree): np.sort(speeds[directed & (degrees == degree)])
            for degree in np.unique(degrees[directed])
        }
        return [Sector(key, weight * len(group), recorded=group) for key, group in groups.items()]


def is_record_header(cells: Sequence[str]) -> bool:
    roles = set(map(_role, cells))
    return {"direction", "speed"} <= roles or {"eastward", "northward"} <= roles


def record_in(table: Table, unit: str | None = None) -> Record:
    """`unit` is that of the speeds, if the table names none."""
    headings, roles = table.header.cells, list(map(_role, table.header.cells))
    polar = {"direction", "speed"} <= set(roles)
    needed = ("speed", "direction") if polar else ("eastward", "northward")
    for role in needed:
        if roles.count(role) > 1:
            both = " and ".join([h for h, r in zip(headings, roles, strict=True) if r == role][:2])
            raise table.fault(table.header, f"{both} both give the {role}; keep one")
    first, second = map(roles.index, needed)
    # Footnotes and totals are no records.
    rows = [row for row in table.rows if row.cells[first] or row.cells[second]]
    table = replace(table, rows=[row for row in rows if not _is_summary(row.cells[0])])
    if polar:
        speeds, directions = _column(table, first, _speed), _column(table, second, _direction)
        directions *= 10 if re.search(r"10s|tens", headings[second].lower()) else 1
    else:
        east, north = _column(table, first, _component), _column(table, second, _component)
        speeds, directions = np.hypot(east, north), np.degrees(np.arctan2(-east, -north)) % 360
    # Two services imply a unit by their headings alone: Meteostat and the Iowa Mesonet.
    implied = "km/h" if "wpgt" in headings else "mph" if headings[first] == "sped" else None
    speeds *= unit_size(table, unit or implied, headings[first])
    height = re.search(r"(\d+) ?m\b(?! ?/)|^[uv](\d+)$", words(headings[first]))
    record = Record(speeds, directions, *months_and_hours(table))
    return _checked(table, replace(record, height=height and float(height[1] or height[2])))


def epw_record(sheet: Sheet) -> Record:
    """Hour 1 of an EPW file is from 0:00 to 1:00, and 999 is a missing value."""
    location, *others = sheet.rows
    rows = [row for row in others if row.cells[0].isdecimal()]
    table = Table(sheet.path, sheet.delimiter, "", location, rows)
    for row in rows:
        if len(row.cells) <= EPW_SPEED:
            raise table.fault(row, "the row ends before the wind speed; is the file complete?")
    months, hours = (_column(table, place, Table.number) for place in (EPW_MONTH, EPW_HOUR))
    speeds, directions = (
        _column(table, EPW_SPEED, _speed),
        _column(table, EPW_DIRECTION, _direction),
    )
    latitude = None
    if len(location.cells) > 6:
        latitude = table.number(location, 6, blank=0, kind="latitude", least=-90)
    return _checked(table, Record(speeds, directions, months, (hours - 1) % 24, None, latitude))


def _role(heading: str) -> str | None:
    text = words(heading)
    return next((role for role, pattern in HEADINGS.items() if re.search(pattern, text)), None)


def _is_summary(label: str) -> bool:
    return bool(re.match(r"(sub.?|grand )?totals?\b|sum\b|average|mean\b", label.lower()))


def _column(table: Table, column: int, parse: Callable[[Table, Row, int], float]) -> np.ndarray:
    """Each distinct cell is parsed once."""
    examples = {row.cells[column]: row for row in reversed(table.rows)}
    values = {
        cell: math.nan if _MISSING.fullmatch(cell.lower()) else parse(table, row, column)
        for cell, row in sorted(examples.items(), key=lambda example: example[1].line)
    }
    return np.array([values[row.cells[column]] for row in table.rows], float)


def _speed(table: Table, row: Row, column: int) -> float:
    return 0 if row.cells[column].lower() == "calm" else table.number(row, column, kind="speed")


def _component(table: Table, row: Row, column: int) -> float:
    return table.number(row, column, kind="velocity", least=-math.inf)


def _direction(table: Table, row: Row, column: int) -> float:
    cell = row.cells[column]
    if _NO_DIRECTION.fullmatch(cell.lower()):
        return math.nan
    if (degrees := compass_degrees(cell)) is None:
        degrees = table.number(row, column, kind="direction in degrees, or compass point")
    if degrees > 360:
        raise table.fault(row, f"the direction {cell} is over 360°")
    return degrees


def _checked(table: Table, record: Record) -> Record:
    """Without the rows that have no speed; refuses what no station would measure."""
    known = np.isfinite(record.speeds)
    speeds, directions = record.speeds[known], record.directions[known]
    windy = directions[speeds > 0]
    if not np.isfinite(windy).any():
        raise ScaleSplitError(f"{table.path} has no row with a wind speed and a direction.")
    if np.isnan(windy).mean() > 0.5:
        raise ScaleSplitError(f"Most of the winds in {table.path} have no direction.")
    if speeds.max() > FASTEST_HOUR:
        raise table.fault(
            table.rows[np.nanargmax(record.speeds)],
            f"{speeds.max():.4g} m/s is no plausible mean speed; leave missing values empty, and "
            "give other units than m/s in the heading or with --weather-units",
        )
    if speeds.mean() > FASTEST_MEAN:
        raise ScaleSplitError(
            f"The speeds in {table.path} average {speeds.mean():.0f} m/s; give their unit in the "
            "heading or with --weather-units."
        )
    if np.nanmax(windy) <= 36 and len(np.unique(windy)) > 12:
        raise ScaleSplitError(
            f"No direction in {table.path} is over 36; convert radians or tens of degrees to "
            "degrees."
        )
    return replace(
        record,
        speeds=speeds,
        directions=directions,
        months=None if record.months is None else record.months[known],
        hours=None if record.hours is None else record.hours[known],
        missing=int((~known).sum()),
    )
