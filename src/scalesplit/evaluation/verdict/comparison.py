"""One quantity of a rollout against the simulation's, in windows that grow with the rollout."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.ndimage import maximum_filter1d

from scalesplit.evaluation.statistics.sampling import Scatter, scatter
from scalesplit.evaluation.verdict.signature import (
    FLUCTUATION,
    SCALAR_SPECTRUM,
    SPECTRUM,
    Quantity,
    Reading,
)

# Hundreds of numbers are tested in each of many windows, so chance must be very unlikely.
STANDARD_ERRORS = 4
# A flux's fluctuation is judged only from so many independent samples on either side.
FEWEST_FOR_FLUCTUATION = 6

# Tolerances grow by this over the number of independent frames: a short record has not shown the
# flow's slowest swings, so its own sampling error comes out too small.
SHORTNESS = 3
# Chance moves the few modes of shell m by about this over m, however little the record shows it.
SHELL_SCATTER = 0.35
# Two flows from the same start differ by less: about as means of so many frames do.
SAME_START = 4
TREND_DEGREE = 4
SPECTRA = SPECTRUM, SCALAR_SPECTRUM

Windowed = Float[np.ndarray, "window place"]


class Record(NamedTuple):
    """Of a steady simulation's frames."""

    frames_a_step: float
    independent_frames: float


class Comparison(NamedTuple):
    """Window `i` is the later half of the first `steps[i]` steps. A ratio is in logarithms."""

    quantity: Quantity
    steps: Int[np.ndarray, " window"]
    predicted: Windowed
    simulated: Windowed
    # The standard error of their difference, and the largest difference that passes.
    error: Windowed
    allowed: Windowed

    @property
    def misses(self) -> Windowed:
        """The difference as a multiple of what is allowed; zero where the simulation has none."""
        difference = self.predicted - self.simulated
        difference = difference if self.quantity.topic.one_sided else np.abs(difference)
        misses = np.where(np.isnan(self.predicted), np.inf, difference / self.allowed)
        return np.where(np.isnan(self.simulated + self.allowed), 0, misses).clip(min=0)

    @property
    def first_miss(self) -> int | None:
        missed = np.flatnonzero(self.misses.max(1) > 1)
        return int(missed[0]) if len(missed) else None

    def natural(self, values: np.ndarray) -> np.ndarray:
        return np.exp(values) if self.quantity.topic.is_ratio else values


def window_weights(steps: Int[np.ndarray, " sample"]) -> Float[np.ndarray, "window sample"]:
    inside = (steps > steps[:, None] // 2) & (steps <= steps[:, None])
    return inside / inside.sum(1, keepdims=True)


def against_steady(
    quantity: Quantity,
    steps: np.ndarray,
    predicted: Sequence[Reading],
    simulated: Sequence[Reading],
    record: Record,
) -> Comparison:
    """Beside the mean of all `simulated` frames.

    The rollout's own sampling error is taken from the simulation's scatter too, so that a
    surrogate cannot widen its bounds by fluctuating wildly.
    """
    scale = float(np.mean([reading.scale for reading in simulated]))
    ours, theirs = (_table(quantity, readings, scale) for readings in (predicted, simulated))
    spread = scatter(theirs)
    error = np.hypot(spread.error(len(theirs)), _window_error(spread, steps, record.frames_a_step))
    error = _at_least(quantity, error, record.independent_frames)
    slack = SHORTNESS / record.independent_frames
    if quantity.topic in SPECTRA:
        # Those swings move the faint end of a spectrum most: twice as far two decades down.
        slack = slack * (1 + (theirs.mean(0).max() - theirs.mean(0)) / math.log(100))
    allowed = _allowed(quantity, scale, error, 1 + slack)
    means = _windowed(steps, ours)
    level = np.broadcast_to(theirs.mean(0), means.shape)
    return Comparison(quantity, steps, means, level, error, allowed)


def against_same_times(
    quantity: Quantity,
    steps: np.ndarray,
    predicted: Sequence[Reading],
    simulated: Sequence[Reading],
    wanders: bool,
) -> Comparison:
    """Frame beside frame. What the simulation does about its own smooth trend counts as chance.

    If it merely `wanders`, so does that trend, from which another realization parts with time.
    """
    scales = np.array([[reading.scale] for reading in simulated])
    ours, theirs = (_table(quantity, readings, scales) for readings in (predicted, simulated))
    # Chance grows and decays with the flow.
    units = np.ones_like(scales) if quantity.topic.is_ratio else np.nan_to_num(scales, nan=1)
    error = _error_about_trend(steps, np.nan_to_num(theirs), units) * _windowed(steps, units)
    if wanders:
        error = np.hypot(error, theirs.std(0) * np.sqrt(steps / steps[-1])[:, None])
    error = _at_least(quantity, error, SAME_START)
    allowed = _allowed(quantity, _windowed(steps, scales), error)
    return Comparison(
        quantity, steps, _windowed(steps, ours), _windowed(steps, theirs), error, allowed
    )


def _error_about_trend(steps: np.ndarray, table: np.ndarray, units: np.ndarray) -> Windowed:
    """That of the difference between two flows' windows, in `units`."""
    count = len(steps)
    if count < 3:
        return np.zeros_like(table)
    degree = min(max(count // 8, 1), TREND_DEGREE)
    basis = np.polynomial.legendre.legvander(2 * steps / steps[-1] - 1, degree)
    weights = units.min() / units
    fit = basis @ np.linalg.lstsq(basis * weights, table * weights, rcond=None)[0]
    residuals = (table - fit) / units
    # The median is not widened by a sudden transition that the smooth trend misses.
    variance = (1.5 * np.median(np.abs(residuals), 0)) ** 2
    spread = Scatter(variance, np.nan_to_num(scatter(residuals).correlation_time, nan=count))
    # In a short record the trend takes up much of the scatter, and few samples remain to show it.
    widening = 1 + 8 * (degree + 1) / (count - 1)
    return math.sqrt(2) * widening * spread.error((window_weights(steps) > 0).sum(1, keepdims=True))


def flux_fluctuation(
    flux: Quantity,
    steps: np.ndarray,
    predicted: Sequence[Reading],
    simulated: Sequence[Reading],
    record: Record,
) -> Comparison | None:
    """The standard deviation in time of a steady flow's whole flux, in the last window."""
    ours, theirs = (np.array([one.values[0] for one in side]) for side in (predicted, simulated))
    ours = ours[steps > steps[-1] // 2]
    slowness = max(float(scatter(theirs).correlation_time), 1)
    samples = np.array(
        [min(len(ours), steps[-1] / 2 * record.frames_a_step / slowness), len(theirs) / slowness]
    )
    if not samples.min() >= FEWEST_FOR_FLUCTUATION:
        return None
    quantity = Quantity(FLUCTUATION, flux.subject)
    least = flux.topic.tolerance / 10 * np.mean([reading.scale for reading in simulated])
    one, other = (np.log([[max(series.std(), least)]]) for series in (ours, theirs))
    error = np.sqrt([[(0.5 / samples).sum()]])
    return Comparison(quantity, steps[-1:], one, other, error, _allowed(quantity, 1.0, error))


def _table(
    quantity: Quantity, readings: Sequence[Reading], scale: float | np.ndarray
) -> Float[np.ndarray, "sample place"]:
    values = np.stack([reading.values for reading in readings])
    return np.log(np.maximum(values, scale)) if quantity.topic.is_ratio else values


def _windowed(steps: np.ndarray, table: np.ndarray) -> Windowed:
    """An undefined value makes only the windows that hold it undefined."""
    weights = window_weights(steps)
    return np.where(weights @ np.isnan(table) > 0, np.nan, weights @ np.nan_to_num(table))


def _window_error(spread: Scatter, steps: np.ndarray, frames_a_step: float) -> Windowed:
    lengths = (steps - steps // 2)[:, None] * frames_a_step
    samples = (window_weights(steps) > 0).sum(1, keepdims=True)
    return np.maximum(spread.error(lengths), np.sqrt(spread.variance / samples))


def _at_least(quantity: Quantity, error: Windowed, independent: float | np.ndarray) -> Windowed:
    """Among many places, some errors come out too small by chance; their neighbours' do not."""
    error = maximum_filter1d(np.nan_to_num(error), 3, axis=1)
    if quantity.topic not in SPECTRA:
        return error
    return np.maximum(
        error, SHELL_SCATTER / np.arange(1, error.shape[1] + 1) / np.sqrt(independent)
    )


def _allowed(
    quantity: Quantity, scale: float | np.ndarray, error: Windowed, slack: float | np.ndarray = 1
) -> Windowed:
    topic = quantity.topic
    tolerance = math.log1p(topic.tolerance) if topic.is_ratio else topic.tolerance * scale
    return np.hypot(tolerance * slack, STANDARD_ERRORS * error)
