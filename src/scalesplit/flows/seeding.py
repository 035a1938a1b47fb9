"""Random streams for the solvers."""

import numpy as np
import torch


def trajectory_generator(seed: int, index: int) -> torch.Generator:
    """A CPU generator that no other pair of seed and trajectory shares, as seed + index would."""
    (state,) = np.random.SeedSequence([seed, index]).generate_state(1)
    return torch.Generator().manual_seed(int(state))
