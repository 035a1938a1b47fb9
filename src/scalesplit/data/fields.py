"""Physical fields and the channels that they occupy."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from scalesplit.errors import ScaleSplitError
from scalesplit.grid.grid import AXES

VELOCITY = "velocity"
MAGNETIC_FIELD = "magnetic_field"
# Static channels: 1 inside solids, and the signed distance to them (negative inside).
SOLID = "solid"
DISTANCE = "distance"


@dataclass(frozen=True)
class Field:
    """A scalar (rank 0), vector (rank 1) or tensor (rank 2); components are in x, y, z order."""

    name: str
    rank: int = 0

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or self.rank not in (0, 1, 2):
            raise ScaleSplitError(
                f"A Field takes a name and a rank of 0 (scalar), 1 (vector) or 2 (tensor), and "
                f"not {self.name!r} and {self.rank!r}."
            )

    @property
    def channels(self) -> tuple[str, ...]:
        if self.rank == 0:
            return (self.name,)
        components = itertools.product(AXES, repeat=self.rank)
        return tuple(f"{self.name}_{''.join(axes)}" for axes in components)


def channel_names(fields: Sequence[Field]) -> tuple[str, ...]:
    return tuple(channel for field in fields for channel in field.channels)


def channel_slices(fields: Sequence[Field]) -> dict[Field, slice]:
    """Where each field lies along the channel axis."""
    ends = itertools.accumulate(len(field.channels) for field in fields)
    return {
        field: slice(end - len(field.channels), end)
        for field, end in zip(fields, ends, strict=True)
    }
