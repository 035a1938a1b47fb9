"""Finding the bounds of scalars.

Every record has a lowest and a highest value, so a bound also needs a reason: the values at the
walls, the name of a density, or values that crowd against 0 or 1.
"""

import re
from collections.abc import Sequence

import numpy as np

from scalesplit.data.constraints.kinds import Bounds, Wall
from scalesplit.data.constraints.measures import excess, extremes
from scalesplit.data.constraints.samples import Frame, Samples

# A solver may overshoot a bound by this share of the channel's spread.
OVERSHOOT = 0.05
# Values crowd against a number if most frames come within this share of their spread of it.
CROWDING = 0.25
# A density is kept above this share of the lowest in the data, so that one can divide by it.
THINNEST = 0.01
_DENSITY = re.compile(r"(mass_?)?density|rho|dens", re.IGNORECASE)


def propose_bounds(samples: Samples, channel: str, walls: Sequence[Wall]) -> list[Bounds]:
    """Those that the sampled frames obey, the best first."""
    index = samples.data.channels.index(channel)
    means, spreads, lowest, highest = samples.summaries[..., index]
    scale, rounding = samples.scales[index], samples.rounding[index]
    if not spreads.any():
        return []

    def crowds(gaps: np.ndarray, distance: float) -> bool:
        touches = np.abs(gaps).min() <= rounding
        return bool(touches or (np.median(gaps) < CROWDING * scale and distance < 4 * scale))

    values = {wall.value for wall in walls if wall.channel == channel and wall.value is not None}
    spans: list[tuple[float | None, float | None]] = []
    if len(values) > 1:
        spans.append((min(values), max(values)))
    zero, one = crowds(lowest, means.mean()), crowds(1 - highest, 1 - means.mean())
    if zero and one:
        spans.append((0, 1))
    if _DENSITY.fullmatch(channel) and lowest.min() > 0:
        spans.append((float(f"{THINNEST * lowest.min():.1g}"), None))
    if zero:
        spans.append((0, None))
    proposed = [Bounds(channel=channel, low=low, high=high, scale=scale) for low, high in spans]
    return [each for each in proposed if excess(each, lowest.min(), highest.max()) <= OVERSHOOT]


def all_extremes(samples: Samples) -> np.ndarray:
    """The lowest and the highest value of each channel at the end of every pair."""
    frames = (Frame(samples.data, pair.trajectory, pair.end) for pair in samples.pairs)
    found = np.array([extremes(frame.read, frame.grid.shape, frame.solid) for frame in frames])
    return np.stack([found[:, 0].min(0), found[:, 1].max(0)])


def judged(bounds: Bounds, lowest: float, highest: float) -> Bounds:
    level = excess(bounds, lowest, highest)
    return bounds.model_copy(update={"level": level, "held": level <= OVERSHOOT})
