"""Finding the values that channels keep at the ends of open axes."""

from typing import NamedTuple

import numpy as np

from scalesplit.data.constraints.kinds import Wall
from scalesplit.data.constraints.measures import planes
from scalesplit.data.constraints.samples import Samples
from scalesplit.grid.nodes import REACHES, Reach, polynomial_nodes, wall_weights

# A wall's value must vary by under this share of what the nearest plane of points does. That is a
# margin of rounding on spectral grids; from cell centres, extrapolation has an error of its own.
STILLNESS = 0.1
# Holding it must move the data by under this share of that plane's change in a step.
HARMLESS = 0.03
# A pattern that merely changes slowly is not steady, so one must be this much stiller.
PATTERN_STILLNESS = 0.001


class _Plane(NamedTuple):
    """Of each channel's values at a wall: over the wall and the sampled steps."""

    mean: np.ndarray
    spread: np.ndarray
    change: np.ndarray


def wall_candidates(samples: Samples, axis: int, end: int) -> list[Wall]:
    """For each channel the best account of this wall; it is held if the data obey it."""
    weights = {}
    for reach in REACHES:
        rows = [wall_weights(frame.grid, axis, end, reach) for frame in samples.ends]
        if len(suited := [row for row in rows if row is not None]) == len(rows):
            weights[reach] = suited
    # What the wall is compared with where it is the first plane of points itself.
    second = [np.roll(row, -1 if end else 1) for row in weights["point"]]
    *at_wall, inner = _measure(samples, axis, [*weights.values(), second])
    is_polynomial = polynomial_nodes(samples.ends[0].grid, axis) is not None

    def account(index: int, reach: Reach, plane: _Plane, uniform: bool) -> Wall:
        near, rounding = inner if reach == "point" else at_wall[0], samples.rounding[index]
        error, usual = (each[1 if uniform else 2][index] for each in (plane, near))
        step = near.change[index]
        harmless = error <= HARMLESS * np.linalg.norm(weights[reach][0]) * step
        still = error <= (STILLNESS if uniform else PATTERN_STILLNESS) * usual
        value = _tidy(plane.mean[index], error + rounding / 4) if uniform else None
        # Far from a flow that has not spread yet, all is constant, and that says nothing of a wall.
        # Polynomial points crowd so close to one that the nearest may hardly change either.
        lively = is_polynomial or step > max(100 * error, 0 if value == 0 else rounding)
        exact = error <= rounding and lively
        bias = 0 if value is None else value - plane.mean[index]
        return Wall(
            channel=samples.data.channels[index],
            axis=axis,
            end=end,
            reach=reach,
            value=value,
            scale=samples.scales[index],
            level=np.hypot(error, bias) / samples.scales[index],
            held=bool(exact or (harmless and still and step > rounding)),
        )

    return [
        min(
            (
                account(index, reach, plane, uniform)
                for reach, plane in zip(weights, at_wall, strict=True)
                for uniform in (True, False)
            ),
            key=lambda wall: (not wall.held, wall.value is None, max(wall.level, floor)),
        )
        for index, floor in enumerate(samples.rounding / samples.scales)
    ]


def _measure(samples: Samples, axis: int, weights: list[list[np.ndarray]]) -> list[_Plane]:
    """`weights` holds, for each plane, a row for each sampled step."""
    sums, offset = np.zeros((4, len(samples.data.channels), len(weights))), None
    for before, after, *rows in zip(samples.starts, samples.ends, *weights, strict=True):
        parts = (
            planes(each.read, each.grid.shape, axis, np.stack(rows)) for each in (before, after)
        )
        for earlier, later in zip(*parts, strict=True):
            offset = later[..., :1] if offset is None else offset
            shifted = later - offset
            sums += np.sum([np.ones_like(later), shifted, shifted**2, (later - earlier) ** 2], -1)
    assert offset is not None
    _, mean, square, change = sums / sums[0]
    spread = np.sqrt(np.maximum(square - mean**2, 0))
    return list(map(_Plane, (mean + offset[..., 0]).T, spread.T, np.sqrt(change).T))


def _tidy(value: float, tolerance: float) -> float:
    """The number with the fewest digits that lies within the tolerance."""
    shorter = (0.0, *(float(f"{value:.{digits}g}") for digits in range(1, 16)))
    return next((each for each in shorter if abs(each - value) <= tolerance), float(value))
