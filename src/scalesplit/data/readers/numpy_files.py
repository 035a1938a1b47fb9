"""NumPy's .npy and .npz. Only their headers are parsed, so nothing is ever unpickled."""

import struct
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import IO

from numpy.lib import format as npy

from scalesplit.data.readers.contents import absurd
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
        raise ScaleSplitError(f"{path} holds {kind}; save an array of real numbers.")
    return [Stored("", array)]


def in_npz(path: Path) -> list[Stored]:
    arrays = []
    with zipfile.ZipFile(path) as archive, path.open("rb") as file:
        for member in archive.infolist():
            if not member.filename.endswith(".npy"):
                continue
            with archive.open(member) as inside:
                array = _array(inside, path, member.file_size)
            if member.compress_type == zipfile.ZIP_STORED:
                file.seek(member.header_offset)
                skipped = sum(_LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size)))
                array = replace(array, offset=file.tell() + skipped + array.offset)
            else:
                array = replace(array, member=member.filename)
            if array.dtype.kind in "fiub" and 0 not in array.shape:
                arrays.append(Stored(member.filename.removesuffix(".npy"), array))
    return [replace(arrays[0], name="")] if [a.name for a in arrays] == ["arr_0"] else arrays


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
