"""The surrogate: a Parent's coarse forecast conditions a Child's patches (equations 1 to 4)."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from scalesplit.errors import DivergedError, ScaleSplitError
from scalesplit.grid.regions import whole
from scalesplit.grid.resampling import coarse_shape, coarsen_grid
from scalesplit.hardware import Precision, choose_dtype
from scalesplit.memory import Budget
from scalesplit.surrogate.bulk import Bulk
from scalesplit.surrogate.frames import Frames, HeldFrames, Interpolated, Values
from scalesplit.surrogate.operator import Operator
from scalesplit.surrogate.specification import Specification
from scalesplit.surrogate.steps import Steps
from scalesplit.surrogate.workspace import Workspace

Array = TypeVar("Array", np.ndarray, Tensor)

# A rollout has diverged once it lies this many times farther from the mean than any training value.
DIVERGENCE_FACTOR = 20


class Surrogate(nn.Module):
    """Advances a (channel, x, y, z) field in physical units by one time step."""

    def __init__(self, specification: Specification) -> None:
        super().__init__()
        self.specification = specification
        self.problem = problem = specification.problem
        self.grid, self.channels, self.interval = problem.grid, problem.channels, problem.interval
        architecture = specification.architecture
        self.parent: Operator | None = None
        self.child: Operator | None = None
        if architecture.parent is not None:
            shape = architecture.coarse
            shape = coarse_shape(self.grid.shape, shape) if isinstance(shape, int) else shape
            if min(shape) < 2 or any(np.greater(shape, self.grid.shape)):
                raise ScaleSplitError(f"A coarse grid of {shape} does not fit {self.grid.shape}.")
            coarse = problem.model_copy(update={"grid": coarsen_grid(self.grid, shape)})
            self.parent = Operator(coarse, architecture.parent)
        if architecture.child is not None:
            condition = None if self.parent is None else architecture.condition
            self.child = Operator(problem, architecture.child, condition)
        if not self.operators:
            raise ScaleSplitError("A model needs a Parent, a Child or both.")
        self.bulk = Bulk(len(self.channels)) if architecture.bulk else None
        # Supplies the training data's static inputs, if they were the same throughout.
        self.load_static: Callable[[], Tensor] | None = None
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

    def forward(
        self, state: Values, *, static: Values | None = None, interval: float | None = None
    ) -> Values:
        """One differentiable step. `interval` is for models trained on uneven intervals."""
        interval = self.interval if interval is None else interval
        self.problem.require_interval(interval, "This call")
        step = Steps(self._held(state, self.channels), self._static(static), np.array([interval]))
        following = HeldFrames(torch.empty(1, *state.shape, device=self.device), self.grid)
        self.advance(step, following, Workspace(Budget(), self.device))
        return following.values[0]

    @torch.no_grad()
    def predict(
        self, state: Array, *, static: Array | None = None, interval: float | None = None
    ) -> Array:
        """The next state: an array for an array, a tensor on the same device for a tensor."""
        values = _as_tensor(state)
        following = self(
            values, static=None if static is None else _as_tensor(static), interval=interval
        )
        return following.to(state.device) if isinstance(state, Tensor) else following.cpu().numpy()

    def rollout(
        self,
        state: Array,
        steps: int,
        *,
        static: Array | None = None,
        interval: float | None = None,
    ) -> Iterator[Array]:
        """Yield the `steps` states after `state`; raises `DivergedError` instead of a bad one."""
        for step in range(1, steps + 1):
            state = self.predict(state, static=static, interval=interval)
            self.require_bounded(_as_tensor(state), step)
            yield state

    def advance(self, step: Steps, following: Frames, workspace: Workspace) -> None:
        """Predict a single step into row 0 of `following`; neither end need fit in memory."""
        if self.parent is not None:
            coarse = step.coarsened(self.parent.grid.shape, workspace)
            step = self.conditioned(step, coarse, workspace)
        regions = workspace.regions(self.grid, len(self.channels))
        for region in regions:
            if self.child is not None:
                following.write(0, region, self.child.predict(step, 0, region, workspace))
            elif step.condition is not None:
                following.write(0, region, step.condition.read(0, region))
        if self.bulk is not None:
            self.bulk.correct(step, following, regions)

    def conditioned(self, steps: Steps, coarse: Steps, workspace: Workspace) -> Steps:
        """`steps` with the Parent's forecasts from `coarse` as their condition."""
        assert self.parent is not None
        grid = self.parent.grid
        forecasts = workspace.allocate(grid, len(steps), len(self.channels))
        for index in range(len(steps)):
            forecast = self.parent.predict(coarse, index, whole(grid.shape), workspace)
            forecasts.write(index, whole(grid.shape), self.as_condition(forecast, coarse, index))
        return replace(steps, condition=Interpolated(forecasts, self.grid, self.device))

    def as_condition(self, forecast: Values, coarse: Steps, index: int) -> Values:
        """A coarse field at the end of step `index`, in the form that the Child learned from."""
        assert self.parent is not None
        if self.child is None:
            return forecast
        everywhere = whole(self.parent.grid.shape)
        if self.child.condition == "change":
            return forecast - coarse.state.read(coarse.starts[index], everywhere).to(self.device)
        static = coarse.static and coarse.static.read(coarse.scenes[index], everywhere).to(
            self.device
        )
        return self.parent.filled(forecast, static)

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

    def _static(self, static: Values | None) -> Frames | None:
        names = self.problem.static_channels
        if static is None and not names:
            return None
        if static is None and self.load_static is None:
            raise ScaleSplitError(
                f"This model learned from several geometries; pass static= with {', '.join(names)}."
            )
        return self._held(self.load_static() if static is None else static, names)  # type: ignore[misc]

    def _held(self, values: Values, channels: tuple[str, ...]) -> Frames:
        expected = (len(channels), *self.grid.shape)
        if values.shape != expected:
            raise ScaleSplitError(
                f"Expected shape {expected}, that is ({', '.join(channels)}) by x, y, z, "
                f"but got {tuple(values.shape)}."
            )
        values = values.to(self.device, torch.float32)
        # The extremes are finite only if every value is, and cost no copy.
        if not (
            torch.compiler.is_exporting() or torch.stack(values.detach().aminmax()).isfinite().all()
        ):
            raise ScaleSplitError("The field holds NaN or infinite values.")
        return HeldFrames(values[None], self.grid)


def _as_tensor(values: np.ndarray | Tensor) -> Tensor:
    if isinstance(values, Tensor):
        return values.detach()
    return torch.from_numpy(np.require(values, np.float32, ["C", "W"]))
