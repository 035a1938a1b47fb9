"""The CF conventions: packed and invalid values, through xarray, and units, through UDUNITS."""

import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np

from scalesplit.data.readers.contents import Index, LazyArray

FILLS = ("_FillValue", "missing_value")
CODING = ("scale_factor", "add_offset", "_Unsigned", "valid_range", "valid_min", "valid_max")


class Decoded:
    """Unpacked, with NaN for fill values and for values outside the valid range."""

    def __init__(self, array: LazyArray, attributes: Mapping[str, Any]) -> None:
        self._array, self.shape, self.chunks = array, array.shape, getattr(array, "chunks", None)
        self._masking = {key: attributes[key] for key in (*FILLS, "_Unsigned") if key in attributes}
        # In float64, or an offset would take the digits of the values.
        self._packing = {
            key: np.float64(np.ravel(attributes.get(key, 1 - number))[0])
            for number, key in enumerate(CODING[:2])
        }
        limits = attributes.get("valid_min"), attributes.get("valid_max")
        self._limits = tuple(attributes.get("valid_range", limits))

    def __getitem__(self, index: Index) -> np.ndarray:
        stored = np.asarray(self._array[index])
        values = self._decode(stored, self._masking)
        low, high = (self._unpacked(limit, stored.dtype) for limit in self._limits)
        if self._packing["scale_factor"] < 0:
            low, high = high, low
        return np.where((values < low) | (values > high), np.nan, values)

    def _unpacked(self, limit: Any, dtype: np.dtype) -> Any:
        if limit is None:
            return np.nan
        # CF gives limits in the stored type; floats beside integers are meant as unpacked.
        if np.asarray(limit).dtype.kind == "f" != dtype.kind:
            return limit
        return self._decode(np.asarray(limit).astype(dtype), self._masking.keys() & {"_Unsigned"})

    def _decode(self, stored: np.ndarray, keys: Any) -> np.ndarray:
        import xarray

        attributes = self._packing | {key: self._masking[key] for key in keys}
        variable = xarray.Variable(list(map(str, range(stored.ndim))), stored, attributes)
        return xarray.conventions.decode_cf_variable("", variable, decode_times=False).to_numpy()


@cache
def factor(unit: str, target: str) -> float | None:
    """How many `target`s make one `unit`; None if it is unknown, or measures something else."""
    if not (unit := unit.strip("[]() ")) or unit == target:
        return 1.0 if unit else None
    import cf_units

    for spelling in unit, unit.lower(), unit.lower().removesuffix("s"):
        with suppress(ValueError), cf_units.suppress_errors():
            return float((cf_units.Unit(spelling) / cf_units.Unit(target)).convert(1.0, "1"))
    return None


def time_scale(attributes: Mapping[str, Any]) -> tuple[float, float | None]:
    """The seconds in a unit of time, and the date that it counts from, in seconds since 1970."""
    unit, *date = re.split(r"(?i)\s+(?:since|after|from)\s+", str(attributes.get("units", "")))
    seconds = factor(unit, "s")
    if date and seconds:
        import cftime

        calendar = str(attributes.get("calendar", "standard"))
        # "Since start" is no date.
        with suppress(ValueError, TypeError):
            start = cftime.num2date(0, f"seconds since {date[0]}", calendar)
            return seconds, float(cftime.date2num(start, "seconds since 1970-01-01", calendar))
    return seconds or 1.0, None
