"""The signed distance to the surface of a set of solid cells."""

import math
from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float, Shaped

from scalesplit.grid.grid import Periodicity


def signed_distance(
    solid: Shaped[np.ndarray, "x y z"], spacing: Sequence[float], periodic: Periodicity
) -> Float[np.ndarray, "x y z"]:
    """Distance from each cell centre to the solids' surface, in float32; negative inside them.

    It is measured to the boundary of the nearest cell of the other kind, which overshoots the
    nearest surface by less than half a cell's diagonal. The domain's own sides are no surface:
    where there is none at all, the domain's diagonal stands in.
    """
    inside = np.asarray(solid, dtype=bool)
    if inside.all() or not inside.any():
        diagonal = math.hypot(*np.multiply(inside.shape, spacing))
        return np.where(inside, -diagonal, diagonal).astype(np.float32)
    return _distance_to(inside, spacing, periodic) - _distance_to(~inside, spacing, periodic)


def _distance_to(
    target: Bool[np.ndarray, "x y z"], spacing: Sequence[float], periodic: Periodicity
) -> Float[np.ndarray, "x y z"]:
    from scipy.ndimage import distance_transform_edt

    margins = np.array(target.shape) // 2 * periodic
    wrapped = np.pad(~target, [(margin, margin) for margin in margins], mode="wrap")
    nearest = distance_transform_edt(
        wrapped, sampling=spacing, return_distances=False, return_indices=True
    )
    original = tuple(map(slice, margins, margins + target.shape))
    squared = np.zeros(target.shape, dtype=np.float32)
    for axis, own in enumerate(np.ogrid[original]):
        cells = np.abs(nearest[axis][original] - own.astype(np.int32)).astype(np.float32)
        squared += (np.maximum(cells - 0.5, 0) * np.float32(spacing[axis])) ** 2
    return np.sqrt(squared)
