"""The trajectories found in the files, and their fields: all that is known without inference."""

import copy
import itertools
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from scalesplit.data.naming import Source, is_geometry, plain
from scalesplit.data.options import ReadOptions
from scalesplit.data.readers.contents import Contents
from scalesplit.data.storage.assembly import Pieces, Trajectory, assemble
from scalesplit.data.storage.boxes import Piece, Values, read_box
from scalesplit.data.storage.channels import (
    choose_channels,
    left_out_notes,
    remove_rare,
    variables_in,
)
from scalesplit.data.storage.layout import GridLayout, different_grids
from scalesplit.data.storage.precision import needs_float64, restore_even
from scalesplit.errors import ScaleSplitError
from scalesplit.grid.grid import Shape
from scalesplit.grid.regions import Region, centre, extent

_CLOSED = (False, False, False)
_SAMPLE_SIDE = 12


class Store:
    """`groups` holds the contents of each folder's files."""

    def __init__(
        self, name: str, groups: Sequence[Sequence[Contents]], options: ReadOptions
    ) -> None:
        self.name, self.options = name, options
        self.files = [file for files in groups for file in files]
        self.notes = [note for file in self.files for note in file.notes]
        first = GridLayout(_series(groups[0])[0])
        self.shape: Shape = first.shape
        self.coordinates = tuple(
            None if line is None else restore_even(line) for line in first.coordinates
        )
        runs: list[list[Trajectory]] = [[] for _ in groups]
        for found, group in zip(runs, groups, strict=True):
            for files in _series(group):
                layout = GridLayout(files)
                if not layout.matches(first):
                    raise different_grids(groups[0][0].path, files[0].path)
                found += assemble(files, layout, self.notes.append, options.step is not None)
        self.group_sizes = [len(group) for group in runs]
        self.trajectories = list(itertools.chain(*runs))
        if not self.trajectories:
            raise ScaleSplitError(f"{name} holds no frames.")
        for run in self.trajectories:
            self._keep_frames(run)
            self._freeze_geometry(run)
            _require_one_grid(run)
        self._set_parameters()
        frames = [frame for run in self.trajectories for frame in run.frames]
        self.left_out = {name: why for file in self.files for name, why in file.left_out.items()}
        self.left_out |= remove_rare(frames, options)
        self.notes += left_out_notes(self.left_out)
        self.variables = variables_in(frames)
        if not self.variables:
            raise ScaleSplitError(f"{name} holds a mask, but no field that changes in time.")
        if options.channels and all(
            v.channels != options.channels for v in self.variables.values()
        ):
            raise ScaleSplitError(f"{name} has no array of the {len(options.channels)} --channels.")
        static = variables_in([run.static for run in self.trajectories])
        in_one_file = len({pieces[0].path for pieces in frames[0].values()}) <= 1
        self.moving, self.forcing, self.fixed = choose_channels(
            list(self.variables.values()),
            [variable for variable in static.values() if not self.is_geometry(variable.name)],
            self.files,
            options,
            in_order=in_one_file
            and (len(self.variables) == 1 or all(f.ordered for f in self.files)),
            left_out=self.left_out,
        )
        used = {name for name, _ in self.moving.sources}
        for run in self.trajectories:
            # Times at which only other fields were written are no frames.
            if kept := [index for index, frame in enumerate(run.frames) if used & frame.keys()]:
                run.frames, run.stamps = [run.frames[index] for index in kept], run.stamps[kept]
        self.staggered = any(any(variable.staggered) for variable in self.variables.values())

    def cropped(self, region: Region) -> "Store":
        """The same data on a box of the grid."""

        def moved(piece: Piece) -> Piece:
            x, y, z = (
                slice(held.start - span.start, held.stop - span.start)
                for held, span in zip(piece.box, region, strict=True)
            )
            return replace(piece, box=(x, y, z))

        def all_moved(frame: Pieces) -> Pieces:
            return {name: list(map(moved, pieces)) for name, pieces in frame.items()}

        store = copy.copy(self)
        store.shape = extent(region)
        lines = zip(self.coordinates, region, strict=True)
        store.coordinates = tuple(None if line is None else line[span] for line, span in lines)
        store.trajectories = [
            replace(
                run,
                frames=list(map(all_moved, run.frames)),
                static=all_moved(run.static),
                repeats=list(map(moved, run.repeats)),
            )
            for run in self.trajectories
        ]
        return store

    @cached_property
    def dtype(self) -> np.dtype:
        """Float64 only where float32 would lose the signal of a channel."""
        changing = self.moving.sources + self.forcing.sources
        sources = [s for s in changing if self.variables[s[0]].is_precise]
        # The middle of the grid may be solid, or calm.
        x, y, z = (slice(max(size - _SAMPLE_SIDE, 0), size) for size in self.shape)
        runs = self.trajectories[:1] + self.trajectories[1:][-1:] if sources else []
        for run, region in itertools.product(runs, [centre(self.shape, _SAMPLE_SIDE), (x, y, z)]):
            frames = run.frames[-2:]
            if needs_float64(
                [read_box(f, sources, region, _CLOSED, np.nan, float) for f in frames]
            ):
                return np.dtype(np.float64)
        return np.dtype(np.float32)

    def trajectory(self, index: int) -> Trajectory:
        count = len(self.trajectories)
        if not isinstance(index, int | np.integer) or not -count <= index < count:
            raise ScaleSplitError(
                f"{self.name} has trajectories 0 to {count - 1}, and no trajectory {index}."
            )
        return self.trajectories[index]

    def sample_frames(self, trajectory: int = 0, count: int = 3) -> list[Pieces]:
        """Frames spread from the last, which is the most developed, to the first."""
        frames = self.trajectories[trajectory].frames
        indices = np.linspace(len(frames) - 1, 0, count).round().astype(int).tolist()
        return [frames[index] for index in dict.fromkeys(indices)]

    def probe(self, frame: Pieces, sources: Sequence[Source], region: Region) -> Values:
        """A box read without knowing the periodicity or the solids; fill values are NaN."""
        return read_box(frame, sources, region, _CLOSED, np.nan, self.dtype)

    def probe_faces(self, frame: Pieces, sources: Sequence[Source], region: Region) -> Values:
        """Like `probe`, but staggered values stay on their faces."""
        return read_box(frame, sources, region, None, np.nan, self.dtype)

    def is_geometry(self, name: str) -> bool:
        chosen = self.options.mask
        return is_geometry(name) or (chosen is not None and plain(name) == plain(chosen))

    def _freeze_geometry(self, run: Trajectory) -> None:
        """Masks that are repeated in every frame are static fields."""
        for name in {name for frame in run.frames for name in frame}:
            if self.is_geometry(name):
                copies = [frame.pop(name) for frame in run.frames if name in frame]
                run.static.setdefault(name, copies[0])
                run.repeats += [piece for pieces in copies[1:] for piece in pieces]

    def _keep_frames(self, run: Trajectory) -> None:
        if self.options.frames is not None:
            count, kept = len(run.frames), slice(*self.options.frames)
            run.frames, run.stamps = run.frames[kept], run.stamps[kept]
            if not run.frames:
                raise ScaleSplitError(f"--frames keeps none of the {count} frames of {self.name}.")

    def _set_parameters(self) -> None:
        count = len(self.trajectories)
        for name, given in (self.options.parameters or {}).items():
            if np.size(given) not in (1, count):
                raise ScaleSplitError(
                    f"{self.name} has {count} trajectories, but {np.size(given)} values of {name} "
                    "are given; give one value, or one for each trajectory."
                )
            for run, value in zip(self.trajectories, np.broadcast_to(given, count), strict=True):
                run.parameters[name] = float(value)


def _series(files: Sequence[Contents]) -> list[list[Contents]]:
    """A file of whole trajectories stands alone, but for the files of masks beside it."""
    masks = [file for file in files if all(variable.static for variable in file.variables)]
    whole = [file for file in files if file.trajectory_count is not None]
    rest = [file for file in files if file.trajectory_count is None]
    return [[file, *masks] for file in whole] + [rest] * (not whole or len(rest) > len(masks))


def _require_one_grid(run: Trajectory) -> None:
    """Frames that each come in one piece must be of one size."""
    if all(len(pieces) == 1 for frame in run.frames for pieces in frame.values()):
        first: dict[str, Piece] = {}
        for frame in run.frames:
            for name, (piece,) in frame.items():
                if first.setdefault(name, piece).box != piece.box:
                    raise different_grids(first[name].path, piece.path)
