"""Whether a simulation is statistically steady, and from which frame on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from scalesplit.evaluation.verdict.signature import ENERGY, MEAN, VARIANCE, Quantity, Signature

# Fewer frames cannot show that a flow is steady.
FEWEST_FRAMES = 12
# Correlations with time, over the later half, that mark a trend: by themselves, or if the whole
# record leans the same way.
STRAIGHT, RISING, LEANING = 0.99, 0.9, 0.8
# Smaller changes, in the logarithm of an energy or in units of a field's spread, are rounding.
ROUNDING = 1e-4
# A spin-up lasts while a level is this far from its later values, and so many deviations.
SPIN_UP, DEVIATIONS = 0.25, 5


class Trend(NamedTuple):
    quantity: Quantity
    rises: bool
    series: np.ndarray


def levels(signatures: Sequence[Signature]) -> dict[Quantity, np.ndarray]:
    """The series that show whether a flow grows or decays."""
    series = {}
    for quantity in signatures[0]:
        if quantity.topic in (ENERGY, VARIANCE, MEAN):
            values, scales = np.array(
                [(*one[quantity].values, one[quantity].scale) for one in signatures]
            ).T
            is_ratio = quantity.topic.is_ratio
            series[quantity] = (
                np.log(np.maximum(values, scales)) if is_ratio else values / scales.mean()
            )
    return series


def find_trends(signatures: Sequence[Signature]) -> list[Trend]:
    trends = []
    for quantity, series in levels(signatures).items():
        later = series[len(series) // 2 :]
        if np.ptp(later) > ROUNDING:
            late, whole = (
                np.corrcoef(part, np.arange(len(part)))[0, 1] for part in (later, series)
            )
            if abs(late) > STRAIGHT or (abs(late) > RISING and whole * np.sign(late) > LEANING):
                trends.append(Trend(quantity, bool(late > 0), series))
    return trends


def spin_up(signatures: Sequence[Signature]) -> int:
    """How many frames pass before a steady flow has settled; at most half of them."""
    half, count = len(signatures) // 2, 0
    for series in levels(signatures).values():
        early, later = series[:half], series[half:]
        outside = np.abs(early - later.mean()) > max(SPIN_UP, DEVIATIONS * later.std())
        if outside[0]:
            # The approach goes on for about as long again within the band.
            count = max(count, 2 * (int(np.flatnonzero(outside)[-1]) + 1))
    return min(count, half)
