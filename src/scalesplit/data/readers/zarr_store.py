"""Zarr 2 and 3, with the dimension names that xarray writes."""

import base64
import math
import struct
from pathlib import Path
from typing import Any

import zarr

from scalesplit.data.readers.chunks import unpacked_once
from scalesplit.data.readers.contents import ALWAYS_PLAUSIBLE, require_plausible
from scalesplit.data.readers.stored import Container, Stored


def container(path: Path) -> Container:
    root = zarr.open(path, mode="r")
    members = {"": root} if isinstance(root, zarr.Array) else dict(root.members(max_depth=None))
    arrays = {name: array for name, array in members.items() if isinstance(array, zarr.Array)}
    for name, array in arrays.items():
        # Measuring an array walks through all of its chunks, so small ones are trusted.
        if math.prod(array.shape) > ALWAYS_PLAUSIBLE:
            require_plausible(path, name, array.shape, array.nbytes_stored())
    names = sorted(name for name in arrays if arrays[name].dtype.kind in "fiubcUTO")
    return Container(path, "Zarr", [_stored(n, arrays[n]) for n in names], dict(root.attrs))


def _stored(name: str, array: Any) -> Stored:
    attributes = dict(array.attrs)
    names = attributes.get("_ARRAY_DIMENSIONS") or getattr(array.metadata, "dimension_names", ())
    # xarray keeps a float's fill value in base64 in version 3, and in Zarr's own in version 2.
    if isinstance(marker := attributes.get("_FillValue"), str):
        attributes["_FillValue"] = struct.unpack("<d", base64.standard_b64decode(marker))[0]
    elif "_ARRAY_DIMENSIONS" in attributes and array.dtype.kind in "fi" and array.fill_value:
        attributes.setdefault("_FillValue", array.fill_value)
    dimensions = tuple(dimension or "" for dimension in names or ())
    array = unpacked_once(array, array.chunks)
    return Stored(name, array, dimensions, attributes, is_text=array.dtype.kind in "UTO")
