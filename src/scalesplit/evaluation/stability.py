"""Whether a rollout keeps the simulation's level of activity after it has lost its details."""

from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from scalesplit.evaluation.driver import PERSISTENCE, SIMULATION, SURROGATE, RolloutStep
from scalesplit.evaluation.errors import compare
from scalesplit.execution.workspace import Workspace
from scalesplit.model.frames import Frames

# A level has drifted once it lies this factor outside all that the simulation showed.
LEVELS = {"standard deviation": 1.5, "change per step": 2.0}


class Drift(NamedTuple):
    """The first level to leave the simulation's range."""

    step: int
    level: str
    channel: int
    # To the simulation's mean, at the last step.
    final_ratio: float


class Stability:
    """Follows each channel's spread in space, and its root-mean-square change over a step."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.diverged_at: int | None = None
        self.levels: dict[str, list[Float[Tensor, "level channel"]]] = {
            SIMULATION: [],
            SURROGATE: [],
        }
        self._previous: dict[str, Frames] = {}

    def add(self, moment: RolloutStep) -> None:
        if SURROGATE not in moment.predictions:
            self.diverged_at = self.diverged_at or moment.step
        current = {SIMULATION: moment.truth, SURROGATE: moment.predictions.get(SURROGATE)}
        for source, frames in current.items():
            previous = self._previous.pop(source, moment.predictions[PERSISTENCE])
            if frames is not None:
                sums = compare({source: previous}, frames, moment.solids, self.workspace)[source]
                squares = torch.stack([sums.variances[1], sums.error / sums.cells])
                self.levels[source].append(squares.sqrt())
                self._previous[source] = frames

    def close(self) -> None:
        """Let go of the last frames."""
        self._previous.clear()

    def ratios(self, source: str) -> Float[np.ndarray, "step level channel"]:
        """To the simulation's mean; NaN for a channel that the simulation keeps constant."""
        mean = torch.stack(self.levels[SIMULATION]).mean(0).numpy()
        levels = np.reshape([row.numpy() for row in self.levels[source]], (-1, *mean.shape))
        return levels / np.where(mean > 0, mean, np.nan)

    def drift(self) -> Drift | None:
        ours, theirs = self.ratios(SURROGATE), self.ratios(SIMULATION)
        factors = np.array(list(LEVELS.values()))[:, None]
        outside = (ours > factors * theirs.max(0)) | (ours < theirs.min(0) / factors)
        if not outside.any():
            return None
        step, level, channel = np.argwhere(outside)[0].tolist()
        return Drift(step + 1, list(LEVELS)[level], channel, float(ours[-1, level, channel]))
