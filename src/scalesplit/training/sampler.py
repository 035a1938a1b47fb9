"""Random patches for training and validation. A batch depends only on the seed and its number."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from scalesplit.execution import ranks
from scalesplit.execution.pairs import FramePairs
from scalesplit.grid.patches import Patches
from scalesplit.grid.symmetry import IDENTITY, Symmetry
from scalesplit.model.frames import Batch
from scalesplit.model.inputs import Inputs
from scalesplit.model.operator import Operator


class Example(NamedTuple):
    inputs: Inputs
    following: Batch


@dataclass(frozen=True)
class Sampler:
    """Draws from the rows `indices` of pairs that lie on the operator's grid."""

    operator: Operator
    pairs: FramePairs
    indices: np.ndarray
    batch: int
    seed: tuple[int, ...]
    symmetries: Sequence[Symmetry] = (IDENTITY,)
    noise: float = 0.0
    # Whether each patch comes as two members of an ensemble.
    draws: bool = False

    @property
    def weight(self) -> float:
        """This rank's share of a batch."""
        return len(range(self.batch)[ranks.share()]) / self.batch

    def draw(self, number: int) -> Example:
        operator = self.operator
        generator = np.random.default_rng([*self.seed, 0, number])
        rows = self._rows(number)
        margin = max(operator.patch) // 2 if operator.network.halo else 0
        fold = operator.settings.network.fold if operator.network.halo else 1
        patches = Patches.random(operator.grid, operator.patch, self.batch, generator, margin, fold)
        symmetry = self.symmetries[int(generator.integers(len(self.symmetries)))]
        # A rank without a share still takes part in every exchange, with a patch of weight zero.
        own = ranks.share() if self.weight else slice(1)
        rows, patches = rows[own], Patches(patches.corners[own], patches.shape)
        inputs = operator.cut(self.pairs.inputs, rows, patches, symmetry)
        if self.noise:
            levels = generator.uniform(-self.noise, self.noise, self.batch)[own]
            seeds = generator.integers(2**62, size=self.batch)[own]
            self._add_noise(inputs, levels, seeds)
        example = Example(inputs, operator.turned(self.pairs.target.cut(rows, patches), symmetry))
        if not self.draws:
            return example
        # Each patch twice, with other noise, for a score that compares two members.
        example = tree_map_only(Tensor, lambda values: torch.cat([values, values]), example)
        members = generator.integers(2**62, size=(2, self.batch))[:, own].ravel().tolist()
        shape = example.inputs["noise"].shape[1], *inputs["state"].shape[2:]
        drawn = [
            torch.randn(shape, generator=torch.Generator().manual_seed(seed)) for seed in members
        ]
        example.inputs["noise"] = torch.stack(drawn).to(operator.device, non_blocking=True)
        return example

    def _add_noise(self, inputs: Inputs, levels: np.ndarray, seeds: np.ndarray) -> None:
        """Learning to remove noise is learning to damp the errors that pile up in a rollout."""
        state, scale = inputs["state"], self.operator.normalization.change.scale
        source = torch.Generator(state.device)
        for patch, (level, seed) in enumerate(zip(levels.tolist(), seeds.tolist(), strict=True)):
            if level > 0:
                source.manual_seed(seed)
                noise = torch.randn(state.shape[1:], generator=source, device=state.device)
                # A rollout's errors last, so the earlier frame has them too.
                for name in inputs.keys() & {"state", "previous"}:
                    inputs[name][patch].addcmul_(noise, scale, value=level)

    def _rows(self, number: int) -> np.ndarray:
        """Every pair comes up once a round, in an order that changes each round."""
        rounds, places = np.divmod(number * self.batch + np.arange(self.batch), len(self.indices))
        orders = [
            np.random.default_rng([*self.seed, 1, round_number]).permutation(self.indices)
            for round_number in range(rounds[0], rounds[-1] + 1)
        ]
        return np.stack(orders)[rounds - rounds[0], places]


def sampler_for(samplers: Sequence[Sampler], number: int) -> Sampler:
    """Whose turn batch `number` is. Each extent has a sampler, and turns by its share of pairs."""
    ends = np.cumsum([len(sampler.indices) for sampler in samplers])
    # Multiples of the golden ratio fill the unit interval evenly.
    return samplers[np.searchsorted(ends, number * 0.6180339887498949 % 1 * ends[-1], "right")]
