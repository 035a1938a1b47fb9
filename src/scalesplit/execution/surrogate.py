"""A trained model as its user calls it."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from numbers import Integral
from typing import Any, Self, TypedDict, TypeVar, Unpack

import numpy as np
import torch
from torch import Tensor

from scalesplit.data.fields import channel_names
from scalesplit.data.solids import Mask
from scalesplit.errors import ScaleSplitError
from scalesplit.execution.arrays import Restore, as_tensor
from scalesplit.execution.geometries import geometry_digest
from scalesplit.execution.inflows import require_inflow
from scalesplit.execution.limits import Limits
from scalesplit.execution.matching import require_same_cells
from scalesplit.execution.rollout import Start, rollout
from scalesplit.execution.workspace import Workspace
from scalesplit.grid.grid import Grid
from scalesplit.memory import Budget
from scalesplit.model.executor import Executor
from scalesplit.model.frames import Frames, HeldFrames, is_traced
from scalesplit.model.normalization import fluid_cells
from scalesplit.model.specification import Specification
from scalesplit.model.split import SplitModel

Array = TypeVar("Array")


class Given(TypedDict, total=False):
    """What a call may be told besides the state; docs/api.md describes each."""

    previous: Any
    static: Any
    forcing: Any
    parameters: Mapping[str, Any] | None
    interval: float | None
    extrapolate: bool


class Surrogate(SplitModel):
    """Advances a (channel, x, y, z) field in physical units, or a batch of them, by one step."""

    def __init__(self, specification: Specification) -> None:
        super().__init__(specification)
        # Supplies the training data's static inputs, if they were the same throughout.
        self.load_static: Callable[[], Tensor] | None = None

    def on(self, grid: Grid) -> Self:
        if not isinstance(grid, Grid):
            raise ScaleSplitError(f"model.on takes a Grid, such as data.grid, not {grid!r}.")
        require_same_cells(self.grid, grid, "This grid")
        if grid == self.grid:
            return self
        twin = super().on(grid)
        if grid.shape != self.grid.shape:
            twin.load_static = None
        return twin

    def forward(self, state: Tensor, **given: Unpack[Given]) -> Tensor:
        """One differentiable step, which `torch.func` can transform."""
        return self._step(state, given, Executor(self.device))

    @torch.no_grad()
    def predict(self, state: Array, **given: Unpack[Given]) -> Array:
        """The best estimate of the next state, as an array, tensor or DataArray like `state`."""
        return self._step(state, given, Workspace(Budget(), self.device))

    def rollout(
        self,
        state: Array,
        steps: int,
        *,
        members: int | None = None,
        seed: int | None = 0,
        **given: Unpack[Given],
    ) -> Iterator[Array]:
        """Yield the `steps` states after `state`; raises `DivergedError` instead of a bad one.

        With `members`, each has a leading axis of so many random realizations. Without a
        `seed` nothing is drawn, and each state is the best estimate from the one before.
        """
        for name, value, least in (("steps", steps, 0), ("members", members, 1), ("seed", seed, 0)):
            optional = value is None and name != "steps"
            if not (optional or (isinstance(value, Integral) and value >= least)):
                raise ScaleSplitError(f"{name} must be a whole number from {least}, not {value!r}.")
        require_members(self, members, seed)
        starts, interval, shape, restore = self._starts(state, given, steps)
        workspace = Workspace(Budget(), self.device)
        intervals = np.broadcast_to(interval, steps)
        rollouts = [
            rollout(self, start.drawing(seed, member, index), intervals, workspace)
            for member in range(members or 1)
            for index, start in enumerate(starts)
        ]
        shape = shape if members is None else (members, *shape)
        return (
            restore(self._gathered([step.state for step in predictions], shape))
            for predictions in zip(*rollouts, strict=True)
        )

    def _step(self, state: Any, given: Given, executor: Executor) -> Any:
        starts, interval, shape, restore = self._starts(state, given, 1)
        starts = [start.recalled(self, executor) for start in starts]
        steps = [self.step(start.sources(self, 0, interval), executor) for start in starts]
        return restore(self._gathered([step.state for step in steps], shape))

    def _gathered(self, frames: Sequence[Frames], shape: Sequence[int]) -> Tensor:
        """A copy, so that nothing that the caller does to it changes a rollout."""
        return torch.stack([each.read(0, np.s_[:, :, :]) for each in frames]).reshape(*shape)

    def _starts(
        self, state: Any, given: Given, steps: int
    ) -> tuple[list[Start], float, Sequence[int], Restore]:
        """A checked start for each entry of the batch."""
        if unknown := sorted(given.keys() - Given.__annotations__.keys()):
            known = ", ".join(Given.__annotations__)
            raise ScaleSplitError(f"The model takes no '{unknown[0]}'; it takes {known}.")
        problem, limits = self.problem, Limits(given.get("extrapolate", False))
        interval = given.get("interval")
        limits.require_interval(
            problem, self.interval if interval is None else interval, "This call"
        )
        values, restore = as_tensor(state, self.channels, self.grid, problem.dtype, "The state")
        batch = values.shape[:-4]
        if not math.prod(batch):
            raise ScaleSplitError("The batch of states is empty.")

        def entries(field: Any, channels: tuple[str, ...], name: str) -> list[Frames]:
            dtype = torch.float32 if channels is problem.static_channels else problem.dtype
            tensor, _ = as_tensor(field, channels, self.grid, dtype, name, like=state)
            # The extremes are finite only if every value is, and cost no copy.
            if not (is_traced() or torch.stack(tensor.detach().aminmax()).isfinite().all()):
                raise ScaleSplitError(f"{name} holds NaN or infinite values.")
            return [HeldFrames(row[None], self.grid) for row in self._each(tensor, batch, 4, name)]

        count, static = math.prod(batch), self._static(given.get("static"))
        states = entries(values, self.channels, "The state")
        statics = None if static is None else entries(static, problem.static_channels, "static")
        previous = given.get("previous")
        earlier = None if previous is None else entries(previous, self.channels, "previous")
        at_step = self._forcing(given.get("forcing"), len(batch), steps)
        parameters = {
            name: self._each(_numbers(value, name), batch, 0, f"The parameter '{name}'")
            for name, value in (given.get("parameters") or {}).items()
        }

        def start(index: int) -> Start:
            def forcing(step: int) -> Frames:
                assert at_step is not None
                frames = entries(at_step(step), channel_names(problem.forcing), "forcing")[index]
                return frames if is_traced() else limits.checked_forcing(self, frames, step)

            own = {name: column[index] for name, column in parameters.items()}
            found = Start(
                states[index],
                statics[index] if statics else None,
                earlier[index] if earlier else None,
                own,
                forcing if at_step else None,
            )
            self._require_known(found, limits, given.get("static") is not None)
            return found

        starts = list(map(start, range(count)))
        return starts, self.interval if interval is None else interval, values.shape, restore

    def _require_known(self, start: Start, limits: Limits, own_static: bool) -> None:
        problem, traced = self.problem, is_traced()
        # A stand-in has no value to check; its name is checked all the same.
        numbers = {
            name: problem.parameters.get(name, (0,))[0] if traced else torch.as_tensor(value).item()
            for name, value in start.parameters.items()
        }
        limits.require_parameters(problem, numbers, numbers, "This call")
        if traced:
            return
        solids = None
        if problem.has_solids and start.static is not None:
            solid = ~fluid_cells(start.static.read(0, np.s_[:, :, :]))[0].numpy(force=True)
            solids = Mask(self.grid.shape, solid.__getitem__)
            if own_static:
                limits.require_geometry(self, geometry_digest(solids), "static")
        limits.require_state(self, start.state, start.static, "The state")
        if start.previous is not None:
            limits.require_state(self, start.previous, start.static, "The previous frame")
        if solids is not None and self.specification.provenance.inflows is not None:
            require_inflow(self, None, start.state, start.static, solids, limits, "the state")

    def _each(self, values: Tensor, batch: torch.Size, axes: int, name: str) -> Sequence[Tensor]:
        """One for each entry of the batch, from one for all or one for each."""
        leading, own = values.shape[: values.ndim - axes], values.shape[values.ndim - axes :]
        if leading not in ((), batch):
            raise ScaleSplitError(
                f"{name} has the batch shape {tuple(leading)}, but the state has {tuple(batch)}."
            )
        return values.to(self.device).expand((*batch, *own)).reshape(-1, *own).unbind()

    def _static(self, static: Any) -> Any:
        names = self.problem.static_channels
        if static is not None and not names:
            raise ScaleSplitError("This model learned no static inputs, so it takes no static=.")
        if static is not None or not names:
            return static
        if self.load_static is None:
            raise ScaleSplitError(
                "This model has no buildings of its own on this grid; pass static= with "
                f"{', '.join(names)}."
            )
        return self.load_static()

    def _forcing(self, forcing: Any, batch_axes: int, steps: int) -> Callable[[int], Any] | None:
        """From one field for all times, one for each of the steps + 1 times, or a function."""
        names = ", ".join(channel_names(self.problem.forcing))
        if (forcing is None) == bool(names):
            raise ScaleSplitError(
                f"This model reads prescribed fields; pass forcing= with {names}."
                if names
                else "This model learned no prescribed fields, so it takes no forcing=."
            )
        if forcing is None or callable(forcing):
            return forcing
        if not isinstance(forcing, list | tuple) and np.ndim(forcing) <= batch_axes + 4:
            return lambda _: forcing
        if len(forcing) <= steps:
            raise ScaleSplitError(
                f"The forcing is needed at {steps + 1} times, the start and the end of each step, "
                f"but {len(forcing)} were given."
            )
        if "time" in getattr(forcing, "dims", ()):
            forcing = forcing.transpose("time", ...)
        return forcing.__getitem__


def require_members(model: SplitModel, members: int | None, seed: int | None) -> None:
    if (members or 1) > 1 and seed is None:
        raise ScaleSplitError("There is only one best estimate, so it has no members.")
    if (members or 1) > 1 and not model.draws:
        raise ScaleSplitError(
            "This model draws nothing at random, so all members would be the same; train one with "
            "--set closure=true."
        )


def _numbers(value: Any, name: str) -> Tensor:
    try:
        values = value if isinstance(value, Tensor) else torch.tensor(np.asarray(value, float))
    except (TypeError, ValueError):
        raise ScaleSplitError(f"The parameter '{name}' must be a number, not {value!r}.") from None
    return values.double()
