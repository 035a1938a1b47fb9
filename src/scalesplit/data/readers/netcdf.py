"""NetCDF 3 and 4, through netCDF4."""

import math
import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np

from scalesplit.data.readers import handles
from scalesplit.data.readers.chunks import unpacked_once
from scalesplit.data.readers.contents import Index, require_plausible
from scalesplit.data.readers.stored import Container, Stored
from scalesplit.errors import ScaleSplitError


def container(path: Path) -> Container:
    handle, size = handles.Handle(partial(_open, path)), path.stat().st_size
    arrays = []
    with handles.lock, _open(path) as file:
        if file.data_model.startswith("NETCDF3"):
            _require_whole(file, path, size)
        for name, variable in _variables(file).items():
            dtype, attributes = np.dtype(variable.dtype), dict(variable.__dict__)
            require_plausible(path, name, variable.shape, size)
            # What the library returns for values that were never written. Bytes have none.
            if dtype.kind in "fiu" and dtype.itemsize > 1 and "_Unsigned" not in attributes:
                default = netCDF4.default_fillvals[dtype.str[1:]]
                attributes.setdefault("_FillValue", dtype.type(default))
            packed = any((variable.filters() or {}).values())
            chunks = tuple(map(int, variable.chunking())) if packed else None
            array = unpacked_once(_NetcdfArray(handle, name, variable.shape, chunks, dtype), chunks)
            if dtype.kind != "S":
                is_text = dtype.kind == "U"
                arrays.append(Stored(name, array, variable.dimensions, attributes, is_text))
            elif variable.dimensions[:-1] == (name,):
                # NetCDF 3 spells the labels of a dimension out in characters.
                variable.set_auto_chartostring(False)
                labels = netCDF4.chartostring(variable[:])
                arrays.append(Stored(name, labels, (name,), is_text=True))
        return Container(path, "NetCDF", arrays, dict(file.__dict__))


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


def _open(path: Path) -> netCDF4.Dataset:
    # Latin-1 hands the name's bytes over unchanged, whatever the locale.
    file = netCDF4.Dataset(os.fsencode(path).decode("latin-1"), encoding="latin-1")
    file.set_auto_maskandscale(False)
    for variable in _variables(file).values():
        if variable.ndim >= 3 and file.disk_format == "HDF5":
            variable.set_var_chunk_cache(size=handles.CHUNK_CACHE_BYTES)
    return file


@dataclass(frozen=True)
class _NetcdfArray:
    handle: handles.Handle
    name: str
    shape: tuple[int, ...]
    chunks: tuple[int, ...] | None
    dtype: np.dtype

    def __getitem__(self, index: Index) -> np.ndarray:
        with handles.lock:
            file = self.handle.get()
            # Looking up a path costs a tenth of a patch.
            variable = file[self.name] if "/" in self.name else file.variables[self.name]
            return variable[index or ...]
