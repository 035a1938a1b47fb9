import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scalesplit import ScaleSplitError
from scalesplit.wind.climate.rose import read_wind_rose
from scalesplit.wind.climate.sectors import Sector

EXPECTED = [Sector(0, 0.125), Sector(247.5, 0.875)]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("rose") / "rose.csv"

    def read(text, encoding="utf-8"):
        path.write_bytes(text.encode(encoding))
        return read_wind_rose(path)

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        "direction,frequency\n0,0.125\n247.5,0.875\n",
        "Wind Direction (°);Frequency (%)\r\n360°;12,5\r\n247,5°;87,5\r\n;\r\nTotal;100\r\n",
        'Airport, 1991-2020\n\n"Sector","Probability",Remark\n N ,"12,5%",\nWSW,87.5 %,often\n',
        "direction;hours\n[deg];[h]\n0;1 000\n247,5;7 000\n",
        "hours\tdirection\n100\tnorth\n700\twest-southwest\n",
        "sep=;\ndirection;share\n348.75-11.25;1\n236.25-258.75;7\n90;0\n",
    ],
)
def test_spreadsheet_forms_read_alike(read, text, encoding):
    assert read(text, encoding) == EXPECTED


def test_speeds_in_every_layout(read):
    assert read("direction,frequency,speed (km/h)\nW,3,18\ncalm,1,\n") == [
        Sector(270, 0.75, (5, 5))
    ]
    assert read("direction,frequency,speed\n,%,km/h\nW,3,18\n") == [Sector(270, 1, (5, 5))]
    assert read("sector,f,Weibull A,Weibull k\n90,1,6,2\n") == [Sector(90, 1, weibull=(6, 2))]
    assert read("direction,speed,frequency\n90,2-4,1\n") == [Sector(90, 1, (2, 4))]
    slow, fast = read(",<2,2-6,>6,Total\nE,1,,3,4\nTotal,1,0,3,4\n")
    assert (slow, fast[:3]) == (Sector(90, 0.25, (0, 2)), (90, 0.75, (6, math.inf)))


def test_the_storms_of_a_rayleigh_wind_are_recovered_from_its_open_range(read):
    over = [math.exp(-((speed / 7) ** 2)) for speed in (4, 8, 16)]
    rose = read(f"direction,0-4,4-8,>8\nW,{1 - over[0]},{over[0] - over[1]},{over[1]}\n")
    found = sum(sector.share * sector.above(np.array([4, 8, 16]), 1) for sector in rose)
    assert found == pytest.approx(over)


def test_a_mean_speed_is_not_taken_for_a_steady_wind(read):
    (sector,) = read("direction,frequency,mean speed\nW,1,5\n")
    assert sector.mean_speed(1) == pytest.approx(5, rel=1e-4)
    assert sector.above(np.array(10), 1) == pytest.approx(math.exp(-math.pi))


@pytest.mark.parametrize("mark", ["-", "  "])
@pytest.mark.parametrize(
    ("unit", "size"),
    [
        ("miles per hour", 0.44704),
        ("Kilometres per hour", 1 / 3.6),
        ("km h-1", 1 / 3.6),
        ("knots", 1852 / 3600),
        ("meters per second", 1),
        ("ft/s", 0.3048),
    ],
)
def test_a_unit_in_the_title_holds_for_every_layout(read, unit, size, mark):
    title = f"# Knott's Field, 1991-2020\n# Wind Speed Units: {unit}\n"
    ranges = f"Direction,Calm     , 2.0{mark}9.9,10.0{mark}19.9,20.0+\n315-045  ,10,10,5,5\n"
    assert [sector.speeds[0] for sector in read(title + ranges)] == pytest.approx(
        [0, 2 * size, 10 * size, 20 * size]
    )
    assert read(f"{title}direction,frequency,speed\nW,1,9\n")[0].speeds[0] == 9 * size
    assert read(f"{title}direction,frequency,A,k\nW,1,9,2\n")[0].weibull == (9 * size, 2)


@given(st.lists(st.integers(1, 999), min_size=1, max_size=36), st.sampled_from(",;\t"))
def test_shares_are_of_the_total(read, hours, mark):
    rows = "".join(f"{10 * index}{mark}{count}\n" for index, count in enumerate(hours))
    shares = [sector.share for sector in read(f"direction{mark}hours\n{rows}")]
    assert shares == pytest.approx([count / sum(hours) for count in hours])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no row of headings"),
        ("0,10\n90,20\n", "no row of headings"),
        ("direction;hours\n0;1.234\n90;850\n", r"line 2: '1.234' is ambiguous"),
        ('direction,hours\n0,"1,234"\n90,850\n', "ambiguous"),
        ("direction,frequency\n0,12,5\n", "more cells than headings"),
        ("direction,frequency\n0,12%\n90,0.1\n", "line 3.*lacks the %"),
        ("direction,frequency\n0,1\n360,1\n", "twice"),
        ("direction,frequency\n0,-1\n", "zero or more"),
        ("direction,frequency\n0,\n", "line 2"),
        ("direction,frequency\nup,1\n", "compass point"),
        ("direction,frequency\n# seen, in May\n#N/A,1\n90,2\n", "line 3: '#N/A'"),
        ("direction,frequency\n400,1\n", "over 360"),
        ("direction,frequency\n0,0\n", "above zero"),
        ("direction,summer frequency,winter frequency\n0,1,2\n", "two columns"),
        ("direction,frequency,A\n0,1,6\n", "both A and k"),
        ("Units: Beaufort\ndirection,0-2,2-4\n0,1,1\n", "Beaufort numbers"),
        ("knots or mph\ndirection,0-2,2-4\n0,1,1\n", "both knots and mph"),
        ("direction,0-2,02-Apr,4-6\n0,1,1,1\n", "no range of speeds"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_named(read, text, message):
    with pytest.raises(ScaleSplitError, match=message):
        read(text)
