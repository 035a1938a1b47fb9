"""Which of its grid's symmetries a flow has."""

import math
from collections.abc import Sequence

import numpy as np
import torch

from scalesplit.execution.pairs import FramePairs
from scalesplit.grid.symmetry import IDENTITY, Symmetry, generated, grid_symmetries
from scalesplit.model.frames import Rows
from scalesplit.training.survey.dynamics import dynamics
from scalesplit.training.survey.evidence import STRETCHES, Misfit, Ranks, fields_of, to_unit_size
from scalesplit.training.survey.samples import random_patches, spread_over
from scalesplit.training.survey.states import Profiles, moments

SAMPLES = 4 * STRETCHES
# The side of a patch: for up to so many channels, and for more.
SIDE, FEW_CHANNELS, SMALL_SIDE = 32, 12, 20
# Profiles are taken over whole frames: as many as hold so many cells, and at least one.
PROFILE_CELLS = 2**21
# The moments grow with the square of the channels; with more, no symmetry is assumed.
MOST_CHANNELS = 64
FEWEST_POINTS = 4


def data_symmetries(
    steps: FramePairs, indices: Rows, ranks: Ranks, forcing_ranks: Ranks = ()
) -> list[Symmetry]:
    """The largest group that the grid allows and that these steps do not contradict."""
    grid = steps.state.grid
    channels = sum(3**rank for rank in (*ranks, *forcing_ranks))
    if channels > MOST_CHANNELS or min(grid.shape) < FEWEST_POINTS:
        return [IDENTITY]
    allowed = grid_symmetries(grid, mirror_walls=True)
    tests = _evidence(steps, indices, ranks, forcing_ranks, allowed)
    misfits = {symmetry: np.max([test(symmetry) for test in tests]) for symmetry in allowed}
    # True symmetries form a group. Judged one by one, noise would admit some and not their twins.
    group = {IDENTITY}
    for symmetry in sorted(allowed, key=misfits.__getitem__):
        if symmetry not in group and misfits[symmetry] <= 1:
            larger = generated(group | {symmetry})
            if all(misfits.get(member, math.inf) <= 1 for member in larger):
                group = larger
    return [symmetry for symmetry in allowed if symmetry in group]


def _evidence(
    steps: FramePairs, indices: Rows, changing: Ranks, forced: Ranks, allowed: Sequence[Symmetry]
) -> list[Misfit]:
    grid, ranks = steps.state.grid, (*changing, *forced)
    side = SIDE if sum(3**rank for rank in ranks) <= FEW_CHANNELS else SMALL_SIDE
    rows, patches = spread_over(indices, SAMPLES), random_patches(grid, side, SAMPLES)
    # Each patch near one wall has a twin near the other, so that neither wall counts for more.
    across = Symmetry(signs=tuple(1 if periodic else -1 for periodic in grid.periodic))
    patches.corners[1::2] = across.turn_patches(patches, grid).corners[::2]
    count = min(max(PROFILE_CELLS // math.prod(grid.shape), 1), len(indices))
    ends = [(steps.state, steps.target, changing)]
    if forced:
        ends.append((steps.inputs["forcing"], steps.inputs["next_forcing"], forced))
    tests: list[Misfit] = []
    middles: list[torch.Tensor] = []
    changes: list[torch.Tensor] = []
    for start, end, own in ends:
        tests.append(Profiles(start, spread_over(indices, count), own).misfit)
        before, after = (frames.cut(rows, patches).cpu() for frames in (start, end))
        changes += fields_of(after - before, own)
        # A scalar's mean is the same in every orientation, and would drown the rest.
        middles += [
            field - field.mean() if rank == 0 else field
            for rank, field in zip(own, fields_of(before.add_(after), own), strict=True)
        ]
    middle, change = (
        torch.cat([to_unit_size(field).float() for field in fields], 1)
        for fields in (middles, changes[: len(changing)])
    )
    return [
        *tests,
        moments(middle, ranks, grid),
        dynamics(middle, change, ranks, changing, grid, patches, allowed),
    ]
