"""How far a flow moves in one step."""

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from scalesplit.execution.pairs import FramePairs
from scalesplit.training.survey.samples import Samples, random_patches, spread_over

SAMPLES = 96
SIDE = 20


def travel(steps: FramePairs, indices: np.ndarray) -> float:
    """The distance in cells over which the flow differs as much as it does over one step.

    It needs no velocity field and no units.
    """
    rows, patches = spread_over(indices, SAMPLES), random_patches(steps.state.grid, SIDE, SAMPLES)
    state, following = (
        frames.cut(rows, patches).cpu().double() for frames in (steps.state, steps.target)
    )
    in_time = (following - state).square().mean((0, 2, 3, 4))
    moving = in_time > 0
    distances = range(1, max(max(state.shape[2:]) // 2, 2))
    in_space = torch.stack([_structure(state, distance) for distance in distances], 1)
    rising = np.maximum.accumulate(in_space[moving].sqrt().numpy(), axis=1)
    per_channel = [
        np.interp(target, [0, *curve], [0, *distances])
        for target, curve in zip(in_time[moving].sqrt().tolist(), rising, strict=True)
    ]
    return float(np.median(per_channel)) if per_channel else 0.0


def _structure(state: Samples, distance: int) -> Float[Tensor, " channel"]:
    """The mean squared difference at a distance, over the axes that are long enough."""
    squares = [
        (state.narrow(axis, distance, size - distance) - state.narrow(axis, 0, size - distance))
        .square()
        .mean((0, 2, 3, 4))
        for axis, size in enumerate(state.shape[2:], start=2)
        if size > distance
    ]
    return torch.stack(squares).mean(0)
