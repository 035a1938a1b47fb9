"""An array stored as plain bytes, read a box at a time.

Plain reads are used in place of a memory map: mapped pages count towards the process's memory,
and a file that shrinks under a map kills the process.
"""

import itertools
import math
from dataclasses import dataclass
from io import FileIO
from pathlib import Path

import numpy as np

from scalesplit.data.readers.contents import Index, spans_of

# One read call costs about as much as copying this many bytes.
_CALL_BYTES = 2**14
_MAX_READ_BYTES = 2**22


@dataclass(frozen=True)
class RawArray:
    path: Path
    shape: tuple[int, ...]
    dtype: np.dtype
    offset: int = 0
    fortran_order: bool = False

    @property
    def end(self) -> int:
        return self.offset + math.prod(self.shape) * self.dtype.itemsize

    def __getitem__(self, index: Index) -> np.ndarray:
        spans, squeeze = spans_of(index, self.shape)
        order = slice(None, None, -1 if self.fortran_order else 1)
        with self.path.open("rb", buffering=0) as file:
            values = read_spans(file, self.offset, self.shape[order], self.dtype, spans[order])
        return (values.T if self.fortran_order else values)[squeeze]


def read_spans(
    file: FileIO, offset: int, shape: tuple[int, ...], dtype: np.dtype, spans: list[range]
) -> np.ndarray:
    """One read for each position along the outer axes, spanning the box in the inner ones."""
    item = dtype.itemsize
    strides = [item * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    counts = [len(span) for span in spans]
    outer, length = len(shape), item
    while outer:
        stride, count = strides[outer - 1], counts[outer - 1]
        longer = length + (count - 1) * stride
        if count > 1 and (stride - length > _CALL_BYTES or longer > _MAX_READ_BYTES):
            break
        outer, length = outer - 1, longer
    corner = offset + sum(span.start * strides[axis] for axis, span in enumerate(spans))
    jumps = [range(0, counts[axis] * strides[axis], strides[axis]) for axis in range(outer)]
    buffer = np.empty(length, dtype=np.uint8)
    wanted = np.ndarray(counts[outer:], dtype, buffer, strides=strides[outer:])
    values = np.empty((math.prod(counts[:outer]), *counts[outer:]), dtype)
    for row, jump in enumerate(itertools.product(*jumps)):
        file.seek(corner + sum(jump))
        if file.readinto(buffer.data) != length:
            raise EOFError("it ends before its data do.")
        values[row] = wanted
    return values.reshape(counts)
