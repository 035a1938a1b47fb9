"""An array in a general container (NetCDF, Zarr, HDF5, NumPy), before its meaning is known."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from scalesplit.data.naming import velocity_axis
from scalesplit.data.readers import cf
from scalesplit.data.readers.contents import LazyArray, Variable

_MAX_SMALL = 2**27
_ENDING = r"(?:[uvwtmhcfsgl]|p1|coord?s?|dim|[-_].*)?"
_DIMENSIONS = {
    "t": r"t|x?times?(_\w+)?|nt|t[-_]coordinate|\w+_time|time_?steps?|steps?|frames?|snapshots?",
    "n": r"trajector(y|ies)|samples?|members?|ensemble|runs?|reali[sz]ations?",
    "c": r"c|components?|comp|channels?|values|variables?|vector|fields?",
    "x": rf"(n?x|lon|longitude|west_east){_ENDING}|n?i(p1|_\w+)?|xi_\w+",
    "y": rf"(n?y|lat|latitude|south_north){_ENDING}|n?j(p1|_\w+)?|eta_\w+",
    "z": rf"(n?z[uw]?|lev|level|height|altitude|depth|bottom_top){_ENDING}|n?k(p1|_\w+)?|s_(rho|w)",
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
    def leaf(self) -> str:
        return self.name.rpartition("/")[2]

    def text(self, attribute: str) -> str:
        return str(self.attributes.get(attribute, "")).strip()

    def variable(self, name: str, axes: str, **details: Any) -> Variable:
        """Decoded, with speeds in metres per second, and a vertical velocity that points up."""
        scale = cf.factor(self.text("units"), "m/s") or 1.0
        about = " ".join(map(self.text, ("positive", "standard_name", "long_name")))
        if velocity_axis(name) == 2 and re.search(r"(?i)\bdown", about):
            scale = -scale
        if self.attributes.keys() & cf.CODING:
            array = cf.Decoded(self.array, self.attributes)
            return Variable(name, array, axes, fills=(np.nan,), scale=scale, **details)
        # Boxes mask plain fill values themselves, in a tenth of the time.
        fills = {
            float(value) for key in cf.FILLS for value in np.ravel(self.attributes.get(key, []))
        }
        return Variable(name, self.array, axes, fills=tuple(fills), scale=scale, **details)

    def values(self) -> np.ndarray:
        """All of a small array, decoded, with NaN for fill values."""
        if np.prod(self.shape, dtype=np.float64) > _MAX_SMALL:
            raise ValueError(f"its header claims an absurd size, {self.shape}, for '{self.name}'.")
        variable = self.variable("", "")
        values = np.asarray(variable.array[(slice(None),) * len(self.shape)])
        filled = np.isin(values, variable.fills)
        return values if self.is_text else np.where(filled, np.nan, values.astype(np.float64))

    def positions(self, values: np.ndarray | None = None) -> np.ndarray:
        """Its values, or some of them, in metres if they have a unit. Depths become heights."""
        values = np.ravel(self.values() if values is None else values)
        # Some files of negative heights claim to point down.
        way = self.text("positive").lower() or "down" * self.leaf.lower().startswith("depth")
        down = way == "down" and values.max() > 0
        return values * (cf.factor(self.text("units"), "m") or 1.0) * (-1 if down else 1)

    def times(self) -> tuple[np.ndarray, float | None]:
        """In seconds if they have a unit, and the date that they count from."""
        seconds, epoch = cf.time_scale(self.attributes)
        return seconds * np.ravel(self.values()), epoch


class Container(NamedTuple):
    """A file that can hold any arrays: those of all its groups, and its own attributes."""

    path: Path
    format: str
    arrays: list[Stored]
    attributes: Mapping[str, Any]
