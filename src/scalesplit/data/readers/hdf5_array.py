"""Lazy HDF5 datasets and attributes, for all the formats built on HDF5."""

import os
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from scalesplit.data.readers import cf, handles
from scalesplit.data.readers.chunks import unpacked_once
from scalesplit.data.readers.contents import MAX_FRAMES, Index, absurd, require_plausible
from scalesplit.data.readers.stored import Stored
from scalesplit.errors import ScaleSplitError

_WORDS = ("_Unsigned", "axis", "units", "calendar", "positive", "standard_name", "long_name")


class Hdf5Array:
    def __init__(self, dataset: h5py.Dataset) -> None:
        path = Path(os.fsdecode(h5py.h5f.get_name(dataset.id)))
        handle = handles.Handle(partial(_open_dataset, path, dataset.name))
        self.shape, self.dtype = dataset.shape, dataset.dtype
        self.chunks = dataset.chunks if dataset.compression else None
        opened = handles.OpenedArray(handle, self.shape, self.dtype)
        self._array = unpacked_once(opened, self.chunks)
        if dataset.compression == "unknown" and not all(
            map(h5py.h5z.filter_avail, dataset.filter_ids)
        ):
            raise ScaleSplitError(
                f"{path} is compressed by a plugin of HDF5; point HDF5_PLUGIN_PATH at it (the "
                "package hdf5plugin has most), or unpack the file with `h5repack -f NONE`."
            )
        if dataset.is_virtual:
            _require_sources(dataset, path)
        elif not dataset.external:
            require_plausible(path, dataset.name, self.shape, path.stat().st_size)

    def __getitem__(self, index: Index) -> Any:
        return self._array[index]


def _open_dataset(path: Path, name: str) -> nullcontext[h5py.Dataset]:
    """The file stays open for as long as the dataset is referred to."""
    return nullcontext(h5py.File(path, "r", rdcc_nbytes=handles.CHUNK_CACHE_BYTES)[name])


def _require_sources(dataset: h5py.Dataset, path: Path) -> None:
    """HDF5 reads a missing or damaged piece of a virtual dataset as zeros, without an error."""
    for name in {source.file_name for source in dataset.virtual_sources()} - {"."}:
        piece = path.parent / name
        if not piece.exists():
            raise ScaleSplitError(f"{path} keeps part of its data in {piece}, which is missing.")
        try:
            h5py.File(piece, "r").close()
        except OSError:
            raise ScaleSplitError(f"{piece}, a piece of {path}, is truncated or corrupt.") from None


def small(dataset: h5py.Dataset) -> np.ndarray:
    """Coordinates or times, in float64."""
    if dataset.size > 16 * MAX_FRAMES:
        raise absurd(Path(dataset.file.filename), dataset.name, dataset.shape)
    return np.asarray(dataset[()], dtype=np.float64)


def texts(value: Any) -> list[str]:
    """An attribute that holds one string or several, as bytes or not."""
    items = [] if isinstance(value, h5py.Empty) else np.ravel(value).tolist()
    return [
        item.decode(errors="replace") if isinstance(item, bytes) else str(item) for item in items
    ]


def number(value: Any) -> float:
    """An attribute that holds one number, bare or in an array."""
    return float(np.ravel(value)[0])


def stored_arrays(file: h5py.File) -> list[Stored]:
    """All datasets of numbers. Each inherits the time that its groups state."""
    arrays = []

    def add(name: str, dataset: h5py.HLObject) -> None:
        if isinstance(dataset, h5py.Dataset) and dataset.dtype.kind in "fiubcV" and dataset.size:
            attributes = {
                key: "".join(texts(dataset.attrs[key])) if key in _WORDS else dataset.attrs[key]
                for key in dataset.attrs.keys() & {*cf.FILLS, *cf.CODING, *_WORDS}
            }
            if dataset.ndim >= 3:
                attributes |= _stated_time(dataset)
            dimensions = tuple(
                axis.label or (axis[0].name.rpartition("/")[2] if len(axis) else "")
                for axis in dataset.dims
            )
            arrays.append(Stored(name, Hdf5Array(dataset), dimensions, attributes))

    file.visititems(add)
    return arrays


def _stated_time(node: h5py.HLObject) -> dict[str, float]:
    for key in "time", "Time", "t":
        value = np.asarray(node.attrs.get(key, ""))
        if value.size == 1 and value.dtype.kind in "fiu":
            return {"time": number(value)}
    return {} if node.name == "/" else _stated_time(node.parent)
