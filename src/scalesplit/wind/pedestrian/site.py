"""What the simulation and the model are given, and what they answer."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from jaxtyping import Float
from torch import Tensor

from scalesplit.errors import ScaleSplitError
from scalesplit.wind.climate.criteria import PEAK_FACTOR

Maps = Float[np.ndarray, "direction y x"]
Speeds = TypeVar("Speeds", np.ndarray, Tensor)


@dataclass(frozen=True, eq=False)
class HeightMap:
    """Roofs in metres above flat ground, 0 where it is open, on square cells `cell` metres wide.

    The first axis runs north and the second east.
    """

    heights: Float[np.ndarray, "y x"]
    cell: float

    def __post_init__(self) -> None:
        heights = np.ascontiguousarray(self.heights, np.float32)
        if heights.ndim != 2 or heights.size == 0:
            raise ScaleSplitError(f"A height map has two axes, (y, x), not shape {heights.shape}.")
        if not (np.isfinite(heights).all() and heights.min() >= 0):
            raise ScaleSplitError("A height map's heights must be finite and not negative.")
        require_positive(cell=self.cell)
        object.__setattr__(self, "heights", heights)


@dataclass(frozen=True, eq=False)
class SpeedRatios:
    """Speeds over the approach speed at the reference height. Buildings hold NaN.

    The model also gives the lower and upper bounds of 90% intervals; a simulation gives none.
    """

    mean: Maps
    deviation: Maps
    mean_bounds: tuple[Maps, Maps] | None = None
    gust_bounds: tuple[Maps, Maps] | None = None

    @property
    def gust(self) -> Maps:
        return gust_speed(self.mean, self.deviation)


def gust_speed(mean: Speeds, deviation: Speeds) -> Speeds:
    return mean + PEAK_FACTOR * deviation


def require_question(directions: Sequence[float], **lengths: float) -> None:
    """Refuse directions and lengths that have no meaning."""
    if len(directions) == 0 or not all(map(math.isfinite, directions)):
        raise ScaleSplitError("Give one or more wind directions in degrees, such as 270 for west.")
    require_positive(**lengths)


def require_positive(**lengths: float) -> None:
    for name, length in lengths.items():
        if not (math.isfinite(length) and length > 0):
            raise ScaleSplitError(f"The {name.replace('_', ' ')} must be positive, not {length:g}.")
