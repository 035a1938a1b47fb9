"""Finding a trajectory's solids: in a variable, a file, fill values or still air."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from scalesplit.data.fields import DISTANCE
from scalesplit.data.mask_files import Finder, read_mask_file
from scalesplit.data.naming import MASK_NAMES, Source, plain
from scalesplit.data.solids import BLOCK_CELLS, Cells, Mask
from scalesplit.data.storage.assembly import Pieces
from scalesplit.data.storage.store import Store
from scalesplit.errors import ScaleSplitError
from scalesplit.grid.grid import Shape
from scalesplit.grid.regions import Region, blocks, centre, extent

# Immersed boundaries leave a small velocity in solids; real wakes exceed this share of the
# typical speed at some time.
STILL = 0.02
_STILL_FRAMES = 8
_SAMPLE_SIDE = 96


class MaskFinder:
    def __init__(
        self, store: Store, shape: Shape, coordinates: Callable[[], Sequence[np.ndarray]]
    ) -> None:
        self._store, self._shape, self._coordinates = store, shape, coordinates

    def find(self, trajectory: int) -> tuple[Mask, str] | None:
        """The solids and where they come from, or None where the data have none."""
        store = self._store
        run = store.trajectories[trajectory]
        asked = store.options.mask
        if asked is not None and asked.lower() == "none":
            return None
        wanted = list(MASK_NAMES) if asked is None else [plain(asked)]
        by_plain = {plain(name): name for name in run.static}
        if name := next((by_plain[key] for key in wanted if key in by_plain), None):
            return self._from_variable(name, trajectory), f"the variable '{name}'"
        if asked is None and (name := by_plain.get(DISTANCE)):
            read = self._reader(name, trajectory)
            return Mask(self._shape, lambda region: read(region) < 0), f"the sign of '{name}'"
        found = (self._by_choice(choice, trajectory) for choice in ([asked] if asked else run.mask))
        return next(filter(None, found), None)

    def _by_choice(self, choice: str, trajectory: int) -> tuple[Mask, str] | None:
        store = self._store
        if choice.lower() == "fill":
            return self._from_fills(trajectory)
        if choice.lower() == "zero":
            return self._from_zeros(trajectory)
        if choice.lower() == "still":
            mask = self._from_stillness(trajectory)
            return (mask, "near-zero velocity in all sampled frames") if mask.count else None
        if not Path(choice).exists():
            raise ScaleSplitError(
                f"--mask {choice} is not a file, a variable of {store.name}, 'still' or 'none'."
            )
        return self._from_file(Path(choice), trajectory), choice

    def _reader(self, name: str, trajectory: int) -> Callable[[Region], np.ndarray]:
        static = self._store.trajectories[trajectory].static
        return lambda region: self._store.probe(static, [(name, 0)], region)[0]

    def _from_variable(self, name: str, trajectory: int) -> Mask:
        read = self._reader(name, trajectory)

        def marked(region: Region) -> Cells:
            return np.abs(read(region)) > 0.5

        marks = self._store.options.mask_marks or MASK_NAMES.get(plain(name))
        marks = marks or self._infer_marks(marked, trajectory, name)
        return Mask(self._shape, marked if marks == "solid" else lambda region: ~marked(region))

    def _from_file(self, path: Path, trajectory: int) -> Mask:
        options = self._store.options
        # The likeliest reading of an unlabelled array is the order of the data themselves.
        axes = next(iter(self._store.variables.values())).axes
        order = "".join(axis for axis in axes if axis in "xyz")
        readings, is_plain = read_mask_file(
            path,
            self._coordinates(),
            order,
            options.vertical,
            is_still=lambda marked: self._contrast(marked, trajectory) < (3 * STILL) ** 2,
        )
        marked = readings[0]
        if len(readings) > 1:
            contrasts = [abs(np.log(self._contrast(reading, trajectory))) for reading in readings]
            if max(contrasts) > contrasts[0] + 1:
                marked = readings[int(np.argmax(contrasts))]
        marks = options.mask_marks or (
            self._infer_marks(marked, trajectory) if is_plain else "solid"
        )
        return Mask(self._shape, marked if marks == "solid" else lambda region: ~marked(region))

    def _infer_marks(self, marked: Finder, trajectory: int, name: str = "") -> str:
        """Solids are where the flow is slow. A mask that the user named marks solids otherwise."""
        contrast = self._contrast(marked, trajectory)
        if contrast > 4:
            return "fluid"
        if contrast < 1 / 4 or self._store.options.mask is not None:
            return "solid"
        if (share := Mask(self._shape, marked).share) in (0, 1):
            return "fluid" if share else "solid"
        raise ScaleSplitError(
            f"{self._store.name} does not show whether the ones of '{name}' are solids; "
            "add --mask-marks solid, --mask-marks fluid or --mask none."
        )

    def _contrast(self, marked: Finder, trajectory: int) -> float:
        """Kinetic energy in the marked cells over that in the others; 1 where it cannot be told."""
        store = self._store
        frame = store.sample_frames(trajectory)[0]
        middle = centre(self._shape, _SAMPLE_SIDE)
        # Solids often stand on a side of the domain and do not reach its middle.
        lows = [slice(0, size) for size in extent(middle)]
        for x, y, z in middle, (*middle[:2], lows[2]), (middle[0], lows[1], middle[2]):
            cells = marked((x, y, z))
            if cells.any() and not cells.all():
                values = store.probe(
                    frame, store.moving.velocity or store.moving.sources, (x, y, z)
                )
                energy = np.square(np.nan_to_num(values), dtype=np.float64).sum(axis=0)
                floor = 1e-9 * energy.mean() or 1.0
                return float((energy[cells].mean() + floor) / (energy[~cells].mean() + floor))
        return 1.0

    def _from_fills(self, trajectory: int) -> tuple[Mask, str] | None:
        """Cells that hold no number in any sampled frame."""
        store = self._store
        frames = store.sample_frames(trajectory)
        declared = any(variable.fills for variable in store.variables.values())
        if len(frames) == 1 and not declared:
            return None
        centred = [
            source
            for source in store.moving.sources
            if not any(store.variables[source[0]].staggered)
        ]
        # A face is filled as soon as one of its cells is solid, so centred values tell more.
        trials = [centred[:1]] if store.staggered else []
        for sources in filter(None, [*trials, store.moving.velocity or store.moving.sources]):

            def missing(region: Region, sources: Sequence[Source] = sources) -> Cells:
                cells = np.isnan(store.probe(frames[0], sources[:1], region)[0])
                for frame in frames:
                    if cells.any():
                        cells &= np.isnan(store.probe(frame, sources, region)).all(axis=0)
                return cells

            if 0 < (mask := Mask(self._shape, missing)).share < 1:
                return mask, "fill values"
        return None

    def _from_zeros(self, trajectory: int) -> tuple[Mask, str] | None:
        """The same cells exactly at rest in two frames; the calm ahead of a blast shrinks."""
        store, velocity = self._store, self._store.moving.velocity
        frames = store.sample_frames(trajectory)[:2]
        if not velocity or store.staggered:
            return None

        def at_rest(frame: Pieces, region: Region) -> Cells:
            return np.logical_and.reduce(store.probe(frame, velocity, region) == 0)

        mask = Mask(self._shape, partial(at_rest, frames[0]))
        if not _could_be_bodies(mask):
            return None
        if len(frames) > 1:
            lasting = np.array_equal(mask.bits, Mask(self._shape, partial(at_rest, frames[1])).bits)
        else:
            # A lone frame to predict from: buildings fill less of it than a calm does.
            lasting = mask.share < 0.5
        return (mask, "a velocity of exactly zero") if lasting else None

    def _from_stillness(self, trajectory: int) -> Mask:
        store = self._store
        if not (velocity := store.moving.velocity):
            if store.options.mask is None:
                return Mask(self._shape, lambda region: np.zeros(extent(region), dtype=bool))
            raise ScaleSplitError(f"--mask still needs a velocity, and {store.name} has none.")
        frames = store.sample_frames(trajectory, _STILL_FRAMES)

        def speed(region: Region) -> np.ndarray:
            boxes = (np.nan_to_num(store.probe(frame, velocity, region)) for frame in frames)
            return np.sqrt(sum(np.square(box, dtype=np.float64).sum(axis=0) for box in boxes))

        typical = np.sqrt(np.square(speed(centre(self._shape, _SAMPLE_SIDE))).mean())
        return Mask(self._shape, lambda region: speed(region) < STILL * typical)


def _could_be_bodies(mask: Mask) -> bool:
    """Not just walls, and not a slab, pencil or corner that one process may have left unwritten."""
    if not mask.count or min(mask.shape) < 3:
        return False
    levels = np.unpackbits(np.bitwise_or.reduce(mask.bits, axis=(0, 1)))[: mask.shape[2]]
    shadows = mask.bits.max(axis=(1, 2)) > 0, mask.bits.max(axis=(0, 2)) > 0, levels > 0
    if mask.count == math.prod(int(shadow.sum()) for shadow in shadows) and (
        any(shadow.all() for shadow in shadows) or all(shadow[[0, -1]].any() for shadow in shadows)
    ):
        return False
    x, y, z = (size - 2 for size in mask.shape)
    for region in blocks((x, y, z), BLOCK_CELLS):
        rows, columns, layers = (slice(span.start + 1, span.stop + 1) for span in region)
        if mask.read((rows, columns, layers)).any():
            return True
    return False
