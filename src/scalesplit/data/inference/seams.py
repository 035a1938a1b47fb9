"""What the two ends of an axis show: whether they join smoothly, or repeat one plane."""

from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Float

from scalesplit.data.storage.boxes import Values
from scalesplit.grid.grid import Shape
from scalesplit.grid.regions import Region, centre

Reader = Callable[[Region], Values]
Planes = Float[np.ndarray, "plane channel cells"]

# Across a periodic seam differences are as large as beside it; one lost plane quadruples them.
_JUMP = 2.5
_WINDOW = 96
_DEPTH = 4


def is_periodic(frames: Sequence[Reader], shape: Shape, axis: int) -> bool | None:
    """None where neighbouring planes are unrelated everywhere, so that a seam would not show."""
    if shape[axis] < 2 * _DEPTH:
        return False
    planes = _around_seam(frames, shape, axis, _DEPTH)
    if not planes.size:
        return None
    steps, bends = (np.square(np.diff(planes, order, axis=0)).mean(axis=2) for order in (1, 2))
    variance = planes.var(axis=(0, 2))
    # Rounding in float32, and channels that do not vary along this axis, decide nothing.
    noise = 1e-6 * variance + 1e-13 * np.square(planes).mean(axis=(0, 2))
    beside = np.maximum(steps[_DEPTH - 2], steps[_DEPTH])
    jumps = steps[_DEPTH - 1] > _JUMP * beside + noise
    # Two walls have equal values, but meet in a kink.
    across = [_DEPTH - 2, _DEPTH - 1]
    kinks = bends[across].mean(axis=0) > _JUMP * np.delete(bends, across, 0).max(axis=0) + noise
    # Unrelated planes differ by twice the variance, which rough data reach without a jump.
    varying = variance > noise
    related = varying & (beside < 1.2 * variance)
    parted = related & (steps[_DEPTH - 1] > 1.7 * variance)
    if jumps.any() or kinks.any() or parted.any() or _has_wall(planes):
        return False
    return True if np.any(varying & (steps[_DEPTH - 1] < 1.4 * variance)) else None


def repeats_end(frames: Sequence[Reader], shape: Shape, axis: int) -> bool:
    """Whether the last plane is the first one again, as when [0, L] is sampled inclusively."""
    if shape[axis] < 2 * _DEPTH:
        return False
    before, last, first, after = _around_seam(frames, shape, axis, 2)
    if not first.size:
        return False
    step = np.abs(after - first).max(axis=1)
    equal = np.abs(last - first).max(axis=1) <= 1e-3 * step + 2e-7 * np.abs(first).max(axis=1)
    # Equal end planes also come from mirror symmetry, and from two walls.
    lopsided = np.abs(after - before).max(axis=1) > 0.1 * step
    return bool(equal.all() and np.any(lopsided & (step > 0)) and np.ptp(first, axis=1).any())


def _has_wall(planes: Planes) -> bool:
    """Three channels that are all at rest on an end plane, and move beside it."""
    still = np.abs(planes).max(axis=2) == 0
    ends = (_DEPTH, _DEPTH + 1), (_DEPTH - 1, _DEPTH - 2)
    return any(np.sum(still[end] & ~still[inner]) >= 3 for end, inner in ends)


def _around_seam(frames: Sequence[Reader], shape: Shape, axis: int, depth: int) -> Planes:
    """The last planes followed by the first, at the points where all hold numbers."""
    window, size = centre(shape, _WINDOW), shape[axis]
    samples = []
    for read in frames:
        ends = []
        for span in slice(size - depth, size), slice(0, depth):
            x, y, z = (span if other == axis else window[other] for other in range(3))
            ends.append(np.moveaxis(read((x, y, z)), axis + 1, 0))
        planes = np.concatenate(ends)
        samples.append(planes.reshape(*planes.shape[:2], -1))
    joined = np.concatenate(samples, axis=2).astype(np.float64)
    return joined[:, :, np.isfinite(joined).all(axis=(0, 1))]
