"""The frame that a prediction starts from, with new buildings and a held inflow if asked."""

import contextlib
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from scalesplit.data.dataset import Dataset
from scalesplit.data.mask_files import read_mask_file
from scalesplit.data.opening import open_dataset
from scalesplit.data.solids import Distance, Mask
from scalesplit.errors import ScaleSplitError
from scalesplit.execution.geometries import geometry_digest
from scalesplit.execution.matching import matched
from scalesplit.execution.rollout import Start, start_from
from scalesplit.execution.stores import StoredFrames
from scalesplit.execution.surrogate import Surrogate
from scalesplit.execution.workspace import Workspace
from scalesplit.grid.grid import AXES
from scalesplit.grid.regions import Region, side
from scalesplit.model.frames import Frames
from scalesplit.progress import note
from scalesplit.wind.rollouts.inflow import HeldInflow, level_means
from scalesplit.wind.rollouts.options import WindOptions
from scalesplit.wind.rollouts.site import Site
from scalesplit.wind.rollouts.study import has_seen

_MASK_OPTIONS = ("mask", "mask_marks")


@dataclass(frozen=True)
class WindStart:
    given: Start
    held: HeldInflow | None
    time: float


class Scene:
    """A trajectory's buildings, or the new ones that replace them, for starting rollouts in."""

    def __init__(
        self, model: Surrogate, data: Dataset, trajectory: int, buildings: str | Path | None = None
    ) -> None:
        self.model = model
        data.frame_count(trajectory)
        self.data, self.trajectory, self._new = data, trajectory, None
        marks = None
        if buildings is None and (own := with_own_solids(model, data)) is not None:
            self.data, buildings, marks = (
                own,
                data.store.options.mask,
                data.store.options.mask_marks,
            )
        solids = self.data.statics.mask(trajectory)
        if buildings is not None:
            # What described the training data's mask says nothing of a new one.
            if marks == (model.specification.provenance.origin or {}).get("mask_marks"):
                marks = None
            if not model.problem.has_solids:
                raise ScaleSplitError("This model learned no solids, so it cannot take buildings.")
            new = _read_buildings(Path(buildings).expanduser(), self.data, self.own_site, marks)
            if geometry_digest(new) != geometry_digest(solids):
                self._new = solids = new
        self.unseen = model.problem.has_solids and not has_seen(model, solids)
        if self.unseen:
            note(
                "This geometry is unseen: the model was trained on other buildings, and its test "
                "errors may not hold here."
            )

    @property
    def rebuilt(self) -> bool:
        return self._new is not None

    @cached_property
    def own_site(self) -> Site:
        return Site.of(self.data, self.trajectory)

    @cached_property
    def site(self) -> Site:
        return self.own_site if self._new is None else replace(self.own_site, solids=self._new)

    def start(
        self, trajectory: int, index: int, wind: WindOptions, workspace: Workspace
    ) -> WindStart:
        """From a frame of any trajectory that has the same buildings as the scene's."""
        data = self.data
        given = start_from(self.model, data, trajectory, index, None)
        frame, static = given.state, given.static
        regions = workspace.regions(data.grid, len(data.channels))
        if not all(frame.read(0, region).isfinite().all() for region in regions):
            raise ScaleSplitError(f"Frame {index} of {data.name} holds NaN or infinite values.")
        if self.rebuilt:
            assert static is not None
            frame, static = self._rebuilt_frame(frame, regions), self._rebuilt_static(static)
        held = None
        if wind.inflow is not None:
            held = HeldInflow(self.site, frame, data.channels, wind)
            source, frame = frame, workspace.allocate(data.grid, 1, frame.channels, frame.dtype)
            for region in regions:
                frame.write(0, region, source.read(0, region))
            held.impose(frame)
        changed = self.rebuilt or held is not None
        given = replace(
            given, state=frame, static=static, previous=None if changed else given.previous
        )
        return WindStart(given, held, float(data.times(trajectory)[index]))

    def _rebuilt_frame(self, frame: Frames, regions: list[Region]) -> Frames:
        """Freed cells get their level's mean; new solids stand still, and otherwise match old."""
        old, new = self.own_site, self.site
        profile = level_means(old, frame, regions)[0].astype(np.float32)
        total = sum(
            frame.read(0, region).numpy().sum((1, 2, 3), np.float64, where=old.solids.read(region))
            for region in regions
        )
        inside = np.reshape(total, (-1, 1, 1, 1)) / max(old.solids.count, 1)

        def load(row: int, region: Region) -> np.ndarray:
            values, was_air, is_air = (
                frame.read(row, region).numpy(),
                old.air(region),
                new.air(region),
            )
            upright = new.upright(values)
            np.copyto(upright, profile[:, None, None, region[new.up]], where=is_air & ~was_air)
            if old.solids.count:
                np.copyto(upright, inside, where=was_air & ~is_air)
            np.copyto(upright[new.velocity], 0, where=was_air & ~is_air)
            return values

        return StoredFrames(load, frame.grid, 1, frame.channels, frame.dtype)

    def _rebuilt_static(self, static: Frames) -> Frames:
        def load(row: int, region: Region) -> np.ndarray:
            values = static.read(row, region).numpy()
            values[0], values[1] = self.site.solids.read(region), self._distance.read(region)
            return values

        return StoredFrames(load, static.grid, 1, static.channels)

    @cached_property
    def _distance(self) -> Distance:
        return Distance(self.site.solids, self.site.grid.spacing, self.site.grid.periodic)


def with_own_solids(model: Surrogate, data: Dataset) -> Dataset | None:
    """The data with the solids that they were simulated with, if a mask file has replaced those."""
    trained = model.specification.provenance.origin or {}
    mask = (data.origin or {}).get("mask")
    if data.origin is None or mask in (None, trained.get("mask")) or not Path(str(mask)).is_file():
        return None
    origin = {key: value for key, value in data.origin.items() if key not in _MASK_OPTIONS}
    if origin["path"] == trained.get("path"):
        origin |= {key: trained[key] for key in _MASK_OPTIONS if key in trained}
    # Data that cannot be opened without the mask have no other solids.
    with contextlib.suppress(ScaleSplitError):
        if (own := open_dataset(**origin)).statics.has_solids:
            return matched(model.problem, own)
    return None


def _read_buildings(path: Path, data: Dataset, site: Site, marks: str | None) -> Mask:
    """An unlabelled array that fits in several ways has its axes in the data's own order."""
    if not path.exists():
        raise ScaleSplitError(f"{path} does not exist.")
    stored = next(iter(data.store.variables.values())).axes
    order = "".join(axis for axis in stored if axis in AXES)
    coordinates = [np.asarray(points) for points in data.grid.coordinates]
    (marked, *_), may_mark_air = read_mask_file(path, coordinates, order, AXES[site.up])
    if marks is None and may_mark_air and marked(side(data.shape, site.up, -1)).mean() > 0.5:
        note(f"{path} marks the top of the domain, so its ones are read as air.")
        marks = "fluid"
    solids = Mask(data.shape, (lambda region: ~marked(region)) if marks == "fluid" else marked)
    if solids.share == 1:
        raise ScaleSplitError(f"By {path}, every cell is solid.")
    return solids
