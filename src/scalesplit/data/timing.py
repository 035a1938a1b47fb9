"""The times of a trajectory's frames, and the gaps between them."""

import numpy as np
from jaxtyping import Bool, Float

Times = Float[np.ndarray, " frames"]

# Solvers that save by elapsed time wobble by a quarter; a lost frame doubles the interval.
GAP_FACTOR = 1.6
_NEIGHBOURS = 5


def usual_interval(times: Times) -> float:
    """The lower median, which is an interval that really occurs."""
    intervals = np.sort(np.diff(times))
    return float(intervals[(len(intervals) - 1) // 2]) if len(intervals) else 1.0


def counted(numbers: Times, step: float) -> Times:
    """Times from 0 that are usually `step` apart, and keep the gaps in `numbers`."""
    return (numbers - numbers[0]) / usual_interval(numbers) * step


def gaps(times: Times) -> Bool[np.ndarray, " intervals"]:
    """Intervals much longer than those around them, so that a drifting step has no gaps."""
    intervals = np.diff(times)
    if len(intervals) <= 2 * _NEIGHBOURS:
        return intervals > GAP_FACTOR * usual_interval(times)
    padded = np.pad(intervals, _NEIGHBOURS, mode="reflect")
    around = np.lib.stride_tricks.sliding_window_view(padded, 2 * _NEIGHBOURS + 1)
    return intervals > GAP_FACTOR * np.median(around, axis=1)
