"""A solid mask held as bits, and the distance to it, both in bounded memory."""

import math
import tempfile
import threading
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Bool, Float

from scalesplit.data.readers.raw_array import RawArray
from scalesplit.grid.distance import signed_distance
from scalesplit.grid.grid import Periodicity, Shape
from scalesplit.grid.regions import Region, blocks, extent, whole
from scalesplit.progress import track

Cells = Bool[np.ndarray, "x y z"]

BLOCK_CELLS = 2**20
# The transform takes some 25 bytes a cell, periodic images included.
EXACT_DISTANCE_CELLS = 2**22
# On larger grids the distance is capped at this many typical cells, and so needs only a halo.
DISTANCE_CAP_CELLS = 16


class Mask:
    """One bit a cell: 16 MiB at 512³."""

    def __init__(self, shape: Shape, find: Callable[[Region], Cells]) -> None:
        self.shape = shape
        self.bits = np.zeros((*shape[:2], math.ceil(shape[2] / 8)), dtype=np.uint8)
        self.count = 0
        for x, y, z in blocks(shape, BLOCK_CELLS):
            solid = find((x, y, z))
            if count := np.count_nonzero(solid):
                self.count += int(count)
                packed = np.packbits(np.pad(solid, [(0, 0), (0, 0), (z.start % 8, 0)]), axis=2)
                self.bits[x, y, z.start // 8 : z.start // 8 + packed.shape[2]] |= packed

    @property
    def share(self) -> float:
        return self.count / math.prod(self.shape)

    def read(self, region: Region) -> Cells:
        x, y, z = region
        cells = np.unpackbits(self.bits[x, y, z.start // 8 : math.ceil(z.stop / 8)], axis=2)
        return cells[:, :, z.start % 8 :][:, :, : z.stop - z.start].view(bool)

    def take(self, indices: Sequence[np.ndarray]) -> Cells:
        """The cells at all combinations of the indices along x, y and z."""
        x, y, z = indices
        shifts = (7 - z % 8).astype(np.uint8)
        return (self.bits[np.ix_(x, y, z // 8)] >> shifts & 1).astype(bool)


class Distance:
    """Computed once, on first use, and kept in a temporary file."""

    def __init__(self, mask: Mask, spacing: Sequence[float], periodic: Periodicity) -> None:
        self._mask, self._spacing, self._periodic = mask, spacing, periodic
        self._lock = threading.Lock()
        self._stored: RawArray | None = None

    def read(self, region: Region) -> Float[np.ndarray, "x y z"]:
        with self._lock:
            self._stored = self._stored or self._compute()
        return self._stored[region]

    def _compute(self) -> RawArray:
        shape = self._mask.shape
        self._folder = tempfile.TemporaryDirectory(prefix="scalesplit-")
        stored = RawArray(Path(self._folder.name, "distance"), shape, np.dtype(np.float32))
        exact = math.prod(shape) * 2 ** sum(self._periodic) <= EXACT_DISTANCE_CELLS
        regions = [whole(shape)] if exact else blocks(shape, BLOCK_CELLS)
        with stored.path.open("wb") as file:
            for region in track(regions, "Distance to solids", len(regions)):
                if exact:
                    values = signed_distance(self._mask.read(region), self._spacing, self._periodic)
                    file.write(values.astype(np.float32).tobytes())
                    continue
                x, y, z = region
                values = self._capped(region)
                for row, column in np.ndindex(values.shape[:2]):
                    line = (x.start + row) * shape[1] + y.start + column
                    file.seek(4 * (line * shape[2] + z.start))
                    file.write(values[row, column].tobytes())
        return stored

    def _capped(self, region: Region) -> Float[np.ndarray, "x y z"]:
        # The median keeps the halo small on the two coarser axes; the finest one may limit it.
        cap = DISTANCE_CAP_CELLS * min(float(np.median(self._spacing)), 4 * min(self._spacing))
        indices, inner = [], []
        for span, size, step, wraps in zip(
            region, self._mask.shape, self._spacing, self._periodic, strict=True
        ):
            halo = min(math.ceil(cap / step) + 2, size)
            start, stop = span.start - halo, span.stop + halo
            if not wraps:
                start, stop = max(start, 0), min(stop, size)
            indices.append(np.arange(start, stop) % size)
            inner.append(slice(span.start - start, span.stop - start))
        solid = self._mask.take(indices)
        if solid.all() or not solid.any():
            return np.full(extent(region), -cap if solid.any() else cap, dtype=np.float32)
        distance = signed_distance(solid, self._spacing, (False, False, False))[tuple(inner)]
        return np.clip(distance, -cap, cap).astype(np.float32)
