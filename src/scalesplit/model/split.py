"""The scale split: a Parent's coarse forecast conditions a Child's patches (equations 1 to 4)."""

import copy
import math
from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn

from scalesplit.errors import ScaleSplitError
from scalesplit.grid.grid import Grid, Shape
from scalesplit.grid.regions import Region, whole
from scalesplit.grid.resampling import coarse_shape, coarsen_grid
from scalesplit.hardware import Precision, choose_dtype
from scalesplit.model.constraints.energy import EnergyCeiling
from scalesplit.model.constraints.imposing import impose
from scalesplit.model.constraints.means import ConservedMeans
from scalesplit.model.executor import Executor, mapped
from scalesplit.model.frames import ComputedFrames, Frames, Interpolated, Values
from scalesplit.model.inputs import input_ranks
from scalesplit.model.normalization import fluid_cells
from scalesplit.model.operator import Operator
from scalesplit.model.specification import Problem, Specification

# The named inputs of some steps, a row for each step.
Sources = Mapping[str, Frames]


class Prediction(NamedTuple):
    state: Frames
    # What was added to each channel to hold its mean; None if the model holds none.
    correction: Float[Tensor, " channel"] | None = None
    # By kind of constraint, the root mean square of what it moved each channel by.
    adjustments: Mapping[str, Float[Tensor, " channel"]] = {}


class SplitModel(nn.Module):
    """Advances a field in physical units by one time step."""

    # The lowest and highest mean, and spread in space, that a channel had in a training frame.
    envelope: Float[Tensor, "mean_and_spread low_and_high channel"]

    def __init__(self, specification: Specification) -> None:
        super().__init__()
        self.specification = specification
        problem, architecture = specification.problem, specification.architecture
        self.input_ranks = ranks = input_ranks(problem, architecture)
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
                coarse = problem.model_copy(update={"grid": coarsen_grid(self.grid, shape)})
                self.parent = Operator(coarse, architecture.parent, ranks)
        if architecture.child is not None:
            condition = None if self.coarse_shape is None else architecture.condition
            self.child = Operator(problem, architecture.child, ranks, condition)
        self.constraints = specification.constraints.held
        self.bulk = ConservedMeans(len(self.channels)) if architecture.bulk else None
        self.energy = EnergyCeiling(ranks["state"]) if architecture.bulk else None
        anything = torch.tensor([[-math.inf, math.inf], [0, math.inf]], dtype=torch.float64)
        self.register_buffer("envelope", anything[..., None].repeat(1, 1, len(self.channels)))
        self.eval()

    @property
    def problem(self) -> Problem:
        return self.specification.problem

    @property
    def grid(self) -> Grid:
        return self.problem.grid

    @property
    def channels(self) -> tuple[str, ...]:
        return self.problem.channels

    @property
    def interval(self) -> float:
        return self.problem.interval

    @property
    def operators(self) -> list[Operator]:
        return [operator for operator in (self.parent, self.child) if operator is not None]

    @property
    def device(self) -> torch.device:
        return self.envelope.device

    def use_precision(self, precision: Precision) -> Self:
        """Choose the precision of the networks' products, for the device that they are on."""
        for operator in self.operators:
            operator.network.dtype = choose_dtype(precision, self.device)
        return self

    def on(self, grid: Grid) -> Self:
        """The same weights, not copies, on another extent with the same cells."""
        twin = self.twin()
        if self.coarse_shape is not None:
            fold = self.parent.settings.network.fold if self.parent else 1
            # Coarse cells keep their size too, as nearly as whole numbers allow.
            x, y, z = (
                coarse if new == old else min(max(fold * round(coarse * new / old / fold), 2), new)
                for coarse, new, old in zip(
                    self.coarse_shape, grid.shape, self.grid.shape, strict=True
                )
            )
            twin.coarse_shape = x, y, z
            twin.parent = self.parent and self.parent.on(coarsen_grid(grid, (x, y, z)))
        twin.child = self.child and self.child.on(grid)
        problem = self.problem.model_copy(update={"grid": grid})
        twin.specification = self.specification.model_copy(update={"problem": problem})
        return twin

    def twin(self) -> Self:
        """Shares all weights, but its parts can be replaced without changing this model."""
        twin = copy.copy(self)
        twin._modules = self._modules.copy()
        return twin

    def step(self, sources: Sources, executor: Executor) -> Prediction:
        """Predict from row 0. With the right executor, neither end need fit in memory."""
        if self.coarse_shape is not None:
            condition = self.conditions(self.coarsened(sources, executor), executor)
            sources = {**sources, "condition": condition}
        regions = executor.regions(self.grid, len(self.channels))
        if self.child is not None and self.child.takes_whole_grid:
            regions = [whole(self.grid.shape)]

        def predict(_: int, region: Region) -> Values:
            if self.child is None:
                return self._interpolated(sources, region)
            return self.child.predict(sources, 0, region, executor)

        following = executor.collect(predict, self.grid, 1, regions)
        following, moved = impose(following, sources, self.constraints, self.problem, executor)
        if self.bulk is None:
            return Prediction(following, None, moved)
        assert self.energy is not None
        following, damped = self.energy.hold(following, sources["state"], executor)
        moved |= {} if damped is None else {"energy": damped}
        held = self.bulk.hold(
            following, sources["state"], self.constraints, self.channels, executor
        )
        return Prediction(*held, moved)

    def coarsened(self, sources: Sources, executor: Executor) -> dict[str, Frames]:
        shape = self.coarse_shape
        assert shape is not None
        return mapped(sources, lambda frames: executor.coarsen(frames, shape))

    def conditions(
        self, coarse: Sources, executor: Executor, future: Frames | None = None, live: bool = False
    ) -> Frames:
        """The Child's condition for each row: the Parent's forecast, on the fine grid.

        The true coarse `future` may stand in for it. Conditions that are `live` are made anew for
        every patch, so that they follow a Parent in training and pass gradients to it.
        """
        state = coarse["state"]
        everywhere = whole(state.grid.shape)

        def condition(row: int, _: Region = everywhere) -> Values:
            if future is None and self.parent is not None:
                forecast = self.parent.predict(coarse, row, everywhere, executor)
            else:
                forecast = (future or state).read(row, everywhere).to(self.device)
            if self.child is not None and self.child.condition == "change":
                return (forecast - state.read(row, everywhere).to(self.device)).float()
            if not self.problem.has_solids:
                return forecast
            # What the file holds in solids would otherwise be interpolated into the fluid.
            static = coarse["static"].read(row, everywhere).to(self.device)
            return self.operators[0].normalization.filled(forecast, static)

        if live:
            rows: Frames = ComputedFrames(condition, state.grid, state.count, state.channels)
        else:
            rows = executor.collect(condition, state.grid, state.count, [everywhere])
        return Interpolated(rows, self.grid, self.device)

    def _interpolated(self, sources: Sources, region: Region) -> Values:
        """The prediction without a Child. Solid cells keep their values, as they do with one."""
        forecast = sources["condition"].read(0, region)
        if not self.problem.has_solids:
            return forecast
        static, state = (
            sources[name].read(0, region).to(self.device) for name in ("static", "state")
        )
        return torch.where(fluid_cells(static), forecast, state)
