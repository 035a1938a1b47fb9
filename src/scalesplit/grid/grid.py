"""A rectilinear 3D grid. Free of torch, so that looking at a file stays quick."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Float

from scalesplit.errors import ScaleSplitError

Shape = tuple[int, int, int]
Periodicity = tuple[bool, bool, bool]
AXES = ("x", "y", "z")

# Coordinates stored in float32 wobble by about this share of a cell.
SPACING_TOLERANCE = 1e-2
# Mean cell sizes that differ by less are one size, typed or stored with few digits.
SAME_CELL = 2e-3
_YES, _NO = ("true", "t", "yes", "1", "all"), ("false", "f", "no", "0", "none")


def as_periodicity(value: Any) -> Periodicity:
    """From the names of the periodic axes ("xy", ["x", "y"], "none"), or from one flag or three."""
    if isinstance(value, Mapping):
        value = [axis for axis, flag in value.items() if flag]
    items = sorted(value) if isinstance(value, set | frozenset) else np.ravel(value).tolist()
    words = re.findall(r"\w+", " ".join(map(str, items)).lower().replace(".0", ""))
    if value is not None and (words or not items):
        if set("".join(words)) <= set(AXES):
            x, y, z = (axis in "".join(words) for axis in AXES)
            return x, y, z
        # A lone 0 or 1 could also number an axis.
        if set(words) <= {*_YES, *_NO} and (len(words) == 3 or "".join(words).isalpha()):
            flags = [word in _YES for word in words] * (3 if len(words) == 1 else 1)
            if len(flags) == 3:
                return flags[0], flags[1], flags[2]
    raise ScaleSplitError("Name the periodic axes, such as xyz or xy, or write none.")


def _three(value: Any, name: str) -> list[float]:
    try:
        return np.broadcast_to(np.asarray(value, dtype=np.float64), 3).tolist()
    except (TypeError, ValueError):
        raise ScaleSplitError(f"A grid's {name} is one number or three, not {value!r}.") from None


@dataclass(frozen=True)
class Grid:
    """Sample positions along x, y and z, each increasing.

    A periodic axis does not repeat its first point at the end.
    """

    coordinates: tuple[tuple[float, ...], tuple[float, ...], tuple[float, ...]]
    periodic: Periodicity

    def __post_init__(self) -> None:
        try:
            lines = [np.asarray(line, dtype=np.float64) for line in self.coordinates]
        except (TypeError, ValueError):
            lines = []
        if len(lines) != 3 or any(line.ndim != 1 or not line.size for line in lines):
            raise ScaleSplitError("A grid takes three lists of positions, for x, y and z.")
        for axis, line in zip(AXES, lines, strict=True):
            if not (np.isfinite(line).all() and np.all(np.diff(line) > 0)):
                raise ScaleSplitError(f"The positions of a grid must increase, unlike its {axis}.")
        object.__setattr__(self, "coordinates", tuple(tuple(line.tolist()) for line in lines))
        object.__setattr__(self, "periodic", as_periodicity(self.periodic))

    @classmethod
    def uniform(
        cls,
        shape: Shape | int,
        spacing: tuple[float, float, float] | float = 1.0,
        periodic: Periodicity | str | bool = True,
        origin: tuple[float, float, float] | float = 0.0,
    ) -> "Grid":
        """An evenly spaced grid whose first point is `origin`. One value serves all three axes."""
        axes = _three(shape, "shape"), _three(spacing, "spacing"), _three(origin, "origin")
        if not all(count.is_integer() and 0 < count <= 2**24 for count in axes[0]):
            raise ScaleSplitError(f"A grid's shape counts its points, and cannot be {shape!r}.")
        x, y, z = (
            tuple((start + step * np.arange(count)).tolist())
            for count, step, start in zip(*axes, strict=True)
        )
        return cls((x, y, z), as_periodicity(periodic))

    @property
    def shape(self) -> Shape:
        x, y, z = map(len, self.coordinates)
        return x, y, z

    @property
    def spacing(self) -> tuple[float, float, float]:
        """The mean cell size along each axis."""
        x, y, z = (float(self.cell_sizes(axis).mean()) for axis in range(3))
        return x, y, z

    def cell_sizes(self, axis: int) -> Float[np.ndarray, " cells"]:
        return np.gradient(np.asarray(self.coordinates[axis]))

    def is_stretched(self, axis: int) -> bool:
        sizes = self.cell_sizes(axis)
        return bool(np.ptp(sizes) > SPACING_TOLERANCE * sizes.mean())


def cell_difference(one: Grid, other: Grid) -> tuple[str, str, str] | None:
    """Along which axis two grids have other cells, and each one's; their extents may differ."""
    for axis in range(3):
        if not _same_cells(one, other, axis):
            ours, theirs = _cells(one, axis), _cells(other, axis)
            return (
                f"cells along {AXES[axis]}",
                ours,
                theirs if theirs != ours else "another stretching",
            )
    return None


def _same_cells(one: Grid, other: Grid, axis: int) -> bool:
    if not np.isclose(one.spacing[axis], other.spacing[axis], rtol=SAME_CELL, atol=0):
        return False
    if not (one.is_stretched(axis) or other.is_stretched(axis)):
        return True
    ours, theirs = one.cell_sizes(axis), other.cell_sizes(axis)
    return len(ours) == len(theirs) and np.allclose(ours, theirs, SPACING_TOLERANCE, atol=0)


def _cells(grid: Grid, axis: int) -> str:
    if grid.is_stretched(axis):
        return f"{grid.shape[axis]} stretched cells of {grid.spacing[axis]:.6g} on average"
    return f"cells of {grid.spacing[axis]:.6g}"
