"""Finding the channels whose mean over the domain is conserved."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from jaxtyping import Bool, Float

from scalesplit.data.constraints.samples import Frame
from scalesplit.data.dataset import Dataset
from scalesplit.grid.grid import Grid

# A mean that stays within this share of the channel's size is conserved to rounding.
ROUNDED_MEAN = 2e-6
# Where frames sample a finer field, a conserved mean jitters by under this share of the spread.
JITTER = 0.005
# Fewer frames cannot tell jitter from a slow drift.
FEWEST_FRAMES = 5
# A first look reads about so many cells.
GLANCE_CELLS = 2**23

Series = Float[np.ndarray, "frame mean_and_spread channel"]


def has_closed_domain(grid: Grid, static_channels: Sequence[str]) -> bool:
    """Otherwise there may be an inflow or buildings, and the wind that comes in sets the means."""
    return sum(grid.periodic) >= 2 and not static_channels


def steady_means(trajectories: Iterable[Series], eps: float) -> Bool[np.ndarray, " channel"]:
    """Which channels keep their mean in every trajectory: exactly, or but for white jitter.

    A mean that swings or drifts, however slowly, strays farther than it moves in a step.
    """
    verdicts = []
    for series in trajectories:
        means, spread = series[:, 0], series[:, 1].mean(0)
        straying = means.std(0)
        rounding = ROUNDED_MEAN * spread + eps / 4 * np.abs(means).max(0)
        step = np.sqrt(np.square(np.diff(means, axis=0)).mean(0))
        jitters = (straying <= step) & (step < JITTER * spread) & (len(means) >= FEWEST_FRAMES)
        verdicts.append((straying <= rounding) | jitters)
    return np.all(verdicts, 0)


def steady_channels(data: Dataset) -> list[str]:
    """By the first frames of the first trajectory of each case. Training uses all of its own."""
    trajectories = range(data.trajectory_count)
    first = {data.case_of(each): each for each in reversed(trajectories) if data.pairs(each)}
    count = max(GLANCE_CELLS // math.prod(data.shape) // len(first), FEWEST_FRAMES)
    series = (
        np.stack(
            [
                Frame(data, trajectory, index).summary[:2]
                for index in range(min(count, data.frame_count(trajectory)))
            ]
        )
        for trajectory in first.values()
    )
    steady = steady_means(series, float(np.finfo(data.dtype).eps))
    return [channel for channel, kept in zip(data.channels, steady, strict=True) if kept]
