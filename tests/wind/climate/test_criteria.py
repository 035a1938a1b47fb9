"""The criteria against their published tables, and exceedances against a count of hours."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scalesplit.wind.climate.comfort import Climate, UnitWind
from scalesplit.wind.climate.criteria import CRITERIA
from scalesplit.wind.climate.periods import Period
from scalesplit.wind.climate.records import Record


def class_of(scale, speed, percent):
    """Of a place that has this speed for a percentage of 100,000 hours, and is otherwise calm."""
    speeds = np.where(np.arange(100_000) < round(1000 * percent), speed, 0.0)
    climate = Climate.of([UnitWind(0)], Record(speeds, 0 * speeds).rose(Period()))
    return scale.names[int(climate.classes([np.ones(1)], scale)[0])]


@pytest.mark.parametrize(
    ("name", "kind", "cases"),
    [
        (
            "city-of-london",
            "comfort",
            [
                (2.5, 50, "frequent sitting"),
                (30, 5, "frequent sitting"),
                (2.6, 5.1, "occasional sitting"),
                (4.1, 5.1, "standing"),
                (6.1, 5.1, "walking"),
                (8.1, 5.1, "uncomfortable"),
            ],
        ),
        ("city-of-london", "safety", [(15, 1, "safe"), (16, 0.022, "safe"), (16, 0.023, "unsafe")]),
        (
            "lawson-lddc",
            "comfort",
            [
                (4, 50, "sitting"),
                (4.1, 5.1, "standing"),
                (6.1, 5.1, "walking"),
                (8.1, 5.1, "business walking"),
                (10.1, 5.1, "uncomfortable"),
            ],
        ),
        (
            "lawson-lddc",
            "safety",
            [
                (21, 0.023, "safe"),
                (16, 0.024, "unsafe for the frail"),
                (21, 0.024, "unsafe for all"),
            ],
        ),
        (
            "nen-8100",
            "comfort",
            [(5, 50, "A"), (6, 2.4, "A"), (6, 2.5, "B"), (6, 5, "C"), (6, 10, "D"), (6, 20, "E")],
        ),
        (
            "nen-8100",
            "safety",
            [(16, 0.05, "no risk"), (16, 0.29, "limited risk"), (16, 0.3, "dangerous")],
        ),
    ],
)
def test_each_class_begins_where_its_table_says(name, kind, cases):
    scale = getattr(CRITERIA[name], kind)
    for speed, percent, expected in cases:
        assert class_of(scale, speed, percent).partition(":")[0] == expected


@given(st.integers(0, 2**16))
def test_exceedance_is_the_share_of_the_hours(seed):
    random = np.random.default_rng(seed)
    speeds, winds = 6 * random.weibull(2, 300) * (random.random(300) > 0.1), random.choice(4, 300)
    directions = (90 * winds + random.uniform(-40, 40, 300)) % 360
    ratios = random.uniform(0, 1.5, (4, 7)).round(1)
    climate = Climate.of(
        [UnitWind(90 * wind) for wind in range(4)], Record(speeds, directions).rose(Period())
    )
    counted = [(speeds[:, None] * ratios[winds] > limit).mean(0) for limit in (2.5, 8)]
    np.testing.assert_allclose(climate.exceedance(ratios, [2.5, 8]), counted, atol=1e-12)
