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
# Halos of five cells at both ends.
MOST_COPIES = 10


def is_periodic(frames: Sequence[Reader], shape: Shape, axis: int) -> bool | None:
    """None where neighbouring planes are unrelated everywhere, so that a seam would not show."""
    if shape[axis] < 2 * _DEPTH:
        return False
    planes = _around_seam(frames, shape, axis, _DEPTH, _WINDOW)
    if not planes.size:
        return None
    steps, bends = (np.square(np.diff(planes, order, axis=0)).mean(axis=2) for order in (1, 2))
    variance = planes.var(axis=(0, 2))
    # Rounding in float32, and channels that do not vary along this axis, decide nothing.
    noise = 1e-6 * variance + 1e-13 * np.square(planes).mean(axis=(0, 2))
    # A coarsely sampled wave may be steepest at the seam, but is as steep again a little way off.
    seam, inside = steps[_DEPTH - 1], np.delete(steps, _DEPTH - 1, 0).max(axis=0)
    steepest = seam > 1.2 * inside + noise
    beside = np.maximum(steps[_DEPTH - 2], steps[_DEPTH])
    jumps = steepest & (seam > _JUMP * beside + noise)
    # Two walls have equal values, but meet in a kink.
    across = [_DEPTH - 2, _DEPTH - 1]
    kinks = bends[across].mean(axis=0) > _JUMP * np.delete(bends, across, 0).max(axis=0) + noise
    # Rough data reach the difference of unrelated planes without a jump.
    before, joined, after = np.abs(_correlations(planes[_DEPTH - 2 : _DEPTH + 2], noise))
    related = np.minimum(before, after) > 0.4
    parted = (
        steepest & related & ((joined < 0.4 * np.minimum(before, after)) | (seam > 1.7 * variance))
    )
    if jumps.any() or kinks.any() or parted.any() or _has_wall(planes):
        return False
    # A mean profile that is alike at two walls is no evidence; only eddies that cross the seam are.
    smooth = (variance > noise) & (seam < 1.4 * variance)
    # In rough data one lost plane may fall short of a jump, but it still loosens the correlation.
    loosened = steepest & (seam > 1.7 * beside) & (joined < 0.75 * np.minimum(before, after))
    return True if np.any(smooth & ~(joined < 0.3) & ~loosened) else None


def repeated_planes(frames: Sequence[Reader], shape: Shape, axis: int) -> int:
    """How many of the last planes are the first ones again: 1 if [0, L] is sampled inclusively."""
    if shape[axis] < 2 * _DEPTH:
        return 0
    depth = min(MOST_COPIES + 1, shape[axis] // 2)
    planes = _around_seam(frames, shape, axis, depth, _WINDOW // 2)
    if not planes.size:
        return 0
    last, first = planes[:depth], planes[depth:]
    step = np.abs(first[1] - first[0]).max(axis=1)
    tolerance = 1e-3 * step + 2e-7 * np.abs(first[0]).max(axis=1)

    def differ(ours: Planes, theirs: Planes) -> bool:
        return bool(np.any(np.abs(ours - theirs).max(axis=(0, 2)) > tolerance))

    # Equal end planes also come from two walls, and from mirror symmetry.
    lopsided = np.abs(first[1] - last[-2]).max(axis=1) > 0.1 * step
    if np.any(lopsided & (step > 0) & (np.ptp(first[0], axis=1) > 1e-3 * step)):
        for count in range(1, depth):
            # A pattern that repeats all along the axis has no halo.
            if not differ(last[-count:], first[:count]) and differ(first[count:], first[:-count]):
                return count
    return 0


def unrelated_axis(values: Values) -> int | None:
    """The one axis along which planes are unrelated, if the values are smooth along the rest."""
    values = np.nan_to_num(values).astype(np.float64)
    for axis in range(3):
        # What all samples have in common relates none of them.
        own = values - values.mean(axis=axis + 1, keepdims=True)
        if min(values.shape[1:]) < _DEPTH or not np.any(variance := own.var(axis=(1, 2, 3))):
            continue
        steps = [np.square(np.diff(own, axis=1 + other)).mean(axis=(1, 2, 3)) for other in range(3)]
        roughness = np.median(np.array(steps)[:, variance > 0] / variance[variance > 0], axis=1)
        if roughness[axis] > 1.4 and all(
            1e-6 < other < 0.8 for other in np.delete(roughness, axis)
        ):
            return axis
    return None


def _correlations(planes: Planes, noise: np.ndarray) -> Float[np.ndarray, "pair channel"]:
    """Between neighbouring planes; NaN where one of them is uniform."""
    eddies = planes - planes.mean(axis=2, keepdims=True)
    variances = np.square(eddies).mean(axis=2)
    variances[variances <= noise] = np.nan
    return (eddies[1:] * eddies[:-1]).mean(axis=2) / np.sqrt(variances[1:] * variances[:-1])


def _has_wall(planes: Planes) -> bool:
    """Uniform to rounding, unlike the next plane: three channels at an end, or one at both."""
    ranges = np.ptp(planes, axis=2)
    low, high = (
        ranges[end] < 1e-5 * ranges[inner]
        for end, inner in ((_DEPTH, _DEPTH + 1), (_DEPTH - 1, _DEPTH - 2))
    )
    return bool(max(low.sum(), high.sum()) >= 3 or np.any(low & high))


def _around_seam(
    frames: Sequence[Reader], shape: Shape, axis: int, depth: int, side: int
) -> Planes:
    """The last planes followed by the first, at the points where all hold numbers."""
    window, size = centre(shape, side), shape[axis]
    samples = []
    for read in frames:
        ends = []
        for span in slice(size - depth, size), slice(0, depth):
            x, y, z = (span if other == axis else window[other] for other in range(3))
            ends.append(np.moveaxis(read((x, y, z)), axis + 1, 0))
        planes = np.concatenate(ends)
        samples.append(planes.reshape(*planes.shape[:2], -1))
    joined = np.concatenate(samples, axis=2).astype(np.float64)
    # A staggered channel may lack its first face, and then says nothing.
    joined[:, ~np.isfinite(joined).any(axis=2).all(axis=0)] = 0
    return joined[:, :, np.isfinite(joined).all(axis=(0, 1))]
