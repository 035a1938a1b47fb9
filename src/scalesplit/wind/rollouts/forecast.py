"""A forecast among buildings, with the inflow that was asked for."""

import copy
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np
import torch

from scalesplit.data.naming import plain
from scalesplit.errors import ScaleSplitError
from scalesplit.execution.inflows import learned_inflows
from scalesplit.execution.rollout import Start, require_taught, start_from
from scalesplit.execution.stores import stored_frames
from scalesplit.grid.regions import Region
from scalesplit.model.frames import Frames
from scalesplit.wind.rollouts.inflow import Inflow, InflowChange, level_means, measure_inflow
from scalesplit.wind.rollouts.limits import InflowLimits
from scalesplit.wind.rollouts.options import WindOptions
from scalesplit.wind.rollouts.scene import Scene
from scalesplit.wind.rollouts.similarity import OF_THE_WIND, Similarity
from scalesplit.workflows.predict import Forecast


class WindForecast(Forecast):
    """`frames` continue the latest `start`. Both are at the speed that was asked for, while the
    model itself runs at one that it learned.
    """

    _inflow: Inflow | None
    # None if the inflow is left to the model.
    _similarity: Similarity | None

    def __init__(
        self,
        forecast: Forecast,
        wind: WindOptions,
        buildings: str | Path | None = None,
        *,
        as_read: bool = False,
    ) -> None:
        vars(self).update(vars(forecast))
        data, self.wind = self.data, wind
        stated = "reference_height" in wind.model_fields_set
        if wind.needs_reference_speed and not (data.geometry.has_spacing or stated):
            raise ScaleSplitError(
                f"{data.name} has no cell size, so the height of the wind's speed is unknown; "
                "train with --spacing in metres, or give --reference-height in cells."
            )
        self.scene = Scene(self.model, data, self.trajectory, buildings, as_read=as_read)
        self.scene.require_taught(self.limits)
        self.regions = self.workspace.regions(self.model.grid, len(self.model.channels))
        self._forget()

    def along(self, trajectory: int) -> Self:
        """For another of the scene's trajectories; the two share their limits."""
        twin = copy.copy(self)
        twin.trajectory = trajectory
        twin._forget()
        return twin

    def start(self, frame: int) -> Start:
        self._forget()
        given = self._from_data(frame)
        if self.wind.inflow is not None:
            learned = learned_inflows(self.model, self.data)
            limits = InflowLimits(self.model, self.data, learned, self.limits, self.wind)
            change = self._change(given.state)
            if change.turns and (nearest := self._nearest(frame, limits)) != self.trajectory:
                self.trajectory = nearest
                self._forget()
                change = self._change((given := self._from_data(frame)).state)
        require_taught(
            self.model, self.data, self.trajectory, frame, given, self.scene.solids, self.limits
        )
        self._given = given
        return given if self.wind.inflow is None else self._held(change, limits)

    def frames(self, start: Start, steps: int) -> Iterator[Frames]:
        predicted = super().frames(replace(self._given, seed=start.seed), steps)
        return predicted if self._similarity is None else self._holding(predicted, self._similarity)

    @property
    def inflow(self) -> Inflow:
        """Of the latest start."""
        if self._inflow is None:
            self._inflow = measure_inflow(self.scene.site, self._given.state, self.wind)
        return self._inflow

    def mark(self) -> dict[str, object]:
        geometry = "unseen" if self.scene.unseen else "seen"
        return super().mark() | {"geometry": geometry, "inflow": self.wind.inflow}

    def _forget(self) -> None:
        self.model_interval = self.interval = self._interval()
        # Whether the flow has yet to adjust to what was changed in the starting frame.
        self.unsettled = self.scene.rebuilt
        self._inflow = self._similarity = None

    def _from_data(self, frame: int) -> Start:
        given = start_from(self.model, self.data, self.trajectory, frame, None)
        return self.scene.fitted(given, self.regions)

    def _change(self, state: Frames, site_as_simulated: bool = False) -> InflowChange:
        site = self.scene.simulated_site if site_as_simulated else self.scene.site
        own = measure_inflow(site, state, self.wind)
        if not np.isfinite(own.profile).all():
            raise ScaleSplitError(f"A frame of {self.data.name} holds NaN or infinite values.")
        return InflowChange(site, own, self.model.channels, self.wind)

    def _nearest(self, frame: int, limits: InflowLimits) -> int:
        """The trajectory of the same buildings and physics whose wind needs the least turning."""
        data, own = self.data, self.trajectory

        def physics(index: int) -> list[float | None]:
            return [data.parameters(index).get(name) for name in limits.varied_physics]

        def cost(index: int) -> tuple[bool, int, bool]:
            change = self._change(stored_frames(data, [(index, frame)]), site_as_simulated=True)
            return not limits.covers(change.own.velocity), round(abs(change.turn)), index != own

        fitting = [
            index
            for index in self.scene.trajectories
            if -data.frame_count(index) <= frame < data.frame_count(index)
            and physics(index) == physics(own)
        ]
        return min(fitting, key=cost)

    def _held(self, change: InflowChange, limits: InflowLimits) -> Start:
        """Give the start its new inflow, and return it at the speed that was asked for."""
        site, given, model = self.scene.site, self._given, self.model
        self._limits, self._turns = limits, change.turns
        asked = Similarity(model, site.solids, change.factor)
        self._by_similarity = limits.admit(change)
        self._similarity = asked if self._by_similarity else Similarity(model, site.solids, 1.0)
        turned = change.turned(given.state)
        self._planes: list[tuple[Region, torch.Tensor]] = [
            (region, torch.from_numpy(self._similarity.apply(values, region, power=-1)))
            for region, values in change.planes(asked.view(turned))
        ]
        source = turned if self._by_similarity else asked.view(turned)
        state = self.workspace.allocate(model.grid, 1, source.channels, source.dtype)
        for region in self.regions:
            state.write(0, region, source.read(0, region))
        self._impose(state)
        self.unsettled |= change.turns or bool(change.fixed) or not self._by_similarity
        previous = None if self.unsettled else given.previous
        self._given = replace(given, state=state, previous=previous)
        self.interval = self.model_interval / self._similarity.factor
        shown = self._similarity.view(state)
        speed = change.factor * change.own.speed
        if change.uniform:
            speed = measure_inflow(site, shown, self.wind).speed
        self._inflow = replace(change.own, direction=change.direction, speed=speed)
        # Numbers that name the data's wind would mislabel another.
        stale = OF_THE_WIND.fullmatch if change.turns or change.factor != 1 else lambda _: None
        kept = {name: value for name, value in given.parameters.items() if not stale(plain(name))}
        return replace(self._given, state=shown, parameters=kept)

    def _holding(self, predicted: Iterator[Frames], similarity: Similarity) -> Iterator[Frames]:
        watched = self._turns or not self._by_similarity
        first = self._bulk(self._given.state) if watched else None
        for frame in predicted:
            self._impose(frame)
            if first is not None:
                now, direct = self._bulk(frame), not self._by_similarity
                self._limits.require_followed(self.scene.site, first, now, in_speed=direct)
            yield similarity.view(frame)

    def _impose(self, frame: Frames) -> None:
        for region, values in self._planes:
            frame.write(0, region, values)

    def _bulk(self, frame: Frames) -> np.ndarray:
        return level_means(self.scene.site, frame, self.regions)[1][self.scene.site.velocity]
