"""Telling the geometries that a model learned from apart from new ones."""

import hashlib
from collections.abc import Iterable

from scalesplit.data.dataset import Dataset
from scalesplit.data.solids import Mask


def geometry_digest(solids: Mask | None) -> str:
    """Equal for equal solids, whichever file or form they came from."""
    return hashlib.sha256(solids.bits.data).hexdigest()[:16] if solids and solids.count else "empty"


def geometry_digests(data: Dataset, trajectories: Iterable[int]) -> tuple[str, ...]:
    if not data.statics.has_solids:
        return ()
    return tuple(sorted(map(geometry_digest, {data.statics.mask(index) for index in trajectories})))
