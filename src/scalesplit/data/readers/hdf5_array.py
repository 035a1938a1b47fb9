"""Lazy HDF5 datasets and attributes, for all the formats built on HDF5."""

from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from scalesplit.errors import ScaleSplitError
from scalesplit.data.readers import handles
from scalesplit.data.readers.contents import MAX_FRAMES, Index, absurd, require_plausible


class Hdf5Array:
    def __init__(self, dataset: h5py.Dataset) -> None:
        path = Path(dataset.file.filename)
        self.shape: tuple[int, ...] = dataset.shape
        if dataset.is_virtual:
            _require_sources(dataset, path)
        elif not dataset.external:
            require_plausible(path, dataset.name, self.shape, path.stat().st_size)
        self._handle = handles.Handle(partial(_open_dataset, path, dataset.name))

    def __getitem__(self, index: Index) -> np.ndarray:
        with handles.lock:
            return self._handle.get()[index]


def _open_dataset(path: Path, name: str) -> h5py.Dataset:
    """The file stays open for as long as the dataset is referred to."""
    return h5py.File(path, "r", rdcc_nbytes=handles.CHUNK_CACHE_BYTES)[name]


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
    return [item.decode() if isinstance(item, bytes) else str(item) for item in items]


def number(value: Any) -> float:
    """An attribute that holds one number, bare or in an array."""
    return float(np.ravel(value)[0])
