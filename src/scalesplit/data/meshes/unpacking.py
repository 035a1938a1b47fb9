"""Fields of a mesh that are put on the grid once, when they are first read."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from jaxtyping import Float

from scalesplit.data.meshes.gridding import Gridding
from scalesplit.data.readers.contents import Index
from scalesplit.data.readers.raw_array import RawArray

# One field at a time is unpacked, which bounds the memory that threads take.
_lock = threading.Lock()


class Unpacked:
    """One field at one time, shaped (component, x, y, z)."""

    def __init__(
        self,
        gridding: Gridding,
        load: Callable[[], Float[np.ndarray, "value component"]],
        components: int,
        dtype: np.dtype,
    ) -> None:
        self.gridding, self.load, self.dtype = gridding, load, dtype
        self.shape = (components, *gridding.solid.shape)
        self._stored: RawArray | None = None

    def __getstate__(self) -> dict[str, Any]:
        """Another process unpacks for itself."""
        return vars(self) | {"_stored": None}

    def __getitem__(self, index: Index) -> np.ndarray:
        return (self._stored or self.unpack())[index]

    def unpack(self, values: np.ndarray | None = None) -> RawArray:
        """`values` spare the loading, where they are at hand."""
        with _lock:
            if self._stored is None:
                values = self.load() if values is None else values
                self._stored = self.gridding.scratch.add(self.gridding.apply(values, self.dtype))
            return self._stored


def kept_precision(values: Float[np.ndarray, "value component"]) -> np.dtype:
    """Double precision only for a field far from zero, such as an absolute pressure."""
    sample = values[:: max(len(values) // 2**16, 1)]
    with np.errstate(all="ignore"):
        spread = sample.std(axis=0)
        far = (np.abs(sample.mean(axis=0)) > 10 * spread) & (spread > 0)
    return np.dtype(np.float64 if far.any() and values.dtype.itemsize > 4 else np.float32)
