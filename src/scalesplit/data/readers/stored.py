"""An array in a general container (NetCDF, Zarr, HDF5, NumPy), before its meaning is known."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from scalesplit.data.readers.contents import LazyArray

_MAX_SMALL = 2**27
_DIMENSIONS = {
    "t": r"t|times?|nt|t[-_]coordinate|sim_time|time_?steps?|steps?|frames?|snapshots?",
    "n": r"trajector(y|ies)|samples?|members?|ensemble|runs?|reali[sz]ations?",
    "c": r"c|components?|comp|channels?|values|variables?|vector|fields?",
    "x": r"n?x(?:[uvwtmhcfs]|coord?s?|dim|[-_].*)?|i|lon|longitude|west_east.*",
    "y": r"n?y(?:[uvwtmhcfs]|coord?s?|dim|[-_].*)?|j|lat|latitude|south_north.*",
    "z": r"n?z(?:[uvwtmhcfs]|coord?s?|dim|[-_].*|[uw]_3d)?|k|lev(el)?|height|depth|bottom_top.*",
}


def axis_of(dimension: str) -> str:
    """The letter of the axis that a dimension's name stands for, or "?"."""
    name = dimension.rpartition("/")[2].lower()
    return next((axis for axis, names in _DIMENSIONS.items() if re.fullmatch(names, name)), "?")


@dataclass(frozen=True, eq=False)
class Stored:
    # With the names of its groups before it, as in "step_10/u".
    name: str
    array: LazyArray
    dimensions: tuple[str, ...] = ()
    attributes: Mapping[str, Any] = field(default_factory=dict)
    is_text: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape

    @property
    def decoding(self) -> dict[str, Any]:
        """Fill values and packing by the CF conventions, as `Variable` takes them."""
        markers = [self.attributes.get(key, []) for key in ("_FillValue", "missing_value")]
        return {
            "fills": tuple({float(value) for marker in markers for value in np.ravel(marker)}),
            "scale": float(np.ravel(self.attributes.get("scale_factor", 1))[0]),
            "offset": float(np.ravel(self.attributes.get("add_offset", 0))[0]),
        }

    def raw(self) -> np.ndarray:
        if np.prod(self.shape, dtype=np.float64) > _MAX_SMALL:
            raise ValueError(f"its header claims an absurd size, {self.shape}, for '{self.name}'.")
        return np.asarray(self.array[(slice(None),) * len(self.shape)])

    def values(self) -> np.ndarray:
        """All of a small array, decoded, with NaN for fill values."""
        stored, decoding = self.raw(), self.decoding
        values = stored.astype(np.float64) * decoding["scale"] + decoding["offset"]
        for marker in decoding["fills"]:
            values = np.where(stored == marker, np.nan, values)
        return values
