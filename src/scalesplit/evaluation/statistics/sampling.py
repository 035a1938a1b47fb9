"""Averages over time in bounded memory, and their errors where samples are correlated."""

import copy
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

# Fewer samples say nothing about their own correlation.
FEWEST_SAMPLES = 4
# However slowly a series varies, it counts as so many independent samples.
FEWEST_INDEPENDENT = 1.5
BATCHES = 64
PLACES_AT_ONCE = 2048


class Scatter(NamedTuple):
    """Of a stationary series: a sample's variance, and how many samples count as one."""

    variance: np.ndarray
    correlation_time: np.ndarray

    def error(self, samples: float | np.ndarray) -> np.ndarray:
        """The standard error of the mean of so many samples in a row."""
        return np.sqrt(self.variance * np.minimum(self.correlation_time / samples, 1))


def scatter(series: Float[np.ndarray, "time ..."]) -> Scatter:
    """Sums the autocorrelation until it first reaches zero; NaN for too short a series.

    Measuring from the series' own mean takes that mean's variance off every lag. It is put back
    as in Wolff, Comput. Phys. Commun. 156 (2004) 143.
    """
    count = len(series)
    if count < FEWEST_SAMPLES:
        return Scatter(*np.full((2, *series.shape[1:]), np.nan))
    deviations = series - series.mean(0)
    variance = np.square(deviations).mean(0)
    total, window, positive = variance, np.ones_like(variance), variance > 0
    for lag in range(1, count // 2):
        covariance = np.einsum("t...,t...->...", deviations[lag:], deviations[:-lag]) / count
        if not (positive := positive & (covariance > 0)).any():
            break
        total, window = total + 2 * covariance * positive, window + 2 * positive
    of_mean = total / np.maximum(count - window, 1)
    of_mean = np.minimum(of_mean, variance / (FEWEST_INDEPENDENT - 1))
    variance = variance + of_mean
    return Scatter(variance, count * of_mean / np.where(variance > 0, variance, 1))


class Estimate(NamedTuple):
    value: np.ndarray
    # One standard error.
    error: np.ndarray


class TimeAverage:
    """Keeps the sums of at most `most` batches of samples, whose length doubles as they fill."""

    def __init__(self, most: int = BATCHES) -> None:
        self.most, self.count = most, 0
        self.sums: list[np.ndarray] = []

    @property
    def batch_length(self) -> int:
        return 1 << max((self.count - 1) // self.most, 0).bit_length()

    def add(self, sample: np.ndarray) -> None:
        if self.count == self.most * self.batch_length:
            self.sums = list(map(np.add, self.sums[::2], self.sums[1::2]))
        self.count += 1
        if (self.count - 1) % self.batch_length:
            self.sums[-1] = self.sums[-1] + sample
        else:
            self.sums.append(np.array(sample, np.float64))

    @np.errstate(all="ignore")
    def estimate(self, function: Callable[[np.ndarray], np.ndarray] = np.asarray) -> Estimate:
        """A function of the mean sample. Its error is the jackknife's, over the full batches."""
        value, length = function(np.asarray(sum(self.sums) / self.count)), self.batch_length
        full = self.sums[: self.count // length]
        total, others = sum(full), np.float64(len(full) - 1)
        without = np.stack([function((total - batch) / (others * length)) for batch in full])
        return Estimate(value, scatter(others * without).error(self.count / length))

    def estimate_by_place(self, function: Callable[[np.ndarray], np.ndarray]) -> Estimate:
        """The same in less memory, for a function that acts along a sample's first axis alone."""
        shape, part, found = self.sums[0].shape, copy.copy(self), []
        flat = [batch.reshape(len(batch), -1) for batch in self.sums]
        for first in range(0, flat[0].shape[1], PLACES_AT_ONCE):
            part.sums = [batch[:, first : first + PLACES_AT_ONCE] for batch in flat]
            found.append(part.estimate(function))
        return Estimate(*np.concatenate(found, -1).reshape(2, -1, *shape[1:]))
