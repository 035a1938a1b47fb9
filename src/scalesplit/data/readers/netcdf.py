"""NetCDF 3 and 4, through netCDF4."""

import math
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np

from scalesplit.data.readers import handles
from scalesplit.data.readers.contents import Index, require_plausible
from scalesplit.data.readers.stored import Stored
from scalesplit.errors import ScaleSplitError


def stored_arrays(path: Path) -> tuple[list[Stored], dict[str, Any]]:
    """The variables of all groups, and the file's attributes."""
    handle = handles.Handle(partial(_open, path), _close)
    size = path.stat().st_size
    arrays = []
    with handles.lock, netCDF4.Dataset(path) as file:
        if file.disk_format == "NETCDF3":
            _require_whole(file, path, size)
        for name, variable in _variables(file).items():
            is_text = variable.dtype is str
            if not is_text and variable.dtype.kind not in "fiu":
                continue
            require_plausible(path, name, variable.shape, size)
            attributes = dict(variable.__dict__)
            if not is_text and variable.dtype.kind == "f":
                # What the library returns for values that were never written.
                attributes.setdefault(
                    "_FillValue", netCDF4.default_fillvals[variable.dtype.str[1:]]
                )
            packed = any((variable.filters() or {}).values())
            chunks = tuple(map(int, variable.chunking())) if packed else None
            array = _NetcdfArray(handle, name, variable.shape, chunks, variable.dtype)
            arrays.append(Stored(name, array, variable.dimensions, attributes, is_text))
        return arrays, dict(file.__dict__)


def _variables(group: netCDF4.Dataset, prefix: str = "") -> dict[str, netCDF4.Variable]:
    found = {prefix + name: variable for name, variable in group.variables.items()}
    for name, inner in group.groups.items():
        found |= _variables(inner, f"{prefix}{name}/")
    return found


def _require_whole(file: netCDF4.Dataset, path: Path, size: int) -> None:
    """The library reads what lies beyond the end of a NetCDF 3 file as zeros."""

    def padded(length: int) -> int:
        return -(-length // 4) * 4

    def entry(name: str, words: int) -> int:
        return 4 + padded(len(name.encode())) + 4 * words

    def attributes(owner: Any) -> int:
        values = {name: np.asarray(value) for name, value in owner.__dict__.items()}
        return 8 + sum(
            entry(name, 2) + padded(len(str(value)) if value.dtype.kind == "U" else value.nbytes)
            for name, value in values.items()
        )

    offset_words = 1 if file.data_model == "NETCDF3_CLASSIC" else 2
    needed = 24 + attributes(file) + sum(entry(name, 1) for name in file.dimensions)
    for name, variable in file.variables.items():
        needed += entry(name, 3 + variable.ndim + offset_words) + attributes(variable)
        needed += math.prod(variable.shape) * variable.dtype.itemsize
    if size < needed:
        raise ScaleSplitError(f"{path} is truncated: it has {size} bytes of at least {needed}.")


def _open(path: Path) -> tuple[netCDF4.Dataset, dict[str, netCDF4.Variable]]:
    file = netCDF4.Dataset(path)
    file.set_auto_maskandscale(False)
    variables = _variables(file)
    if file.disk_format == "HDF5":
        for variable in variables.values():
            if variable.ndim >= 3:
                variable.set_var_chunk_cache(size=handles.CHUNK_CACHE_BYTES)
    return file, variables


def _close(opened: tuple[netCDF4.Dataset, Any]) -> None:
    if opened[0].isopen():
        opened[0].close()


@dataclass(frozen=True)
class _NetcdfArray:
    handle: handles.Handle
    name: str
    shape: tuple[int, ...]
    chunks: tuple[int, ...] | None
    dtype: np.dtype

    def __getitem__(self, index: Index) -> np.ndarray:
        with handles.lock:
            return self.handle.get()[1][self.name][index or ...]
