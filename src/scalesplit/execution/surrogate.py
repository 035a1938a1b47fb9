"""The surrogate: a Parent's coarse forecast conditions a Child's patches (equations 1 to 4)."""

from dataclasses import replace

import numpy as np
import torch

from scalesplit.errors import DivergedError, ScaleSplitError
from scalesplit.execution.bulk import Bulk
from scalesplit.execution.forecaster import Forecaster
from scalesplit.execution.frames import ComputedFrames, Frames, Interpolated, Values
from scalesplit.execution.pairs import FramePairs
from scalesplit.execution.workspace import Workspace
from scalesplit.grid.grid import Shape
from scalesplit.grid.regions import Region, whole
from scalesplit.grid.resampling import coarse_shape, coarsen_grid
from scalesplit.hardware import Precision, choose_dtype
from scalesplit.model.operator import Operator
from scalesplit.model.specification import Specification

# A rollout has diverged once it lies this many times farther from the mean than any training value.
DIVERGENCE_FACTOR = 20


class Surrogate(Forecaster):
    """Advances a (channel, x, y, z) field in physical units by one time step."""

    def __init__(self, specification: Specification) -> None:
        super().__init__(specification)
        architecture = specification.architecture
        self.parent: Operator | None = None
        self.child: Operator | None = None
        # None for a Child that is told nothing.
        self.coarse_shape: Shape | None = None
        if architecture.parent is not None or architecture.condition == "input":
            shape = architecture.coarse
            shape = coarse_shape(self.grid.shape, shape) if isinstance(shape, int) else shape
            if min(shape) < 2 or any(np.greater(shape, self.grid.shape)):
                raise ScaleSplitError(f"A coarse grid of {shape} does not fit {self.grid.shape}.")
            self.coarse_shape = shape
            if architecture.parent is not None:
                coarse = self.problem.model_copy(update={"grid": coarsen_grid(self.grid, shape)})
                self.parent = Operator(coarse, architecture.parent)
        if architecture.child is not None:
            condition = None if self.coarse_shape is None else architecture.condition
            self.child = Operator(self.problem, architecture.child, condition)
        if not self.operators:
            raise ScaleSplitError("A model needs a Parent, a Child or both.")
        self.bulk = Bulk(self.operators[0].ranks) if architecture.bulk else None
        self.use_precision("auto").eval()

    @property
    def operators(self) -> list[Operator]:
        return [operator for operator in (self.parent, self.child) if operator is not None]

    @property
    def device(self) -> torch.device:
        return self.operators[0].device

    def use_precision(self, precision: Precision) -> "Surrogate":
        """Choose the precision of the networks' products, for the device that they are on."""
        for operator in self.operators:
            operator.network.dtype = choose_dtype(precision, self.device)
        return self

    def advance(self, step: FramePairs, following: Frames, workspace: Workspace) -> None:
        """Predict a single step into row 0 of `following`; neither end need fit in memory."""
        if self.coarse_shape is not None:
            step = self.conditioned(step, step.coarsened(self.coarse_shape, workspace), workspace)
        regions = workspace.regions(self.grid, len(self.channels))
        if self.child is not None and self.child.takes_whole_grid:
            regions = [whole(self.grid.shape)]
        for region in regions:
            if self.child is not None:
                following.write(0, region, self.child.predict(step, 0, region, workspace))
            else:
                following.write(0, region, self._interpolated(step, region))
        if self.bulk is not None:
            self.bulk.correct(step, following, regions)

    def _interpolated(self, step: FramePairs, region: Region) -> Values:
        """The prediction without a Child. Solid cells keep their values, as they do with one."""
        assert step.condition is not None
        forecast = step.condition.read(0, region)
        if step.static is None or not self.problem.has_solids:
            return forecast
        fluid = step.static.read(0, region)[0].to(self.device) < 0.5
        return torch.where(fluid, forecast, step.state.read(0, region).to(self.device))

    def conditioned(
        self,
        steps: FramePairs,
        coarse: FramePairs,
        workspace: Workspace,
        *,
        target: bool = False,
        live: bool = False,
    ) -> FramePairs:
        """`steps` with the Parent's forecasts from `coarse` as their condition.

        With `target`, the true coarse future stands in for them. Those that are `live` are made
        anew for every patch, so that they follow a Parent in training and pass gradients to it.
        """
        grid, everywhere = coarse.state.grid, whole(coarse.state.grid.shape)

        def condition(index: int) -> Values:
            if target or self.parent is None:
                row = (coarse.ends if target else coarse.starts)[index]
                forecast = coarse.state.read(row, everywhere).to(self.device)
            else:
                forecast = self.parent.predict(coarse, index, everywhere, workspace)
            return self.as_condition(forecast, coarse, index)

        conditions: Frames = ComputedFrames(condition, grid, len(steps), len(self.channels))
        if not live:
            conditions = workspace.allocate(grid, len(steps), len(self.channels))
            for index in range(len(steps)):
                conditions.write(index, everywhere, condition(index))
        return replace(steps, condition=Interpolated(conditions, self.grid, self.device))

    def as_condition(self, forecast: Values, coarse: FramePairs, index: int) -> Values:
        """A coarse field at the end of step `index`, in the form that the Child learned from."""
        everywhere = whole(coarse.state.grid.shape)
        if self.child is not None and self.child.condition == "change":
            return forecast - coarse.state.read(coarse.starts[index], everywhere).to(self.device)
        if coarse.static is None:
            return forecast
        # What the file holds in solids would otherwise be interpolated into the fluid.
        static = coarse.static.read(coarse.trajectories[index], everywhere).to(self.device)
        return self.operators[0].filled(forecast, static)

    def require_bounded(self, values: Values, step: int) -> None:
        normalization = self.operators[-1].normalization
        mean = normalization.state.mean.flatten().cpu()
        # The mean's own size enters for constant channels, which have no range but do round.
        limit = DIVERGENCE_FACTOR * normalization.peak.flatten().cpu() + 1e-4 * mean.abs()
        lowest, highest = values.amin((1, 2, 3)).cpu(), values.amax((1, 2, 3)).cpu()
        bounded = (highest - mean <= limit) & (mean - lowest <= limit)
        if not bounded.all():
            channel = self.channels[int(bounded.int().argmin())]
            raise DivergedError(
                f"The rollout diverged at step {step}: {channel} is far outside the training data."
            )
