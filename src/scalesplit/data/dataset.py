"""A flow time series that reads a box of a frame at a time."""

import copy
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from scalesplit.data import timing
from scalesplit.data.fields import Field, channel_names
from scalesplit.data.inference.geometry import Geometry
from scalesplit.data.inference.halos import find_domain
from scalesplit.data.naming import Source
from scalesplit.data.notes import Notes
from scalesplit.data.statics import Statics
from scalesplit.data.storage.boxes import Values, read_box
from scalesplit.data.storage.store import Store
from scalesplit.errors import ScaleSplitError
from scalesplit.grid.grid import Grid, Shape
from scalesplit.grid.regions import Region, blocks, whole

_BLOCK_CELLS = 2**22


class Pair(NamedTuple):
    """Two frames of one trajectory, and the physical time between them."""

    trajectory: int
    start: int
    end: int
    interval: float


class Dataset:
    """Made by `open_dataset` or `from_arrays`. Values are in physical units."""

    def __init__(
        self,
        store: Store,
        origin: dict[str, Any] | None,
        given_split: Mapping[str, tuple[int, ...]] | None = None,
        ambiguity: str | None = None,
    ) -> None:
        """`ambiguity` says what could not be inferred about the axes; `grid` raises it."""
        store, wrapped, notes, unclear_halos = find_domain(store)
        self.store, self._ambiguity = store, ambiguity or unclear_halos
        self.note = Notes()
        for message in store.notes + notes:
            self.note(message)
        self.geometry = Geometry(store, wrapped, self.note)
        self.statics = Statics(store, self.geometry, self.note)
        self.name: str = store.name
        # open_dataset(**origin) opens the same data again; None for arrays in memory.
        self.origin = origin
        self.given_split = given_split
        # Where only coarse fields are stored, the shape of the grid that they came from.
        self.fine_shape = store.files[0].fine_shape
        self.shape: Shape = self.geometry.shape
        self.fields: tuple[Field, ...] = store.moving.fields
        self.channels: tuple[str, ...] = channel_names(self.fields)
        # Prescribed fields, which a model reads and never predicts.
        self.forcing_fields: tuple[Field, ...] = store.forcing.fields
        self.forcing_channels: tuple[str, ...] = channel_names(self.forcing_fields)
        self._sources, self._forcing_sources = store.moving.sources, store.forcing.sources
        # By trajectory and frame; `provenance` fills it.
        self.digests: dict[tuple[int, int], tuple[str, ...]] = {}
        self.trajectory_count: int = len(store.trajectories)
        # What the mark says, where the data are one of our own predictions.
        self.prediction: dict[str, Any] | None = None
        self.lag: int = store.options.lag

    def __repr__(self) -> str:
        return f"Dataset({self.name!r}, shape={self.shape}, channels={self.channels})"

    @cached_property
    def grid(self) -> Grid:
        """Infers and notes what is unknown, or raises naming the option to add."""
        if self._ambiguity is not None:
            raise ScaleSplitError(self._ambiguity)
        return self.geometry.grid()

    @property
    def dtype(self) -> np.dtype:
        """Of `read` and `frame`: float32, or float64 where a large offset needs its digits."""
        return self.store.dtype

    @property
    def has_times(self) -> bool:
        """Whether times are physical, and not frame numbers."""
        timed = all(run.timed for run in self.store.trajectories)
        return timed or self.store.options.step is not None

    @property
    def has_units(self) -> bool:
        """Whether lengths and times are both physical, so that a velocity moves by u dt / dx."""
        return self.geometry.has_spacing and self.has_times

    @property
    def static_channels(self) -> tuple[str, ...]:
        """With solids, SOLID and DISTANCE come first."""
        return self.statics.channels

    @property
    def parts(self) -> tuple["Dataset", ...]:
        """The plain datasets that hold the trajectories: one for each [[case]] table, or this."""
        return (self,)

    def with_fields(self, fields: tuple[Field, ...], forcing: tuple[Field, ...]) -> "Dataset":
        """The same data with only these fields and this forcing, in this order."""
        sources = (*self._sources, *self._forcing_sources)
        by_name = dict(zip((*self.channels, *self.forcing_channels), sources, strict=True))
        view = copy.copy(self)
        view.fields, view.channels = fields, channel_names(fields)
        view.forcing_fields, view.forcing_channels = forcing, channel_names(forcing)
        view._sources = tuple(map(by_name.__getitem__, view.channels))
        view._forcing_sources = tuple(map(by_name.__getitem__, view.forcing_channels))
        view.digests = {}
        return view

    def case_data(self, trajectory: int) -> tuple["Dataset", int]:
        """The plain dataset that holds a trajectory, and the trajectory's number there."""
        return self, trajectory

    def grid_of(self, trajectory: int) -> Grid:
        return self.case_data(trajectory)[0].grid

    def parameters(self, trajectory: int = 0) -> dict[str, float]:
        """The named numbers of a trajectory, such as its viscosity."""
        return dict(self.store.trajectory(trajectory).parameters)

    def case_of(self, trajectory: int) -> int:
        """A case is the trajectories that share their parameters and their [[case]] table."""
        if not -(count := self.trajectory_count) <= trajectory < count:
            raise ScaleSplitError(
                f"{self.name} has trajectories 0 to {count - 1}, and no trajectory {trajectory}."
            )
        return self._case_numbers[trajectory]

    def case_name(self, case: int) -> str:
        """The parameters that tell it from other cases, or the data's name if it is alone."""
        own = self.parameters(self._case_numbers.index(case))
        shared = set.intersection(*(set(run.parameters.items()) for run in self.store.trajectories))
        named = [
            f"{name}={value:.9g}" for name, value in own.items() if (name, value) not in shared
        ]
        return ", ".join(named) or self.name

    @cached_property
    def _case_numbers(self) -> list[int]:
        numbers: dict[frozenset, int] = {}
        keys = (frozenset(run.parameters.items()) for run in self.store.trajectories)
        return [numbers.setdefault(key, len(numbers)) for key in keys]

    def frame_count(self, trajectory: int = 0) -> int:
        return len(self.store.trajectory(trajectory).frames)

    def times(self, trajectory: int = 0) -> timing.Times:
        """Frame numbers where neither the files nor the options give times."""
        run, step = self.store.trajectory(trajectory), self.store.options.step
        if run.timed and step is None:
            return run.stamps.copy()
        if step is None:
            self.note("The data store no times, so time counts frames (--step sets it).")
        return timing.counted(run.stamps, step or 1.0)

    def pairs(self, trajectory: int = 0) -> list[Pair]:
        """All frames `lag` apart, but for those across a gap, which are noted."""
        times = self.times(trajectory)
        gaps = timing.gaps(times)
        if gaps.any():
            named = [
                f"{index} and {index + 1} (times {times[index]:.12g} and {times[index + 1]:.12g})"
                for index in np.flatnonzero(gaps)
            ]
            more = f", and across {len(named) - 8} more gaps" if len(named) > 8 else ""
            self.note(
                f"Trajectory {trajectory}: pairs are left out across the gap between frames "
                f"{'; '.join(named[:8])}{more}."
            )
        return [
            Pair(trajectory, start, end, float(times[end] - times[start]))
            for start, end in enumerate(range(self.lag, len(times)))
            if not gaps[start:end].any()
        ]

    def frame(self, index: int, trajectory: int = 0) -> Values:
        self._check(index, trajectory)
        regions = blocks(self.shape, _BLOCK_CELLS)
        if len(regions) == 1:
            return self.read(index, whole(self.shape), trajectory)
        values = np.empty((len(self.channels), *self.shape), dtype=self.dtype)
        for region in regions:
            values[:, *region] = self.read(index, region, trajectory)
        return values

    def read(self, index: int, region: Region, trajectory: int = 0) -> Values:
        """A box of a frame, in a new array; safe in threads. Fill values in solids read as 0."""
        return self._read(self._sources, index, region, trajectory)

    def read_forcing(self, index: int, region: Region, trajectory: int = 0) -> Values:
        return self._read(self._forcing_sources, index, region, trajectory)

    def _read(
        self, sources: tuple[Source, ...], index: int, region: Region, trajectory: int
    ) -> Values:
        self._check(index, trajectory)
        store, region = self.store, self._inside(region)
        frame = store.trajectories[trajectory].frames[index]
        wraps = self.geometry.wraps if store.staggered else None
        values = read_box(frame, sources, region, wraps, dtype=store.dtype)
        if np.isnan(values.min(initial=0)) and (mask := self.statics.mask(trajectory)) is not None:
            values[np.isnan(values) & mask.read(region)] = 0
        return values

    def read_static(self, region: Region, trajectory: int = 0) -> Values:
        return self.statics.read(self._inside(region), trajectory)

    def _check(self, index: int, trajectory: int) -> None:
        count = self.frame_count(trajectory)
        if not isinstance(index, int | np.integer) or not -count <= index < count:
            raise ScaleSplitError(f"{self.name} has frames 0 to {count - 1}, and no frame {index}.")

    def _inside(self, region: Region) -> Region:
        try:
            spans = zip(region, self.shape, strict=True)
            x, y, z = (slice(*span.indices(size)[:2]) for span, size in spans)
        except (AttributeError, TypeError, ValueError):
            raise ScaleSplitError(
                f"A box is three slices, such as np.s_[0:8, :, 4:], and not {region!r}."
            ) from None
        for span, asked in zip((x, y, z), region, strict=True):
            if (
                span.start >= span.stop
                or asked.step not in (None, 1)
                or (asked.stop or 0) > span.stop
            ):
                raise ScaleSplitError(f"{region} is not a box inside a grid of {self.shape}.")
        return x, y, z
