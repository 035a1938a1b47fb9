"""Weather records as their services and spreadsheets write them."""

import numpy as np
import pandas as pd
import pytest

from scalesplit import ScaleSplitError
from scalesplit.wind.climate.periods import DAY, Period, hours_of_day, season
from scalesplit.wind.climate.weather import Weather, terrain_factor

TIMES = pd.date_range("2021-01-01", "2021-12-31 23:00", freq="31h")
SPEEDS = (6 * np.random.default_rng(0).weibull(2, len(TIMES))).round(1) + 0.1
DIRECTIONS = np.random.default_rng(1).integers(0, 360, len(TIMES))
HOURS = list(zip(TIMES, SPEEDS, DIRECTIONS, strict=True))


@pytest.fixture
def read(tmp_path):
    def read(text, name="weather.csv", encoding="utf-8", **options):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return Weather.read(tmp_path / name, **options)

    return read


def table(header, row):
    return "\n".join([header, *(row(*hour) for hour in HOURS)]) + "\n"


def epw(latitude=52.3):
    header = f"LOCATION,Höhe,-,XX,TMY,1,{latitude},4.8,1.0,-2\nCOMMENTS 1,a; b\nDATA PERIODS,1,1"
    return table(
        header,
        lambda t, s, d: (
            f"2021,{t.month},{t.day},{t.hour + 1},60,?9,{'5,' * 14}{d},{s:.1f}{',9' * 13}"
        ),
    )


FORMS = {
    "plain": table("time,wind_speed,wind_direction", lambda t, s, d: f"{t},{s:.1f},{d}"),
    "with a station above and gusts beside": table(
        "latitude,longitude\n52.5,13.4\n\n"
        "time,wind_gusts_10m (km/h),wind_speed_10m (km/h),wind_direction_10m (°),T (deg C)",
        lambda t, s, d: f"{t:%Y-%m-%dT%H:%M},99,{3.6 * s:.2f},{d},-3",
    ),
    "German": table(
        "Datum;Uhrzeit;Windrichtung;Windgeschwindigkeit",
        lambda t, s, d: f"{t:%d.%m.%Y;%H:%M};{d};" + f"{s:.1f}".replace(".", ","),
    ),
    "American": table(
        "Date/Time,Wind Dir,Wind Speed (miles per hour),Dir source",
        lambda t, s, d: f"{t:%m/%d/%y %I:%M %p},{d},{s / 0.44704:.4f},A",
    ),
    "airport": table(
        "station,valid,drct,sknt",
        lambda t, s, d: f"AMW,{t:%Y-%m-%d %H}:53,{d}.00,{s * 3600 / 1852:.4f}",
    )
    + "AMW,2021-12-31 23:53,M,M\n",
    "in columns": table(
        "YEAR,MO,DY,HR,WS10M,WD10M", lambda t, s, d: f"2021,{t.month},{t.day},{t.hour},{s:.1f},{d}"
    )
    + "2021,12,31,23,-999.0,-999.0\n",
    "compact": table("time(UTC),WS10m,WD10m", lambda t, s, d: f"{t:%Y%m%d:%H%M},{s:.1f},{d}")
    + "\nWS10m: 10-m total wind speed (m/s)\n",
    "a row of units": table(
        "TIMESTAMP,Speed,Direction\nTS,km/h,deg", lambda t, s, d: f"{t},{3.6 * s:.2f},{d}"
    ),
    "a spreadsheet's day numbers": table(
        "date,speed,direction",
        lambda t, s, d: f"{44196 + t.day_of_year + t.hour / 24:.5f},{s:.1f},{d}",
    ),
    "Unix times": table("time,speed,direction", lambda t, s, d: f"{t.timestamp():.0f},{s:.1f},{d}"),
    "components": table(
        "valid_time,u10,v10",
        lambda t, s, d: f"{t},{-s * np.sin(np.radians(d)):.6f},{-s * np.cos(np.radians(d)):.6f}",
    ),
    "EPW": epw() + f"2021,12,31,24,60,?9,{'5,' * 14}999,999{',9' * 13}\n",
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_hours(read, form):
    record = read(FORMS[form], encoding="cp1252").record
    np.testing.assert_allclose(record.speeds, SPEEDS, atol=1e-3)
    np.testing.assert_array_equal(record.directions.round() % 360, DIRECTIONS)
    np.testing.assert_array_equal(record.months, TIMES.month)
    np.testing.assert_array_equal(record.hours, TIMES.hour)


def test_a_season_and_its_hours_choose_the_rows(read):
    weather = read(epw(-33.9), "town.epw")
    period = weather.period("summer", hours_of_day("22-6"), southern=weather.record.latitude < 0)
    assert str(period) == "summer (December to February), 22:00 to 6:00"
    chosen = TIMES.month.isin([12, 1, 2]) & ((TIMES.hour >= 22) | (TIMES.hour < 6))
    found = np.concatenate([sector.recorded for sector in weather.rose(period)])
    assert sorted(found) == pytest.approx(sorted(SPEEDS[chosen]))
    assert season("Nov - Feb, 5").months == (11, 12, 1, 2, 5)


def test_calms_count_and_variable_winds_are_spread(read):
    rows = "0,0\ncalm,\n4,VRB\n4,W\n4,270\n4,E\n"
    rose = read(f"speed,direction\n{rows}").rose(Period())
    assert {one.direction: one.share for one in rose} == pytest.approx({90: 2 / 9, 270: 4 / 9})


def test_a_part_of_a_year_is_not_called_a_year(read):
    weather = read("\n".join(FORMS["plain"].splitlines()[:40]))
    assert str(weather.period("year", DAY, southern=False)) == "January to February"
    assert weather.seasons(DAY, southern=False) == []
    with pytest.raises(ScaleSplitError, match="not all of summer"):
        weather.period("summer", DAY, southern=False)


def test_a_rose_has_no_seasons_or_hours(read):
    weather = read("direction,frequency,speed\nW,1,18\n", unit="km/h")
    assert weather.rose(Period())[0].speeds == (5, 5)
    with pytest.raises(ScaleSplitError, match="needs dates"):
        weather.period("winter", DAY, southern=False)
    with pytest.raises(ScaleSplitError, match="needs times"):
        weather.period("year", (8, 9), southern=False)


def test_the_terrain_factor_is_the_eurocodes():
    # Its roughness factors at 100 m are 1.444 for category II and 1.251 for category III.
    assert terrain_factor(100, 0.05, 0.3) == pytest.approx(1.251 / 1.444, abs=1e-3)
    assert terrain_factor(10, 0.3, 0.3) == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n", "no row of headings"),
        ("speed,direction\n", "no row with a wind speed"),
        ("speed 10m,speed 100m,direction\n1,2,3\n", "both give the speed"),
        ("speed,direction\n3,10\n99.9,20\n", "line 3: 99.9 m/s"),
        ("speed,direction\n30,10\n25,20\n", "--weather-units"),
        ("speed,direction\n3,10\nfast,20\n", "line 3: 'fast' is no speed"),
        ("speed,direction\n" + "".join(f"3,{n / 10}\n" for n in range(62)), "radians"),
        ("date,speed,direction\n01/02/2024,3,10\n01/03/2024,3,10\n", "day or the month"),
        ("date,speed,direction\n2024-01-02,3,10\n####,3,10\n", "line 3: '####' is no date"),
        (epw()[:-40], "ends before the wind speed"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_named(read, text, message):
    with pytest.raises(ScaleSplitError, match=message):
        read(text)
