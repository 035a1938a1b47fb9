"""Random streams for the solvers."""

from collections.abc import Mapping

import numpy as np
import torch


def trajectory_generator(seed: int, index: int) -> torch.Generator:
    """A CPU generator that no other pair of seed and trajectory shares, as seed + index would."""
    (state,) = np.random.SeedSequence([seed, index]).generate_state(1)
    return torch.Generator().manual_seed(int(state))


def case_seed(seed: int, parameters: Mapping[str, float]) -> int:
    """Cases that began alike would share their large eddies, and one would give another away."""
    if not parameters:
        return seed
    words = repr(sorted(parameters.items())).encode()
    return int(np.random.SeedSequence([seed, *words]).generate_state(1)[0])
