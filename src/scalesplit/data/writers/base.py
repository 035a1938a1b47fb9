"""What every output format shares: the description of a series and the checks on writing it."""

import math
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from scalesplit.data.fields import Field, channel_slices
from scalesplit.data.readers.predictions import MARK
from scalesplit.errors import ScaleSplitError
from scalesplit.grid.grid import Grid, Shape
from scalesplit.grid.regions import Region, extent, whole

FORMAT_VERSION = 1
# Smaller chunks slow patch reads with index look-ups; larger ones waste disk reads.
CHUNK_SIDE = 16


# A list holds one number for each trajectory.
Parameters = Mapping[str, float | str | list[float]]


@dataclass(frozen=True)
class SeriesLayout:
    """All that is known of a series before its values."""

    grid: Grid
    fields: tuple[Field, ...]
    statics: tuple[Field, ...]
    times: Float[np.ndarray, "trajectory frame"]
    parameters: Parameters
    dtype: np.dtype = np.dtype(np.float32)  # noqa: RUF009
    prediction: str | None = None
    # The names of those `fields` that are prescribed.
    forcing: tuple[str, ...] = ()

    @property
    def numbers(self) -> dict[str, float]:
        """The numeric parameters that all trajectories share."""
        items = self.parameters.items()
        return {name: float(value) for name, value in items if not isinstance(value, str | list)}

    @property
    def mark(self) -> dict[str, str]:
        """The attribute that says that this is a prediction, if it is one."""
        return {} if self.prediction is None else {MARK: self.prediction}


class Series(ABC):
    """An output being written, a box at a time and in any order."""

    def __init__(self, layout: SeriesLayout) -> None:
        self.layout = layout
        self.trajectory_count, self.frame_count = layout.times.shape
        # By trajectory and frame; the static fields are frame None.
        self._written_cells: Counter[tuple[int, int | None]] = Counter()

    def write(
        self,
        values: Float[np.ndarray, "channel x y z"],
        frame: int,
        trajectory: int = 0,
        region: Region | None = None,
    ) -> None:
        """Store one box of a frame, or all of it."""
        if not 0 <= frame < self.frame_count:
            raise IndexError(f"Frame {frame} is not among the {self.frame_count} of this series.")
        self._write(self.layout.fields, values, trajectory, frame, region)

    def write_static(
        self,
        values: Float[np.ndarray, "static x y z"],
        trajectory: int = 0,
        region: Region | None = None,
    ) -> None:
        """Store one box of a trajectory's static channels, or all of them."""
        self._write(self.layout.statics, values, trajectory, None, region)

    def truncate(self, frame_count: int) -> None:
        """Keep only the first frames."""
        if frame_count < 1:
            raise ScaleSplitError("No frame is left to write.")
        self.frame_count = min(frame_count, self.frame_count)

    def check_complete(self) -> None:
        """Unwritten cells would read as zeros, and pass for data."""
        frames: list[int | None] = [None] if self.layout.statics else []
        frames.extend(range(self.frame_count))
        for trajectory in range(self.trajectory_count):
            for frame in frames:
                if self._written_cells[trajectory, frame] < math.prod(self.layout.grid.shape):
                    part = "The static part" if frame is None else f"Frame {frame}"
                    raise RuntimeError(f"{part} of trajectory {trajectory} is not fully written.")

    def _write(
        self,
        fields: tuple[Field, ...],
        values: np.ndarray,
        trajectory: int,
        frame: int | None,
        region: Region | None,
    ) -> None:
        shape = self.layout.grid.shape
        region = region or whole(shape)
        if not 0 <= trajectory < self.trajectory_count:
            raise IndexError(f"This series has no trajectory {trajectory}.")
        if any(
            span.start < 0 or span.stop > size for span, size in zip(region, shape, strict=True)
        ):
            raise IndexError(f"{region} is outside the grid of shape {shape}.")
        expected = (sum(len(field.channels) for field in fields), *extent(region))
        if values.shape != expected:
            raise ValueError(f"Expected values of shape {expected}, got {values.shape}.")
        for field, channels in channel_slices(fields).items():
            self._store(field, values[channels], trajectory, frame, region)
        self._written_cells[trajectory, frame] += math.prod(extent(region))

    @abstractmethod
    def _store(
        self,
        field: Field,
        values: Float[np.ndarray, "component x y z"],
        trajectory: int,
        frame: int | None,
        region: Region,
    ) -> None:
        """Put a box of one field on disk; `frame` is None for a static field."""


def chunk_shape(shape: Shape) -> Shape:
    """Chunks that divide each axis evenly, since a partly used chunk takes its full space."""
    x, y, z = (math.ceil(size / math.ceil(size / CHUNK_SIDE)) for size in shape)
    return x, y, z


def storable_names(names: Iterable[str], reserved: Iterable[str] = ()) -> dict[str, str]:
    """Map names to distinct ones that HDF5, NetCDF and VTK all take; ordinary names stay."""
    cleaned = {name: re.sub(r"[/\x00-\x1f\x7f]|^\W|\s$|^$", "_", name) for name in names}
    taken = set(reserved)
    # Names that need no change choose first.
    for name in sorted(cleaned, key=lambda name: cleaned[name] != name):
        while cleaned[name] in taken:
            cleaned[name] += "_"
        taken.add(cleaned[name])
    return cleaned
