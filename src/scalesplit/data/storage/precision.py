"""Keeping the digits of values that lie far from zero."""

from collections.abc import Sequence

import numpy as np

from scalesplit.data.storage.boxes import Values

# Float32 is enough while its rounding stays under this share of the differences in the data.
_TOLERABLE = 1e-4
# Differences under this share of a value are float64's own rounding, not a signal.
_NOISE = 1e-13


def needs_float64(frames: Sequence[Values]) -> bool:
    """Whether float32 would blur how a channel varies, in one box of consecutive frames.

    Time and each axis count apart: a hydrostatic pressure varies much, but only with height.
    """
    for series in np.stack(frames, axis=1):
        with np.errstate(over="ignore", invalid="ignore"):
            errors = np.abs(series - series.astype(np.float32))
            errors = errors[np.isfinite(errors) & (errors > 0)]
            if not errors.size:
                continue
            error, floor = np.median(errors), _NOISE * np.abs(series[np.isfinite(series)]).max()
            for axis in range(series.ndim):
                steps = np.abs(np.diff(series, axis=axis))
                steps = steps[steps > floor]
                if steps.size and error > _TOLERABLE * np.median(steps):
                    return True
    return False


def restore_even(points: np.ndarray, least_steps: float = 0.0) -> np.ndarray:
    """Even spacing again, for increasing points that only rounding to float32 has made uneven.

    Points closer than `least_steps` of float32's own steps are left as they are.
    """
    if len(points) < 3 or points[0] * points[-1] <= 0:
        return points
    finest, coarsest = np.spacing(np.sort(np.abs(points[[0, -1]])).astype(np.float32)).tolist()
    steps = np.diff(points)
    # The centre of a cell lies half-way between two rounded corners.
    rounded = not np.any(points % (finest / 2))
    if not rounded or np.ptp(steps) < 1e-3 * steps.mean() or steps.mean() < least_steps * coarsest:
        return points
    counts = np.arange(len(points))
    line = points[0] + np.polyval(np.polyfit(counts, points - points[0], 1), counts)
    return line if np.abs(line - points).max() <= 0.8 * coarsest else points
