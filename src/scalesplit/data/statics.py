"""The static channels of a dataset: solids, the distance to them, and other fixed fields."""

import copy
import hashlib
import threading
from collections.abc import Callable
from functools import cached_property

import numpy as np

from scalesplit.data.fields import DISTANCE, SOLID, channel_names
from scalesplit.data.inference.geometry import Geometry
from scalesplit.data.inference.masks import MaskFinder
from scalesplit.data.readers.contents import IN_VALUES
from scalesplit.data.solids import BLOCK_CELLS, Distance, Mask
from scalesplit.data.storage.boxes import Frame, Piece, Values, read_box
from scalesplit.data.storage.store import Store
from scalesplit.errors import ScaleSplitError
from scalesplit.grid.regions import Region, blocks, extent

# Module-wide, so that a dataset can be sent to another process.
_lock = threading.RLock()


class Statics:
    def __init__(self, store: Store, geometry: Geometry, note: Callable[[str], None]) -> None:
        self._store, self._geometry, self._note = store, geometry, note
        self._masks: dict[int, Mask | None] = {}
        self._by_digest: dict[bytes, Mask] = {}
        self._distances: dict[Mask | None, Distance] = {}

    def __reduce__(self) -> tuple[object, ...]:
        return Statics, (self._store, self._geometry, self._note)

    def with_mask(self, mask: str | None, marks: str | None) -> "Statics":
        """Those that the same data have with another --mask and --mask-marks."""
        store = copy.copy(self._store)
        store.options = store.options.model_copy(update={"mask": mask, "mask_marks": marks})
        return Statics(store, self._geometry, self._note)

    @cached_property
    def has_solids(self) -> bool:
        """Where only the values could show solids, the first trajectory speaks for all."""
        runs = self._store.trajectories
        filled = any(variable.fills for variable in self._store.variables.values())
        hinted = [
            index for index, run in enumerate(runs) if filled or run.static or run.mask != IN_VALUES
        ]
        return any(self.mask(index) is not None for index in [0, *hinted])

    @property
    def channels(self) -> tuple[str, ...]:
        return (SOLID, DISTANCE) * self.has_solids + channel_names(self._store.fixed.fields)

    def mask(self, trajectory: int) -> Mask | None:
        trajectory %= len(self._store.trajectories)
        with _lock:
            if trajectory not in self._masks:
                self._masks[trajectory] = self._find(trajectory)
            return self._masks[trajectory]

    def read(self, region: Region, trajectory: int) -> Values:
        store = self._store
        run = store.trajectory(trajectory)
        wraps = self._geometry.wraps if store.staggered else None
        others = read_box(run.static, store.fixed.sources, region, wraps)
        if not self.has_solids:
            return others
        mask = self.mask(trajectory)
        if store.files[0].fine_shape is not None and {SOLID, DISTANCE} <= set(run.static):
            # A coarse cell holds the share of it that is solid.
            sources = (SOLID, 0), (DISTANCE, 0), *store.fixed.sources
            return read_box(run.static, sources, region, None)
        solid = np.zeros(extent(region), dtype=bool) if mask is None else mask.read(region)
        if DISTANCE in run.static and store.options.mask is None:
            distance = read_box(run.static, [(DISTANCE, 0)], region, None)[0]
        else:
            distance = self._distance(mask).read(region)
        others[np.isnan(others) & solid] = 0
        return np.concatenate([solid[None], distance[None], others], dtype=np.float32)

    def require_unchanging(self, trajectory: int, count: int | None = None) -> None:
        """Refuse solids or fixed fields that change, judging by `count` of their copies or all."""
        store, run = self._store, self._store.trajectory(trajectory)
        used = {name for name, _ in store.fixed.sources}
        if (store.options.mask or "").lower() != "none":
            used |= set(filter(store.is_geometry, run.static))
        for name in used:
            copies = [piece for piece in run.repeats if piece.variable.name == name]
            for piece in copies[:: -max(len(copies) // count, 1) if count else 1]:
                if _differs(run.static, piece):
                    raise ScaleSplitError(
                        f"{piece.path}: '{name}' changes from frame to frame. Solids and fixed "
                        "fields must not move; choose frames in which they do not with --frames "
                        "or --select, or do without them (--mask none, --fields)."
                    )

    def _find(self, trajectory: int) -> Mask | None:
        self.require_unchanging(trajectory, count=2)
        finder = MaskFinder(self._store, self._geometry.shape, lambda: self._geometry.coordinates)
        if (found := finder.find(trajectory)) is None:
            return None
        mask, origin = found
        if mask.share == 1:
            raise ScaleSplitError(
                f"{self._store.name}: by {origin}, all cells are solid; see --mask, --mask-marks."
            )
        if not self._by_digest and origin != f"the variable '{SOLID}'":
            self._note(f"Solids fill {mask.share:.1%} of the cells, by {origin} (--mask sets it).")
        # Trajectories with one geometry share one mask, and so one distance.
        return self._by_digest.setdefault(hashlib.sha256(mask.bits.data).digest(), mask)

    def _distance(self, mask: Mask | None) -> Distance:
        with _lock:
            if mask not in self._distances:
                grid = self._geometry.grid()
                solids = mask or Mask(grid.shape, lambda box: np.zeros(extent(box), dtype=bool))
                self._distances[mask] = Distance(solids, grid.spacing, grid.periodic)
            return self._distances[mask]


def _differs(static: Frame, piece: Piece) -> bool:
    name = piece.variable.name
    sources = [(name, component) for component in range(piece.variable.count("c"))]
    for block in blocks(extent(piece.box), BLOCK_CELLS):
        x, y, z = (
            slice(held.start + span.start, held.start + span.stop)
            for held, span in zip(piece.box, block, strict=True)
        )
        first, later = (read_box(f, sources, (x, y, z), None) for f in (static, {name: [piece]}))
        if not np.array_equal(first, later, equal_nan=True):
            return True
    return False
