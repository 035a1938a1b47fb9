"""How well a frame keeps each of a model's constraints, beside the training data."""

from typing import NamedTuple

import numpy as np

from scalesplit.data.constraints.kinds import Constraints, Divergence
from scalesplit.data.constraints.measures import Read, chosen, departure
from scalesplit.execution.moments import Moments
from scalesplit.grid.regions import Region
from scalesplit.model.frames import Frames
from scalesplit.model.normalization import fluid_cells
from scalesplit.model.split import SplitModel

# What float32 arithmetic may leave of any measure, also after thousands of steps.
ROUNDING = 1e-4


class Keeping(NamedTuple):
    # "divergence", "wall", "bounds" or "mean".
    kind: str
    description: str
    # How far this frame and the training frames lie from the constraint, without units.
    value: float
    data: float
    # Whether the step imposes it. The data may only nearly obey it, or there may be solids.
    held: bool
    # Whether the frame lies at most twice as far from it as the data, but for rounding.
    kept: bool


def keeping(
    model: SplitModel,
    frame: Frames,
    start: Frames,
    static: Frames | None = None,
    constraints: Constraints | None = None,
) -> list[Keeping]:
    """Of row 0 of `frame`. Means and steady walls are compared with an earlier frame, `start`.

    For a model that was stored without any, give the `constraints` that its data obey.
    """
    channels, found = model.channels, []
    before, after = (Moments.of(each, 0).mean_and_spread().numpy() for each in (start, frame))
    # A large offset leaves a channel fewer digits.
    offsets = np.abs(before[0]) / np.where(before[1] > 0, before[1], np.inf)
    floors = ROUNDING + 4 * np.finfo(f"f{frame.dtype.itemsize}").eps * offsets

    def solid(region: Region) -> np.ndarray:
        assert static is not None
        return ~fluid_cells(static.read(0, region))[0].numpy(force=True)

    for each in (constraints or model.specification.constraints).every:
        is_vector = isinstance(each, Divergence)
        first = channels.index(f"{each.field}_x" if isinstance(each, Divergence) else each.channel)
        span = slice(first, first + (3 if is_vector else 1))
        now, earlier = (chosen(_reader(frames), span) for frames in (frame, start))
        has_solids = static is not None and model.problem.has_solids
        value = departure(each, frame.grid, now, earlier, solid if has_solids else None)
        if np.isnan(value) and np.isfinite(after[:, span]).all():
            # The field is at rest, or parallel.
            value = 0.0
        kept = bool(value <= max(2 * each.level, floors[span].max()))
        held = any(each.name == own.name for own in model.constraints.every)
        found.append(Keeping(each.kind, each.description, value, each.level, held, kept))
    for index in [] if model.bulk is None else model.bulk.steady.flatten().nonzero()[:, 0].tolist():
        value = float(abs(after[0, index] - before[0, index]) / (before[1, index] or 1))
        kept = bool(value <= floors[index])
        found.append(Keeping("mean", f"the mean of {channels[index]}", value, 0.0, True, kept))
    return found


def _reader(frames: Frames) -> Read:
    return lambda region: frames.read(0, region).numpy(force=True)
