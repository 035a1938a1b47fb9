"""The months and hours of the day that comfort is judged for."""

import calendar
import re
from dataclasses import dataclass

from scalesplit.errors import ScaleSplitError

YEAR = tuple(range(1, 13))
DAY = tuple(range(24))
# North of the equator.
SEASONS = {"winter": (12, 1, 2), "spring": (3, 4, 5), "summer": (6, 7, 8), "autumn": (9, 10, 11)}
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_TO = r"\s*(?:-|–|\bto\b)\s*"


@dataclass(frozen=True)
class Period:
    """`hours` are those that begin at 0:00, 1:00 and so on."""

    months: tuple[int, ...] = YEAR
    hours: tuple[int, ...] = DAY
    season: str = ""

    def __str__(self) -> str:
        months = ", ".join(
            " to ".join(dict.fromkeys(calendar.month_name[month] for month in run))
            for run in _runs(self.months, 12)
        )
        text = f"{self.season} ({months})" if self.season else months
        text = "the whole year" if len(self.months) == 12 else text
        return ", ".join(filter(None, [text, self.time_of_day]))

    @property
    def time_of_day(self) -> str:
        runs = [] if len(self.hours) == 24 else _runs(self.hours, 24)
        return " and ".join(f"{first}:00 to {last + 1}:00" for first, last in runs)


def season(name: str, hours: tuple[int, ...] = DAY, *, southern: bool = False) -> Period:
    """A season by name, the year, or months such as may-sep or 11-2,4."""
    name = name.strip().lower().replace("fall", "autumn")
    if name in SEASONS:
        months = tuple((month + 5) % 12 + 1 if southern else month for month in SEASONS[name])
        return Period(months, hours, name)
    if name in ("year", "annual", "all"):
        return Period(YEAR, hours)
    chosen: list[int] = []
    for part in re.split(r"\s*[,;]\s*", name):
        ends = [_month(end) for end in re.split(_TO, part, maxsplit=1)]
        chosen += [(ends[0] + step - 1) % 12 + 1 for step in range((ends[-1] - ends[0]) % 12 + 1)]
    return Period(tuple(dict.fromkeys(chosen)), hours)


def hours_of_day(text: str) -> tuple[int, ...]:
    """8-20 is from 8:00 to 20:00; 22-6 passes midnight."""
    hours: set[int] = set()
    for part in re.split(r"\s*[,;]\s*", text.strip()):
        found = re.fullmatch(rf"(\d\d?)(?:[:.]00)?{_TO}(\d\d?)(?:[:.]00)?", part)
        first, last = map(int, found.groups()) if found else (0, 0)
        if first == last or max(first, last) > 24:
            raise ScaleSplitError(f"--hours takes whole hours, such as 8-20; not '{text}'.")
        hours |= {(first + step) % 24 for step in range((last - first - 1) % 24 + 1)}
    return tuple(sorted(hours))


def _month(text: str) -> int:
    if text[:3] in _MONTHS:
        return _MONTHS.index(text[:3]) + 1
    if text.isdecimal() and int(text) in YEAR:
        return int(text)
    raise ScaleSplitError(
        f"--season takes {', '.join(SEASONS)}, year, worst, or months such as may-sep; "
        f"not '{text}'."
    )


def _runs(values: tuple[int, ...], cycle: int) -> list[tuple[int, int]]:
    """The first and last of each unbroken run of months or hours."""
    present, runs = {value % cycle: value for value in values}, []
    for first in (value for value in values if (value - 1) % cycle not in present):
        last = first
        while (last + 1) % cycle in present:
            last = present[(last + 1) % cycle]
        runs.append((first, last))
    return runs
