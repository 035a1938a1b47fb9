"""The month and the hour of each row of a weather table."""

import re
import warnings
from collections.abc import Sequence

import numpy as np

from scalesplit.wind.climate.table import Table, words

_TIME = re.compile(r"(?:^|[\sT_:])(\d\d?)(?::\d\d|(?<=\d{8}:\d\d)\d\d|(?=\s*[ap]m))(.*)$", re.I)
_DAY_AND_MONTH = re.compile(r"(\d\d?)[./-](\d\d?)(?:[./-](?:\d\d|\d{4}))?")
_COMPACT = re.compile(r"(\d{8})(\d\d)(?:\d\d)?")


def months_and_hours(table: Table) -> tuple[np.ndarray | None, np.ndarray | None]:
    """None for whichever the table does not give. Times are taken as they stand, in any zone."""
    headings = [words(heading) for heading in table.header.cells]

    def column(pattern: str) -> list[str] | None:
        places = [index for index, text in enumerate(headings) if re.search(pattern, text)]
        return [row.cells[places[0]] for row in table.rows] if places else None

    months = _whole(column(r"^(month|mo|mm)$"), 1, 12)
    hours = _whole(column(r"^(hour|hr|hh|time)\b"), 0, 24)
    stamps = column(r"date|datum") or column(r"time|valid|zeit|^$") or []
    stamps = _spelled_out(stamps)
    dates, times = zip(*map(_split, stamps), strict=True) if stamps else ((), ())
    if months is None and any(dates):
        months = _months(table, dates)
    if hours is None and not any(times):
        times = tuple(_split(cell)[1] for cell in column(r"^(time|hour|zeit|uhrzeit)\b") or [])
    if hours is None and any(times):
        # Spreadsheets write midnight as a date alone.
        hours = np.array([int(time or 0) for time in times])
    return months, None if hours is None else hours % 24


def _whole(cells: list[str] | None, least: int, most: int) -> np.ndarray | None:
    """The cells as numbers, if they all are whole and in range."""
    if not cells or not all(cell.isdecimal() and least <= int(cell) <= most for cell in set(cells)):
        return None
    return np.array(list(map(int, cells)))


def _spelled_out(stamps: list[str]) -> list[str]:
    """Spreadsheets count days from 30 December 1899, and Unix counts seconds from 1970."""
    for pattern, seconds, origin in (
        (r"[2-5]\d{4}([.,]\d+)?", 86400, "1899-12-30"),
        (r"(?!19|20)\d{9,10}", 1, "1970-01-01"),
    ):
        if stamps and all(re.fullmatch(pattern, stamp) for stamp in stamps):
            counts = np.array([float(stamp.replace(",", ".")) for stamp in stamps])
            minutes = (counts * seconds / 60).round().astype("timedelta64[m]")
            times = np.datetime64(origin) + minutes
            timed = (minutes.astype(int) % 1440).any()
            return list(np.datetime_as_string(times, "m" if timed else "D"))
    return stamps


def _split(stamp: str) -> tuple[str, str]:
    """The date and the hour; either may be empty."""
    if found := _COMPACT.fullmatch(stamp):
        return found[1], found[2]
    if not (found := _TIME.search(stamp)):
        return stamp, ""
    hour, rest = int(found[1]), found[2].lower().replace(".", "")
    if "am" in rest or "pm" in rest:
        hour = hour % 12 + 12 * ("pm" in rest)
    return stamp[: found.start()].strip(" ,"), str(hour)


def _months(table: Table, dates: Sequence[str]) -> np.ndarray | None:
    from pandas import to_datetime

    distinct = list(dict.fromkeys(dates))
    if all(re.fullmatch(r"\d{0,7}([.,]\d+)?|\d{9,}", date) for date in distinct):
        # Counters of hours, days or seconds name no month.
        return None
    pairs = [found.groups() for date in distinct if (found := _DAY_AND_MONTH.fullmatch(date))]
    if len(pairs) == len(distinct):
        fields = [field for field in np.array(pairs, int).T if field.max() <= 12]
        if len(fields) != 1 and not (fields and np.array_equal(*fields)):
            raise table.fault(
                table.rows[0],
                "the dates do not show whether the day or the month comes first; "
                "write them as 2024-01-31",
            )
        months = fields[0].astype(float)
    else:
        with warnings.catch_warnings(action="ignore"):
            months = to_datetime(distinct, errors="coerce").month.to_numpy(float)
    if np.isnan(months).any():
        odd = distinct[np.isnan(months).argmax()]
        row = table.rows[dates.index(odd)]
        raise table.fault(row, f"'{odd[:40]}' is no date like the others; write 2024-01-31")
    by_date = dict(zip(distinct, months, strict=True))
    return np.array([by_date[date] for date in dates])
