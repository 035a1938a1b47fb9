"""NumPy's .npy and .npz. Only their headers are parsed, so nothing is ever unpickled."""

import shutil
import struct
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO

from numpy.lib import format as npy

from scalesplit.data.readers import handles
from scalesplit.data.readers.contents import NoVolumeError, absurd, require_plausible
from scalesplit.data.readers.raw_array import RawArray
from scalesplit.data.readers.stored import Stored
from scalesplit.errors import ScaleSplitError

# A member's local header: 26 bytes, then the lengths of its name and of its extra field.
_LOCAL_HEADER = struct.Struct("<26xHH")


def in_npy(path: Path) -> list[Stored]:
    """The array has no name of its own."""
    with path.open("rb") as file:
        array = _array(file, path, path.stat().st_size)
    if array.dtype.kind not in "fiub":
        kind = "pickled objects, which are never loaded" if array.dtype.hasobject else array.dtype
        raise NoVolumeError(f"{path} holds {kind}; save an array of real numbers.")
    return [Stored("", array)]


def in_npz(path: Path) -> list[Stored]:
    arrays = []
    with zipfile.ZipFile(path) as archive, path.open("rb") as file:
        for member in archive.infolist():
            if not member.filename.endswith(".npy"):
                continue
            with archive.open(member) as inside:
                array = _array(inside, path, member.file_size)
            if array.dtype.kind not in "fiubc" or 0 in array.shape:
                continue
            name = member.filename.removesuffix(".npy")
            require_plausible(path, name, array.shape, member.compress_size)
            if member.compress_type == zipfile.ZIP_STORED:
                file.seek(member.header_offset)
                skipped = sum(_LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size)))
                offset = file.tell() + skipped + array.offset
                arrays.append(Stored(name, replace(array, offset=offset)))
            else:
                handle = handles.Handle(partial(_unpack, array, member.filename))
                arrays.append(Stored(name, handles.OpenedArray(handle, array.shape, array.dtype)))
    return [replace(arrays[0], name="")] if [a.name for a in arrays] == ["arr_0"] else arrays


@contextmanager
def _unpack(array: RawArray, member: str) -> Iterator[RawArray]:
    """Into a temporary file, since a compressed member cannot be entered midway."""
    if array.end > shutil.disk_usage(tempfile.gettempdir()).free:
        raise ScaleSplitError(
            f"{tempfile.gettempdir()} has no room to unpack {array.path}; set TMPDIR to a larger "
            "disk, or save the arrays uncompressed."
        )
    with tempfile.TemporaryDirectory(prefix="scalesplit-") as folder:
        with zipfile.ZipFile(array.path) as archive:
            unpacked = Path(archive.extract(member, folder))
        yield replace(array, path=unpacked)


def _array(file: IO[bytes], path: Path, size: int) -> RawArray:
    first = npy.read_magic(file) == (1, 0)
    header = npy.read_array_header_1_0(file) if first else npy.read_array_header_2_0(file)
    shape, fortran_order, dtype = header
    array = RawArray(path, shape, dtype, file.tell(), fortran_order)
    if array.end > size and not dtype.hasobject:
        if array.end > 2**40:
            raise absurd(path, path.stem, shape)
        raise ScaleSplitError(f"{path} is truncated: it has {size} bytes of {array.end}.")
    return array
