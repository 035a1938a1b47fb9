"""The winds that a study computes, and how often each blows."""

from dataclasses import dataclass, field

import numpy as np

from scalesplit.errors import ScaleSplitError
from scalesplit.wind.climate.comfort import Climate, UnitWind
from scalesplit.wind.climate.periods import DAY, Period, hours_of_day
from scalesplit.wind.climate.sectors import angle_between, mean_speed
from scalesplit.wind.climate.weather import STATION_HEIGHT, Weather, terrain_factor
from scalesplit.wind.design.options import DesignOptions

SECTORS = 16
# In metres: suburbs and towns.
ROUGHNESS = 0.3
# In m/s, without weather or --speed.
SPEED = 5.0


@dataclass(frozen=True)
class Winds:
    """Speeds are those of the wind that approaches the site, at the reference height."""

    directions: list[float]
    speeds: np.ndarray
    reference_height: float
    roughness: float
    notes: list[str]
    # The rest is empty without weather. Safety is judged over the year, and comfort by the worst
    # of its periods.
    year: Climate | None = None
    comfort: dict[Period, Climate] = field(default_factory=dict)
    seasons: dict[Period, Climate] = field(default_factory=dict)
    safety_period: Period = field(default_factory=Period)

    @property
    def shares(self) -> np.ndarray:
        """Of the time; with the calms they sum to 1."""
        even = [1 / len(self.directions)] * len(self.directions)
        return np.array(self.year.weights if self.year else even)

    @property
    def comfort_period(self) -> str:
        first, *others = self.comfort
        worst = ", ".join(filter(None, ["each place's worst season", first.time_of_day]))
        return worst if others else str(first)


def choose_winds(options: DesignOptions, latitude: float | None) -> Winds:
    roughness = options.roughness or ROUGHNESS
    if options.weather is None:
        speed, height = options.speed or SPEED, options.reference_height or STATION_HEIGHT
        directions = sorted(options.direction) or _evenly(options.sectors or SECTORS)
        note = (
            f"The wind approaches at {speed:g} m/s at a height of {height:g} m, over terrain with "
            f"a roughness length of {roughness:g} m."
        )
        return Winds(directions, np.full(len(directions), speed), height, roughness, [note])

    weather = Weather.read(options.weather, options.weather_units)
    record = weather.record
    height = options.reference_height or (record and record.height) or STATION_HEIGHT
    factor = terrain_factor(height, options.station_roughness, roughness)
    directions = _directions(weather, options)
    units = [UnitWind(direction) for direction in directions]

    def climate(period: Period) -> Climate:
        rose = weather.rose(period)
        if not any(sector.has_speeds for sector in rose):
            if options.speed is None:
                raise ScaleSplitError(f"{weather.path} gives no speeds; add them, or give --speed.")
            steady = options.speed, options.speed
            return Climate.of(units, [sector._replace(speeds=steady) for sector in rose])
        return Climate.of(units, [sector.scaled(factor) for sector in rose])

    if latitude is None and record is not None:
        latitude = record.latitude
    southern = (latitude or 0) < 0
    hours = DAY if options.hours is None else hours_of_day(options.hours)
    name = options.season or ("worst" if options.criteria.worst_season else "year")
    period = weather.period("year" if name == "worst" else name, hours, southern=southern)
    seasons = {one: climate(one) for one in weather.seasons(hours, southern=southern)}
    if options.season == "worst" and not seasons:
        raise ScaleSplitError(
            f"--season worst needs dates in every month; {weather.path} lacks them."
        )
    comfort = seasons if name == "worst" and seasons else {period: climate(period)}

    year = climate(weather.year)
    overall = mean_speed([sector for part in year.sectors for sector in part], 1)
    speeds = [options.speed or (mean_speed(part, 1) if part else overall) for part in year.sectors]
    notes = _weather_notes(weather, options, height, roughness, factor)
    if name == "worst" and not seasons:
        notes.append(
            "The criteria ask for the worst season, but the weather does not give all four."
        )
    return Winds(
        directions, np.array(speeds), height, roughness, notes, year, comfort, seasons, weather.year
    )


def _evenly(count: int) -> list[float]:
    return [360 * index / count for index in range(count)]


def _directions(weather: Weather, options: DesignOptions) -> list[float]:
    """A coarse rose keeps its own directions. Those that were asked for are added."""
    own = sorted({sector.direction for sector in weather.sectors})
    if options.sectors or not 0 < len(own) <= SECTORS:
        own = _evenly(options.sectors or SECTORS)
    asked = options.direction
    return sorted([*asked, *(one for one in own if all(angle_between(one, a) > 1 for a in asked))])


def _weather_notes(
    weather: Weather, options: DesignOptions, height: float, roughness: float, factor: float
) -> list[str]:
    name, record = weather.path.name, weather.record
    if record is None and not any(sector.has_speeds for sector in weather.sectors):
        return [
            f"{name} gives no speeds, so every wind approaches at a steady {options.speed:g} m/s "
            f"at {height:g} m, over a roughness length of {roughness:g} m. The classes hold for "
            "that speed only."
        ]
    if record is None:
        windy = sum(sector.share for sector in weather.sectors)
        held, mean = "is a wind rose", windy * mean_speed(weather.sectors, 1)
    else:
        held, mean = f"has {len(record.speeds):,} records", record.speeds.mean()
    notes = [
        f"{name} {held} with a mean of {mean:.1f} m/s at {height:g} m. From the station's "
        f"roughness length of {options.station_roughness:g} m to the site's of {roughness:g} m, "
        f"its speeds were multiplied by {factor:.2f}."
    ]
    if record and record.missing:
        notes.append(f"{record.missing:,} rows without a wind were left out.")
    if len(weather.year.months) < 12:
        notes.append(f"The weather covers only {weather.year}, and so do the classes.")
    elif record and record.months is None and len(record.speeds) < 8760:
        notes.append("The records have no dates, and are taken to stand for the whole year.")
    steady = [one for one in weather.sectors if one.speeds and 0 < one.speeds[0] == one.speeds[1]]
    if steady and len(steady) == len({one.direction for one in weather.sectors}):
        notes.append(
            "Each direction blows steadily at its one speed. If those are averages, head the "
            "column 'mean speed', so that the stronger winds count."
        )
    return notes
