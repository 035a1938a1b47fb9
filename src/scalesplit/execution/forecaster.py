"""Stepping a field forward: all that is the same whatever makes the step."""

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from scalesplit.errors import ScaleSplitError
from scalesplit.execution.frames import Frames, HeldFrames, Values
from scalesplit.execution.pairs import FramePairs
from scalesplit.execution.workspace import Workspace
from scalesplit.memory import Budget
from scalesplit.model.specification import Specification

Array = TypeVar("Array", np.ndarray, Tensor)


class Forecaster(nn.Module):
    """Advances a (channel, x, y, z) field in physical units by one time step."""

    def __init__(self, specification: Specification) -> None:
        super().__init__()
        self.specification = specification
        self.problem = problem = specification.problem
        self.grid, self.channels, self.interval = problem.grid, problem.channels, problem.interval
        # Supplies the training data's static inputs, if they were the same throughout.
        self.load_static: Callable[[], Tensor] | None = None

    @property
    def device(self) -> torch.device:
        raise NotImplementedError

    def advance(self, step: FramePairs, following: Frames, workspace: Workspace) -> None:
        """Predict a single step into row 0 of `following`."""
        raise NotImplementedError

    def require_bounded(self, values: Values, step: int) -> None:
        """Raise `DivergedError` for a frame that has blown up."""
        raise NotImplementedError

    def forward(
        self, state: Values, *, static: Values | None = None, interval: float | None = None
    ) -> Values:
        """One differentiable step. `interval` is for models trained on uneven intervals."""
        interval = self.interval if interval is None else interval
        self.problem.require_interval(interval, "This call")
        step = FramePairs(
            self._held(state, self.channels), self._static(static), np.array([interval])
        )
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
