"""Random patches for training and validation. A batch depends only on the seed and its number."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from scalesplit.execution import ranks
from scalesplit.execution.frames import Batch
from scalesplit.execution.pairs import FramePairs
from scalesplit.grid.patches import Patches
from scalesplit.grid.symmetry import IDENTITY, Symmetry
from scalesplit.model.operator import Inputs, Operator


class Example(NamedTuple):
    inputs: Inputs
    following: Batch


@dataclass(frozen=True)
class Sampler:
    operator: Operator
    steps: FramePairs
    indices: np.ndarray
    batch: int
    seed: tuple[int, ...]
    symmetries: Sequence[Symmetry] = (IDENTITY,)
    noise: float = 0.0

    @property
    def weight(self) -> float:
        """This rank's share of a batch."""
        return len(range(self.batch)[ranks.share()]) / self.batch

    def draw(self, number: int) -> Example:
        operator, steps = self.operator, self.steps
        generator = np.random.default_rng([*self.seed, 0, number])
        indices = self._picks(number)
        margin = max(operator.patch) // 2 if operator.network.halo else 0
        patches = Patches.random(operator.grid, operator.patch, self.batch, generator, margin)
        symmetry = self.symmetries[int(generator.integers(len(self.symmetries)))]
        # A rank without a share still takes part in every exchange, with a patch of weight zero.
        own = ranks.share() if self.weight else slice(1)
        indices, patches = indices[own], Patches(patches.corners[own], patches.shape)
        inputs = operator.inputs(steps, indices, patches, symmetry)
        if self.noise:
            levels = generator.uniform(-self.noise, self.noise, self.batch)[own]
            seeds = generator.integers(2**62, size=self.batch)[own]
            self._add_noise(inputs.state, levels, seeds)
        return Example(inputs, operator.cut(steps.state, steps.ends[indices], patches, symmetry))

    def _add_noise(self, state: Batch, levels: np.ndarray, seeds: np.ndarray) -> None:
        """Learning to remove noise is learning to damp the errors that pile up in a rollout."""
        scale, source = self.operator.normalization.change.scale, torch.Generator(state.device)
        for patch, level, seed in zip(state, levels.tolist(), seeds.tolist(), strict=True):
            if level > 0:
                source.manual_seed(seed)
                noise = torch.randn(patch.shape, generator=source, device=state.device)
                patch.addcmul_(noise, scale, value=level)

    def _picks(self, number: int) -> np.ndarray:
        """Every pair comes up once a round, in an order that changes each round."""
        rounds, places = np.divmod(number * self.batch + np.arange(self.batch), len(self.indices))
        orders = [
            np.random.default_rng([*self.seed, 1, round_number]).permutation(self.indices)
            for round_number in range(rounds[0], rounds[-1] + 1)
        ]
        return np.stack(orders)[rounds - rounds[0], places]
