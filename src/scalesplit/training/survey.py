"""What sample patches say about a flow: how far it moves in a step, and its symmetries."""

from collections.abc import Iterable

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from scalesplit.execution.pairs import FramePairs
from scalesplit.grid.patches import Patches
from scalesplit.grid.symmetry import IDENTITY, Symmetry, generated, grid_symmetries

SAMPLES = 96
SIDE = 20
# The moments grow with the square of the channels; with more, no symmetry is assumed.
MOST_CHANNELS = 24
# How far moments may lie from symmetric ones, in units of correlation. Those of the state itself
# belong to a few large eddies, and so are far noisier than those of its differences.
STATE_TOLERANCE = 0.45
DIFFERENCE_TOLERANCE = 0.12

Samples = Float[Tensor, "sample channel x y z"]


def travel(steps: FramePairs, indices: np.ndarray) -> float:
    """The distance in cells over which the flow differs as much as it does over one step.

    It needs no velocity field and no units.
    """
    state, change = _samples(steps, indices)
    in_time = change.square().mean((0, 2, 3, 4))
    moving = in_time > 0
    distances = range(1, max(max(state.shape[2:]) // 2, 2))
    in_space = torch.stack([_structure(state, distance) for distance in distances], 1)
    rising = np.maximum.accumulate(in_space[moving].sqrt().numpy(), axis=1)
    per_channel = [
        np.interp(target, [0, *curve], [0, *distances])
        for target, curve in zip(in_time[moving].sqrt().tolist(), rising, strict=True)
    ]
    return float(np.median(per_channel)) if per_channel else 0.0


def data_symmetries(
    steps: FramePairs, indices: np.ndarray, ranks: tuple[int, ...]
) -> list[Symmetry]:
    """The grid's symmetries that leave the flow's moments as they are.

    The moments join the state, its gradient and its change, so they show a mean wind or field,
    gravity, rotation, and a vector that mirrors like vorticity.
    """
    if steps.state.channels > MOST_CHANNELS:
        return [IDENTITY]
    state, change = _samples(steps, indices)
    channels = state.shape[1]
    gradient = torch.stack(torch.gradient(state, dim=(2, 3, 4)), 2).flatten(1, 2)
    values = torch.cat([torch.ones_like(state[:, :1]), state, change, gradient], 1)
    values = values[..., ::2, ::2, ::2].transpose(0, 1).flatten(1)
    all_ranks = (0, *ranks, *ranks, *(rank + 1 for rank in ranks))
    for index, part in enumerate(values.split([3**rank for rank in all_ranks])[1:]):
        # A scalar's mean is the same in every orientation, and would drown the rest.
        if all_ranks[index + 1] == 0:
            part -= part.mean()
        part /= part.square().mean().sqrt().clamp(min=torch.finfo(part.dtype).tiny)
    moments = (values @ values.T / values.shape[1]).numpy()
    tolerance = np.full(moments.shape, DIFFERENCE_TOLERANCE)
    tolerance[: 1 + channels, : 1 + channels] = STATE_TOLERANCE

    allowed = grid_symmetries(steps.state.grid)
    matrices = {symmetry: symmetry.channel_matrix(all_ranks) for symmetry in allowed}

    def misfit(group: Iterable[Symmetry]) -> float:
        mean = np.mean([matrices[member] @ moments @ matrices[member].T for member in group], 0)
        return float(np.max(np.abs(mean - moments) / tolerance))

    # True symmetries form a group. Judged one by one, noise would admit some and not their twins.
    group = {IDENTITY}
    for symmetry in sorted(allowed, key=lambda symmetry: misfit([symmetry])):
        if symmetry not in group and misfit(larger := generated(group | {symmetry})) <= 1:
            group = larger
    return [symmetry for symmetry in allowed if symmetry in group]


def _samples(steps: FramePairs, indices: np.ndarray) -> tuple[Samples, Samples]:
    generator = np.random.default_rng(0)
    x, y, z = (min(size, SIDE) for size in steps.state.grid.shape)
    chosen = indices[np.linspace(0, len(indices) - 1, SAMPLES).round().astype(int)]
    patches = Patches.random(steps.state.grid, (x, y, z), SAMPLES, generator)
    state, following = (
        frames.cut(chosen, patches).cpu().double() for frames in (steps.state, steps.target)
    )
    return state, following - state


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
