"""Random patches for training and validation. A batch depends only on the seed and its number."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from scalesplit.grid.patches import Patches
from scalesplit.grid.symmetry import IDENTITY, Symmetry
from scalesplit.surrogate.frames import Batch
from scalesplit.surrogate.operator import Inputs, Operator
from scalesplit.surrogate.steps import Steps


class Example(NamedTuple):
    inputs: Inputs
    following: Batch


@dataclass(frozen=True)
class Sampler:
    operator: Operator
    steps: Steps
    picks: np.ndarray
    batch: int
    seed: tuple[int, ...]
    symmetries: Sequence[Symmetry] = (IDENTITY,)

    def draw(self, number: int) -> Example:
        operator, steps = self.operator, self.steps
        generator = np.random.default_rng([*self.seed, 0, number])
        picks = self._picks(number)
        patches = Patches.random(operator.grid, operator.patch, self.batch, generator)
        symmetry = self.symmetries[generator.integers(len(self.symmetries))]
        return Example(
            operator.inputs(steps, picks, patches, symmetry),
            operator.cut(steps.state, steps.ends[picks], patches, symmetry),
        )

    def _picks(self, number: int) -> np.ndarray:
        """Every pair comes up once a round, in an order that changes each round."""
        rounds, places = np.divmod(number * self.batch + np.arange(self.batch), len(self.picks))
        orders = [
            np.random.default_rng([*self.seed, 1, round_number]).permutation(self.picks)
            for round_number in range(rounds[0], rounds[-1] + 1)
        ]
        return np.stack(orders)[rounds - rounds[0], places]
