"""Compressed arrays, whose chunks are unpacked once and then read from a temporary file.

A library unpacks a whole chunk for every box that touches it, and checks and training read
thousands of small boxes. The file, unlike a cache in memory, leaves `--memory` to the work.
"""

import contextlib
import itertools
import math
import shutil
import tempfile
from collections.abc import Hashable, Iterator, Sequence
from io import FileIO
from typing import Any

import numpy as np

from scalesplit.data.readers import handles
from scalesplit.data.readers.contents import Index, LazyArray, spans_of
from scalesplit.data.readers.raw_array import read_spans

# With fewer values than this, a chunk is unpacked about as quickly as it is looked up.
SMALLEST_CHUNK = 32**3
# The file starts afresh at this size, or at a quarter of the disk's free space.
MOST_BYTES = 4 * 2**30


class _Shelf:
    """The unpacked chunks of all arrays, one after another."""

    def __init__(self, file: FileIO) -> None:
        self.file, self.end = file, 0
        self.offsets: dict[Hashable, int] = {}
        self.room = min(MOST_BYTES, shutil.disk_usage(tempfile.gettempdir()).free // 4)

    def put(self, key: Hashable, values: np.ndarray) -> None:
        """What finds no room is simply unpacked again."""
        if values.nbytes > self.room:
            return
        if self.end + values.nbytes > self.room:
            self.offsets, self.end = {}, 0
        with contextlib.suppress(OSError):
            self.file.seek(self.end)
            if self.file.write(values.data) == values.nbytes:
                self.offsets[key] = self.end
                self.end += values.nbytes


@contextlib.contextmanager
def _new_shelf() -> Iterator[_Shelf]:
    # A nameless file vanishes with the process, however that ends.
    with tempfile.TemporaryFile(buffering=0) as file:
        yield _Shelf(file)


_shelf = handles.Handle(_new_shelf)


class _Unpacked:
    def __init__(self, array: LazyArray, dtype: np.dtype, chunks: Sequence[int]) -> None:
        self._array, self.shape, self.dtype, self.chunks = array, array.shape, dtype, tuple(chunks)
        self._key = object()

    def __getitem__(self, index: Index) -> np.ndarray:
        spans, squeeze = spans_of(index, self.shape)
        touched = [
            [
                range(start, min(start + side, size))
                for start in range(span.start - span.start % side, span.stop, side)
            ]
            for span, side, size in zip(spans, self.chunks, self.shape, strict=True)
        ]
        if all(sum(map(len, row)) == len(span) for row, span in zip(touched, spans, strict=True)):
            # Whole chunks waste nothing, so a pass through the data need not fill the disk.
            return self._array[index]
        values = np.empty([len(span) for span in spans], self.dtype)
        for chunk in itertools.product(*touched) if values.size else ():
            shared = [
                range(max(held.start, span.start), min(held.stop, span.stop))
                for held, span in zip(chunk, spans, strict=True)
            ]
            values[_slices(_within(shared, spans))] = self._read(chunk, _within(shared, chunk))
        return values[squeeze]

    def _read(self, chunk: tuple[range, ...], spans: list[range]) -> np.ndarray:
        with handles.lock:
            key, shelf = (self._key, chunk), _shelf.get()
            if key in shelf.offsets:
                shape = tuple(map(len, chunk))
                return read_spans(shelf.file, shelf.offsets[key], shape, self.dtype, spans)
            values = np.ascontiguousarray(self._array[_slices(chunk)], self.dtype)
            _shelf.get().put(key, values)
        return values[_slices(spans)]


def unpacked_once(array: Any, chunks: Sequence[int] | None) -> Any:
    """A lazy array with a `dtype`, made quick if it can only be read in large `chunks`."""
    if chunks is None or math.prod(chunks) < SMALLEST_CHUNK:
        return array
    is_field = len(array.shape) >= 3 and array.dtype.kind in "fiub"
    return _Unpacked(array, array.dtype, chunks) if is_field else array


def _within(spans: Sequence[range], box: Sequence[range]) -> list[range]:
    return [
        range(span.start - outer.start, span.stop - outer.start)
        for span, outer in zip(spans, box, strict=True)
    ]


def _slices(spans: Sequence[range]) -> Index:
    return tuple(slice(span.start, span.stop) for span in spans)
