"""Binary files without a header, described by options."""

import math
from pathlib import Path

import numpy as np

from scalesplit.data.options import ReadOptions
from scalesplit.data.readers.contents import Contents, Variable
from scalesplit.data.readers.raw_array import RawArray
from scalesplit.errors import ScaleSplitError

FORMAT = "raw binary"
# Fortran's sequential files put the record's length before and after it.
_MARKER_BYTES = 4


def describe(path: Path, options: ReadOptions) -> Contents:
    if options.shape is None or options.dtype is None:
        raise ScaleSplitError(
            f"{path} is in no format that is read; if it is raw binary, give "
            "--shape NX,NY,NZ and --dtype (such as float32)."
        )
    dtype, size = np.dtype(options.dtype), path.stat().st_size
    volume = math.prod(options.shape) * dtype.itemsize
    count, spare = divmod(size, volume)
    with path.open("rb") as file:
        marker = file.read(_MARKER_BYTES)
    lengths = int.from_bytes(marker, "little"), int.from_bytes(marker, "big")
    is_record = spare == 2 * _MARKER_BYTES and count * volume in lengths
    if not count or (spare and not is_record):
        raise ScaleSplitError(
            f"{path} has {size} bytes, which is no multiple of the {volume} that --shape and "
            "--dtype give; it is truncated, or they are wrong."
        )
    spatial = iter("xyz")
    axes = "".join(next(spatial) if axis in "xyz" else axis for axis in options.axes or "xyz")
    channels = len(options.channels or ()) if "t" in axes else count
    sizes = dict(zip("xyz", options.shape, strict=True))
    sizes |= {"c": channels if "c" in axes else 1, "n": 1}
    sizes["t"] = count // max(sizes["c"], 1)
    shape = tuple(sizes[axis] for axis in axes)
    if math.prod(shape) * dtype.itemsize != count * volume:
        raise ScaleSplitError(
            f"{path} holds {count} arrays of that shape; say how with --axes (such as czyx, zyxc "
            "or tzyx), and with --channels if it has both frames and channels."
        )
    array = RawArray(path, shape, dtype, _MARKER_BYTES * is_record)
    _require_numbers(array)
    return Contents(path, FORMAT, [Variable("", array, axes)], labelled=False)


def _require_numbers(array: RawArray) -> None:
    """The wrong type or byte order scatters values over the whole range of exponents."""
    count = min(math.prod(array.shape), 4096)
    sample = np.fromfile(array.path, array.dtype, count, offset=array.offset)
    sizes = np.abs(np.unique(sample[np.isfinite(sample) & (sample != 0)]), dtype=np.float64)
    if np.sum(sizes > 1e34) > max(count / 200, 2) or 0 < sizes.max(initial=0) < 1e-37:
        raise ScaleSplitError(
            f"{array.path} does not read as numbers of type {array.dtype}; check --dtype "
            "(big-endian is '>f4' or '>f8')."
        )
