"""The weather at a site: a station's record or wind rose, moved to the site's terrain."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from scalesplit.errors import ScaleSplitError
from scalesplit.wind.climate.periods import DAY, SEASONS, YEAR, Period, season
from scalesplit.wind.climate.records import Record, epw_record, is_record_header, record_in
from scalesplit.wind.climate.rose import is_rose_header, rose_in
from scalesplit.wind.climate.sectors import Sector
from scalesplit.wind.climate.table import Sheet

# The standard station measures at 10 m over open, mown grass.
STATION_HEIGHT, STATION_ROUGHNESS = 10.0, 0.03


def terrain_factor(height: float, station_roughness: float, site_roughness: float) -> float:
    """The speed over the site's terrain as a share of that over the station's, at one height.

    The friction velocities are related as in EN 1991-1-4, equation 4.5, and the profiles are the
    logarithmic ones that the simulation's approach flow has.
    """
    profiles = math.log1p(height / site_roughness) / math.log1p(height / station_roughness)
    return (site_roughness / station_roughness) ** 0.07 * profiles


@dataclass(frozen=True)
class Weather:
    """Holds either a record or a rose."""

    path: Path
    record: Record | None = None
    sectors: tuple[Sector, ...] = ()

    @classmethod
    def read(cls, path: str | Path, unit: str | None = None) -> "Weather":
        sheet = Sheet.read(path)
        if sheet.rows and sheet.rows[0].cells[0].upper() == "LOCATION" and _is_epw(sheet):
            return cls(sheet.path, epw_record(sheet))
        table = sheet.table(lambda cells: is_rose_header(cells) or is_record_header(cells))
        if table is None:
            raise ScaleSplitError(
                f"{sheet.path} is no EPW file, and has no row of headings such as "
                "time,speed,direction or direction,frequency; see docs/wind-site.md."
            )
        headings = table.header.cells
        # A wide record may have a column such as "precipitation probability" or "hours".
        if is_record_header(headings) and (not is_rose_header(headings) or _is_dated(headings)):
            return cls(sheet.path, record_in(table, unit))
        return cls(sheet.path, sectors=tuple(rose_in(table, unit)))

    @property
    def year(self) -> Period:
        """As much of the year as the file covers."""
        if self.record is None or self.record.months is None:
            return Period()
        return Period(tuple(month for month in YEAR if month in self.record.months))

    def rose(self, period: Period) -> list[Sector]:
        rose = self.record.rose(period) if self.record else list(self.sectors)
        if not rose:
            raise ScaleSplitError(f"{self.path} records no wind in {period}.")
        return rose

    def period(self, name: str, hours: tuple[int, ...], *, southern: bool) -> Period:
        """A season by name, or months, if the file can tell them apart."""
        period, year = season(name, hours, southern=southern), self.year.months
        if hours != DAY and (self.record is None or self.record.hours is None):
            raise ScaleSplitError(f"--hours needs times of day, which {self.path} does not give.")
        if len(period.months) == 12:
            return Period(year, hours)
        if self.record is None or self.record.months is None:
            raise ScaleSplitError(f"--season needs dates, which {self.path} does not give.")
        if not np.isin(period.months, year).all():
            raise ScaleSplitError(f"{self.path} covers {self.year}, not all of {period}.")
        return period

    def seasons(self, hours: tuple[int, ...], *, southern: bool) -> list[Period]:
        """The four seasons, if the file has dates in every month; otherwise none."""
        if self.record is None or self.record.months is None or self.year.months != YEAR:
            return []
        return [self.period(name, hours, southern=southern) for name in SEASONS]


def _is_epw(sheet: Sheet) -> bool:
    named = any(row.cells[0].upper() == "DATA PERIODS" for row in sheet.rows[:20])
    return named or sheet.path.suffix.lower() == ".epw"


def _is_dated(headings: list[str]) -> bool:
    return any(
        heading.lower().startswith(("date", "time", "year", "valid")) for heading in headings
    )
