"""The published criteria for pedestrian comfort and safety. docs/wind-site.md has their sources."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

# The gust speed is the mean plus this many standard deviations.
PEAK_FACTOR = 3.5
# A gust is as unpleasant as a steady wind that is slower by this ratio.
GUST_RATIO = 1.85


class Limit(NamedTuple):
    """A speed in m/s, and the percentage of the time for which it may be exceeded."""

    speed: float
    percent: float
    # Whether exactly that percentage is still allowed.
    inclusive: bool = True


@dataclass(frozen=True)
class Scale:
    """Classes from the calmest to the windiest; each but the last has a limit."""

    names: Sequence[str]
    limits: Sequence[Limit]
    # Places of this class or a windier one are listed as bad spots.
    first_bad: int = 1

    @property
    def speeds(self) -> list[float]:
        """The speeds that the limits name, each once."""
        return sorted({limit.speed for limit in self.limits})

    def classify(self, exceedance: Float[np.ndarray, "speed ..."]) -> Float[np.ndarray, "..."]:
        """Indices into `names`, from the shares of the time over `speeds`; NaN stays NaN."""
        classes = 0 * exceedance[0]
        for speed, percent, inclusive in self.limits:
            # A share that equals the limit is treated as such, however it was rounded.
            allowed = percent / 100 * (1 + (1e-9 if inclusive else -1e-9))
            classes += exceedance[self.speeds.index(speed)] > allowed
        return classes

    @property
    def rules(self) -> list[str]:
        """Each class's definition in words."""
        rules = [
            f"over {speed:g} m/s for {'at most' if inclusive else 'under'} {percent:g}% of the time"
            for speed, percent, inclusive in self.limits
        ]
        last = rules[-1].replace("at most", "more than").replace("under", "at least")
        return [*rules, last]


@dataclass(frozen=True)
class Criterion:
    title: str
    comfort: Scale
    safety: Scale
    # Above the ground, in metres.
    height: float = 1.5
    # Whether the gust-equivalent mean counts beside the mean.
    gusts: bool = True
    # Whether comfort is that of each place's worst season, and not of the whole year.
    worst_season: bool = False


def effective_speed(mean: np.ndarray, gust: np.ndarray, ratio: float = GUST_RATIO) -> np.ndarray:
    """The worse of the mean and the gust-equivalent mean."""
    return np.maximum(mean, gust / ratio)


CITY_OF_LONDON = Criterion(
    "City of London Lawson criteria",
    Scale(
        ("frequent sitting", "occasional sitting", "standing", "walking", "uncomfortable"),
        [Limit(speed, 5) for speed in (2.5, 4, 6, 8)],
        first_bad=3,
    ),
    Scale(("safe", "unsafe"), [Limit(15, 0.022)]),
    worst_season=True,
)
LAWSON_LDDC = Criterion(
    "Lawson LDDC criteria",
    Scale(
        ("sitting", "standing", "walking", "business walking", "uncomfortable"),
        [Limit(speed, 5) for speed in (4, 6, 8, 10)],
        first_bad=2,
    ),
    Scale(("safe", "unsafe for the frail", "unsafe for all"), [Limit(15, 0.023), Limit(20, 0.023)]),
)
NEN_8100 = Criterion(
    "NEN 8100",
    Scale(
        ("A: sitting long", "B: sitting briefly", "C: strolling", "D: traversing", "E: poor"),
        [Limit(5, percent, inclusive=False) for percent in (2.5, 5, 10, 20)],
        first_bad=3,
    ),
    Scale(("no risk", "limited risk", "dangerous"), [Limit(15, 0.05), Limit(15, 0.3, False)]),
    height=1.75,
    gusts=False,
)
CRITERIA = {"city-of-london": CITY_OF_LONDON, "lawson-lddc": LAWSON_LDDC, "nen-8100": NEN_8100}
