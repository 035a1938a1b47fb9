"""Whether an ensemble's spread is as large as the error of its mean."""

import collections

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from scalesplit.errors import DivergedError
from scalesplit.evaluation.driver import PERSISTENCE, RolloutStep
from scalesplit.evaluation.errors import fluid_in
from scalesplit.execution.rollout import Start, rollout
from scalesplit.execution.workspace import Workspace

MEMBERS = 4


class Ensemble:
    """Rolls members out beside each scored rollout."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.diverged_at: int | None = None
        self._squares: dict[int, list[Tensor]] = collections.defaultdict(list)
        self._starts: list[Start] = []

    @torch.no_grad()
    def add(self, step: RolloutStep) -> None:
        assert step.truth is not None
        if step.step == 1:
            first = step.given.recalled(step.model, self.workspace)
            self._starts = [first.drawing(0, member) for member in range(MEMBERS)]
        try:
            self._starts = [
                start.advanced(
                    step.model, *rollout(step.model, start, [step.interval], self.workspace)
                )
                for start in self._starts
            ]
        except DivergedError:
            self._starts, self.diverged_at = [], min(step.step, self.diverged_at or step.step)
        if not self._starts:
            return
        squares = torch.zeros(2, step.truth.channels, dtype=torch.float64)
        for region in self.workspace.regions(step.truth.grid, MEMBERS * step.truth.channels):
            truth = step.truth.read(0, region).cpu()
            errors = torch.stack([one.state.read(0, region).cpu() - truth for one in self._starts])
            fluid = fluid_in(step.solids, region, errors.device)
            errors = (errors.flatten(2) if fluid is None else errors[..., fluid]).double()
            mean = errors.mean(0)
            squares[0] += (errors - mean).square_().sum((0, 2))
            squares[1] += mean.square_().sum(1)
        # The mean of few members errs by more than their spread, even where that is right.
        squares[0] *= (MEMBERS + 1) / MEMBERS / (MEMBERS - 1)
        sums = step.errors[PERSISTENCE]
        variance = sums.variances[1] * sums.cells
        self._squares[step.step].append(torch.where(variance > 0, squares / variance, torch.nan))

    def spread_and_error(self) -> Float[np.ndarray, "2 step"]:
        """Root mean squares over the channels, each in units of its standard deviation."""
        rows = [torch.stack(one).nanmean((0, 2)).sqrt().tolist() for one in self._squares.values()]
        return np.reshape(rows, (-1, 2)).T
