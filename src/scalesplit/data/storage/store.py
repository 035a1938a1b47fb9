"""The trajectories found in the files, and their fields: all that is known without inference."""

import itertools
from collections.abc import Sequence
from functools import cached_property
from numbers import Integral

import numpy as np

from scalesplit.data.fields import VELOCITY, Field
from scalesplit.data.naming import Channels, Source, find_fields, is_geometry, match_name, plain
from scalesplit.data.options import ReadOptions
from scalesplit.data.readers.contents import Contents, Variable
from scalesplit.data.storage.assembly import Pieces, Trajectory, assemble
from scalesplit.data.storage.boxes import Piece, Values, read_box
from scalesplit.data.storage.layout import GridLayout, different_grids
from scalesplit.data.storage.precision import needs_float64, restore_even
from scalesplit.errors import ScaleSplitError
from scalesplit.grid.grid import Shape
from scalesplit.grid.regions import Region, blocks, centre, extent

_CLOSED = (False, False, False)
_SAMPLE_SIDE = 12
_BLOCK_CELLS = 2**20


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
        self.variables = _variables(frames)
        if not self.variables:
            raise ScaleSplitError(f"{name} holds a mask, but no field that changes in time.")
        if options.channels and all(
            v.channels != options.channels for v in self.variables.values()
        ):
            raise ScaleSplitError(f"{name} has no array of the {len(options.channels)} --channels.")
        self.choose_fields()
        self.staggered = any(any(variable.staggered) for variable in self.variables.values())

    @cached_property
    def dtype(self) -> np.dtype:
        """Float64 only where float32 would lose the signal of a channel."""
        sources = [s for s in self.moving.sources if self.variables[s[0]].is_precise]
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
        if not isinstance(index, Integral) or not -count <= index < count:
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

    def require_static(self, trajectory: int, count: int | None = None) -> None:
        """Refuse solids or fixed fields that change, judging by `count` of their copies or all."""
        run = self.trajectories[trajectory]
        used = {name for name, _ in self.fixed.sources}
        if (self.options.mask or "").lower() != "none":
            used |= set(filter(self.is_geometry, run.static))
        for name in used:
            copies = [piece for piece in run.repeats if piece.variable.name == name]
            for piece in copies[:: -max(len(copies) // (count or len(copies) or 1), 1)]:
                sources = [(name, component) for component in range(piece.variable.count("c"))]
                for block in blocks(extent(piece.box), _BLOCK_CELLS):
                    x, y, z = (
                        slice(held.start + span.start, held.start + span.stop)
                        for held, span in zip(piece.box, block, strict=True)
                    )
                    first, later = (
                        read_box(frame, sources, (x, y, z), None)
                        for frame in (run.static, {name: [piece]})
                    )
                    if not np.array_equal(first, later, equal_nan=True):
                        raise ScaleSplitError(
                            f"{piece.path}: '{name}' changes from frame to frame. Solids and "
                            "fixed fields must not move; choose frames in which they do not with "
                            "--frames or --select, or do without them (--mask none, --fields)."
                        )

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

    def choose_fields(self) -> None:
        """Set the fields that change, and the static ones other than the geometry."""
        moving = find_fields(list(self.variables.values()), self.options.vectors or {})
        static = _variables([run.static for run in self.trajectories])
        fixed = find_fields([static[name] for name in static if not self.is_geometry(name)], {})
        # Where the order is only alphabetical, or that of the files' names, velocity leads.
        paths = {pieces[0].path for pieces in self.trajectories[0].frames[0].values()}
        listed = len(self.variables) == 1 or all(file.ordered for file in self.files)
        if len(paths) > 1 or not listed:
            moving = dict(sorted(moving.items(), key=lambda item: item[0] != Field(VELOCITY, 1)))
        known = {field.name: field for field in (*moving, *fixed)}
        asked = [known[match_name(name, list(known))] for name in self.options.forcing or ()]
        marked = {name for file in self.files for name in file.forcing if name in known}
        prescribed = set(map(known.get, marked) if self.options.forcing is None else asked)
        if self.options.fields is not None:
            chosen = [known[match_name(name, list(known))] for name in self.options.fields] + asked
            moving = {field: moving[field] for field in chosen if field in moving}
            fixed = {field: fixed[field] for field in chosen if field in fixed}
            if not moving:
                raise ScaleSplitError("--fields names no field that changes in time.")
        forcing = {field: moving.pop(field) for field in list(moving) if field in prescribed}
        if not moving:
            raise ScaleSplitError(
                f"All fields of {self.name} are forcing; none is left to predict."
            )
        self.forcing = Channels.of(forcing)
        self.moving, self.fixed = Channels.of(moving), Channels.of(fixed)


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


def _variables(frames: Sequence[Pieces]) -> dict[str, Variable]:
    """One variable of each name, having checked that the others have the same components."""
    first: dict[str, Piece] = {}
    for frame in frames:
        for name, pieces in frame.items():
            example = first.setdefault(name, pieces[0])
            for piece in pieces:
                ours, theirs = piece.variable, example.variable
                if ours is not theirs and ours.count("c") != theirs.count("c"):
                    raise ScaleSplitError(
                        f"{piece.path}: '{name}' has {ours.count('c')} components, but "
                        f"{theirs.count('c')} in {example.path.name}."
                    )
    return {name: piece.variable for name, piece in first.items()}
