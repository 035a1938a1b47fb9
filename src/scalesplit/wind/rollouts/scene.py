"""The buildings that a rollout runs among: the data's own, or new ones in their place."""

import contextlib
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from scalesplit.data.dataset import Dataset
from scalesplit.data.solids import Distance, Mask
from scalesplit.data.statics import Statics
from scalesplit.errors import ScaleSplitError
from scalesplit.execution.geometries import geometry_digest
from scalesplit.execution.limits import Limits
from scalesplit.execution.rollout import Start
from scalesplit.execution.stores import StoredFrames
from scalesplit.files import user_path
from scalesplit.grid.regions import Region
from scalesplit.model.frames import Frames
from scalesplit.model.split import SplitModel
from scalesplit.wind.rollouts.inflow import level_means
from scalesplit.wind.rollouts.new_buildings import read_buildings
from scalesplit.wind.rollouts.site import Site

# A building that fills more of the domain's height squeezes the wind against the lid.
MOST_OF_THE_HEIGHT = 0.75


class Scene:
    """With `as_read`, a mask file describes the data's own solids and never replaces them."""

    def __init__(
        self,
        model: SplitModel,
        data: Dataset,
        trajectory: int,
        buildings: str | Path | None = None,
        *,
        as_read: bool = False,
    ) -> None:
        self.model, self.data, self.trajectory = model, data, trajectory
        self._beneath: dict[Dataset, Statics] = {}
        marks, trained = None, model.specification.provenance.origin or {}
        if not as_read and buildings is None and other_mask_file(model, data):
            self._beneath = _without_mask_file(model, data)
            if self._beneath:
                options = data.store.options
                # What described the training data's mask says nothing of a new one.
                stated = options.mask_marks != trained.get("mask_marks")
                buildings, marks = options.mask, options.mask_marks if stated else None
        self.solids = self.simulated_solids(trajectory)
        self.rebuilt = False
        if buildings is not None:
            if not model.problem.has_solids:
                raise ScaleSplitError("This model learned no solids, so it cannot take buildings.")
            self._name = str(buildings)
            new = read_buildings(user_path(buildings), data, self.simulated_site, marks)
            self.rebuilt = geometry_digest(new) != geometry_digest(self.solids)
            self.solids = new
        else:
            self._name = data.name

    def simulated_solids(self, trajectory: int) -> Mask | None:
        part, number = self.data.case_data(trajectory)
        return self._beneath.get(part, part.statics).mask(number)

    @cached_property
    def simulated_site(self) -> Site:
        return Site.of(self.data, self.trajectory, self.simulated_solids(self.trajectory))

    @cached_property
    def site(self) -> Site:
        old = self.simulated_site
        return replace(old, solids=self.solids) if self.rebuilt and self.solids else old

    @cached_property
    def trajectories(self) -> list[int]:
        """Those that were simulated among the same buildings as the scene's own."""
        data, own = self.data, self.trajectory
        digest = geometry_digest(self.simulated_solids(own))
        return [
            index
            for index in range(data.trajectory_count)
            if data.grid_of(index) == data.grid_of(own)
            and geometry_digest(self.simulated_solids(index)) == digest
        ]

    @property
    def unseen(self) -> bool:
        seen = self.model.specification.provenance.seen_geometries
        return self.model.problem.has_solids and geometry_digest(self.solids) not in seen

    def require_taught(self, limits: Limits) -> None:
        if self.model.problem.has_solids:
            limits.require_geometry(self.model, geometry_digest(self.solids), self._name)
        if self.rebuilt:
            new, old = self.site, self.simulated_site
            room = new.levels[-1] - new.ground
            if new.tallest > max(old.tallest, MOST_OF_THE_HEIGHT * room):
                limits.exceed(
                    f"{self._name} has a building of {new.tallest:.3g} in a domain that is "
                    f"{room:.3g} high, which leaves the wind too little room under the lid."
                )

    def fitted(self, start: Start, regions: list[Region]) -> Start:
        """A start from the data, among the scene's buildings."""
        if start.static is None or not (self.rebuilt or self._beneath):
            return start
        start = replace(start, static=self._static(start.static))
        if self.rebuilt or not np.isfinite(self._inside(start.state, regions)).all():
            return replace(start, state=self._state(start.state, regions), previous=None)
        return start

    def _inside(self, frame: Frames, regions: list[Region]) -> np.ndarray:
        """Each channel's mean within the simulated solids."""
        solids = self.simulated_site.solids
        sums = (
            frame.read(0, region).numpy().sum((1, 2, 3), np.float64, where=solids.read(region))
            for region in regions
        )
        return np.reshape(sum(sums), (-1, 1, 1, 1)) / max(solids.count, 1)

    def _state(self, frame: Frames, regions: list[Region]) -> Frames:
        """Freed cells get their level's mean; new solids stand still, and otherwise match old."""
        old, new = self.simulated_site, self.site
        profile, inside = level_means(old, frame, regions)[0], self._inside(frame, regions)

        def load(row: int, region: Region) -> np.ndarray:
            values = frame.read(row, region).numpy()
            upright, was_air, is_air = new.upright(values), old.air(region), new.air(region)
            np.copyto(upright, profile[:, None, None, region[new.up]], where=is_air & ~was_air)
            if old.solids.count:
                np.copyto(upright, np.nan_to_num(inside), where=was_air & ~is_air)
            np.copyto(upright[new.velocity], 0, where=was_air & ~is_air)
            return values

        return StoredFrames(load, frame.grid, 1, frame.channels, frame.dtype)

    def _static(self, static: Frames) -> Frames:
        def load(row: int, region: Region) -> np.ndarray:
            values = static.read(row, region).numpy()
            values[0], values[1] = self.site.solids.read(region), self._distance.read(region)
            return values

        return StoredFrames(load, static.grid, 1, static.channels)

    @cached_property
    def _distance(self) -> Distance:
        return Distance(self.site.solids, self.site.grid.spacing, self.site.grid.periodic)


def other_mask_file(model: SplitModel, data: Dataset) -> bool:
    """Whether the data were opened with a mask file that training did not use."""
    mask = (data.origin or {}).get("mask")
    trained = (model.specification.provenance.origin or {}).get("mask")
    return mask not in (None, trained) and Path(str(mask)).exists()


def _without_mask_file(model: SplitModel, data: Dataset) -> dict[Dataset, Statics]:
    """The solids that each part of the data has of its own; empty if one has none."""
    trained = model.specification.provenance.origin or {}
    known = trained if trained.get("path") == (data.origin or {}).get("path") else {}
    found = {
        part: part.statics.with_mask(known.get("mask"), known.get("mask_marks"))
        for part in data.parts
    }
    # Solids that cannot be told without the file are the file's.
    with contextlib.suppress(ScaleSplitError):
        if all(statics.has_solids for statics in found.values()):
            return found
    return {}
