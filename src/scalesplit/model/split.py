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
from scalesplit.model.closure.closure import Closure, Step
from scalesplit.model.closure.stirring import hold_stirred_energy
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
# Those that are for the closure, and not for the networks.
OF_THE_CLOSURE = ("memory", "draws")
# The frame before costs one more step, which must take away this share of the error.
WORTH_RECALLING = 0.2


class Prediction(NamedTuple):
    state: Frames
    # What was added to each channel to hold its mean; None if the model holds none.
    correction: Float[Tensor, " channel"] | None = None
    # By kind of constraint, the root mean square of what it moved each channel by.
    adjustments: Mapping[str, Float[Tensor, " channel"]] = {}
    # What the closure carries into the next step.
    memory: Frames | None = None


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
        self.closure = Closure(problem) if architecture.closure else None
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

    @property
    def draws(self) -> bool:
        """Whether rollouts with different seeds differ."""
        return self.closure is not None or self.specification.architecture.noise_channels > 0

    @property
    def recalls(self) -> bool:
        """Whether the closure can repeat the step before: its length and forcing must be known."""
        return self.closure is not None and not (self.problem.uneven or self.problem.forcing)

    @property
    def gains_from_previous(self) -> bool:
        if self.closure is None:
            return self.specification.architecture.previous
        return self.recalls and bool(self.closure.hindsight > WORTH_RECALLING)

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

    def best_from_one_frame(self) -> Self:
        """Without its closure, for a comparison with methods that have one frame and no draws."""
        twin = self.twin()
        twin.closure = None
        return twin

    def step(self, sources: Sources, executor: Executor) -> Prediction:
        """Predict from row 0. With the right executor, neither end need fit in memory."""
        state, (memory, draws) = sources["state"], map(sources.get, OF_THE_CLOSURE)
        told = {name: frames for name, frames in sources.items() if name not in OF_THE_CLOSURE}
        following, constraints = self._forecast(told, executor), self.constraints
        if self.closure is not None and (memory or draws):
            step = Step(state, following, sources.get("static"))
            following, memory = self.closure.complete(step, memory, draws, executor)
            if draws and self.closure.projects:
                nearly = {"divergences": self.specification.constraints.divergences}
                constraints = constraints.model_copy(update=nearly)
        following, moved = impose(following, sources, constraints, self.problem, executor)
        if self.closure is not None and memory is not None:
            following = hold_stirred_energy(self.closure, following, state, executor)
        correction = None
        if self.bulk is not None:
            held = following, state, self.constraints, self.channels
            following, correction = self.bulk.hold(*held, executor)
        return Prediction(following, correction, moved, memory)

    def _forecast(self, sources: Sources, executor: Executor) -> Frames:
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

        return executor.collect(predict, self.grid, 1, regions)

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
