"""Leaving out what lies beyond the domain: halos, and a last plane that repeats the first."""

from typing import NamedTuple

import numpy as np

from scalesplit.data.inference import seams
from scalesplit.data.inference.geometry import (
    frame_readers,
    is_uneven,
    periodic_in_files,
    stated_periodic,
)
from scalesplit.data.storage.store import Store
from scalesplit.errors import ScaleSplitError
from scalesplit.grid.grid import AXES

_WIDEST = seams.MOST_COPIES // 2


class Domain(NamedTuple):
    store: Store
    # The axes whose ends repeated each other, and so are periodic.
    wrapped: list[bool]
    notes: list[str]
    ambiguity: str | None


def find_domain(store: Store) -> Domain:
    if (given := store.options.halo) is not None:
        if any(size < 2 * width + 2 for size, width in zip(store.shape, given, strict=True)):
            raise ScaleSplitError(f"--halo leaves nothing of a grid of {store.shape}.")
        store = _without(store, [2 * width for width in given])
    copies = [_copies(store, axis) for axis in range(3)]
    if given is not None:
        copies = [count * (count == 1) for count in copies]
    wrapped, width = [count > 0 for count in copies], max(copies) // 2
    origins = [_cells_beyond_origin(line) for line in store.coordinates]
    unclear = []
    # A solver that writes its halos does so along closed axes too, where no copy shows them.
    for axis in (axis for axis in range(3) if width and not copies[axis] and origins[axis] != 0):
        if origins[axis] is None:
            unclear.append(AXES[axis])
        copies[axis] = 2 * (origins[axis] or 0)
    if given is None and not width and len(set(origins)) == 1 and origins[0]:
        unclear = [] if store.files[0].ordered else list(AXES)
    notes = [
        f"The last plane along {axis} repeats the first, and is left out."
        if count == 1
        else f"{count} planes at the ends of {axis} are halos, and are left out (--halo sets it)."
        for axis, count in zip(AXES, copies, strict=True)
        if count
    ]
    ambiguity = (
        f"{store.name} seems to include its solver's halos, but does not show how wide they are "
        f"along {', '.join(unclear)}; add --halo with their cells at each end of x, y and z, such "
        "as 3,3,0."
    )
    return Domain(_without(store, copies), wrapped, notes, ambiguity if unclear else None)


def _without(store: Store, counts: list[int]) -> Store:
    x, y, z = (
        slice(n // 2, size - n + n // 2) for n, size in zip(counts, store.shape, strict=True)
    )
    return store.cropped((x, y, z)) if any(counts) else store


def _copies(store: Store, axis: int) -> int:
    line = store.coordinates[axis]
    if periodic_in_files(store, axis) or stated_periodic(store, axis) is False:
        return 0
    if line is not None and store.options.spacing is None and is_uneven(line):
        return 0
    count = seams.repeated_planes(frame_readers(store, 1), store.shape, axis)
    return 0 if count == 1 and store.staggered else count


def _cells_beyond_origin(centres: np.ndarray | None) -> int | None:
    """How many cells from one end a face lies at 0, where most domains begin or end."""
    if centres is None or len(centres) < 3:
        return None
    faces = np.convolve(np.pad(centres, 1, "reflect", reflect_type="odd"), [0.5, 0.5], "valid")
    at_zero = np.flatnonzero(np.abs(faces) < 0.1 * np.diff(centres).min()).tolist()
    cells = min((min(index, len(centres) - index) for index in at_zero), default=len(centres))
    return cells if cells <= _WIDEST and 3 * cells < len(centres) else None
