"""Measuring how much energy each band gains or loses wrongly in a long rollout.

A cascade turns an error too small to see in one step into a wrong spectrum. So a rollout is nudged
to follow the data's spectrum, whether that is steady or not, and the mean nudge becomes a constant
gain. Weather centres find their models' systematic tendency errors in this way.
"""

import functools
import itertools
import math
from collections.abc import Iterable, Iterator

import numpy as np
import torch
from jaxtyping import Float
from scipy.signal import savgol_filter
from torch import Tensor

from scalesplit.errors import DivergedError
from scalesplit.execution.limits import require_bounded
from scalesplit.execution.pairs import chains_of
from scalesplit.model.closure.closure import TINY, ByBand, Closure
from scalesplit.model.frames import Frames
from scalesplit.training.closure.steps import drawn, step_of
from scalesplit.training.extents import Extent

FEWEST_STEPS = 60
# The share of a band's miss that a step makes up for. Large eddies keep more of their own swings.
GENTLEST, FIRMEST, FIRM_FROM = 0.06, 0.2, 8
# The weight of the sum of past misses, over the square of that share.
INTEGRAL = 1.5
MOST_GAIN = 0.5
# The data's energies are smoothed over so many steps, since their swings are not the rollout's.
SMOOTHING = 41
# A rollout goes on into the next run of frames if its energies are within this factor.
ALIKE = 1.5
# Bands with less of a field's energy than this hold only rounding.
FAINT = 1e-10
BATCHES = 6


def can_balance(extent: Extent) -> bool:
    """Without a homogeneous axis, every mode holds some of the mean flow, which must not grow."""
    problem = extent.model.problem
    return any(problem.grid.periodic) and not problem.has_solids


def fit_balance(
    extent: Extent, closure: Closure, drifting: Tensor, turns: Iterable[int], seed: int
) -> int:
    """Roll out for a step each turn, and return the steps that the gains rest on.

    The bands that are `drifting` get none.
    """
    steps = zip(turns, _nudges(extent, closure, ~drifting, seed), strict=False)
    nudges = [nudge for _, nudge in steps]
    closure.balance.zero_()
    if len(nudges) < FEWEST_STEPS:
        return 0
    settled = torch.stack(nudges[len(nudges) // 4 :])
    batches = torch.stack([batch.mean(0) for batch in settled.tensor_split(BATCHES)])
    gain, variance = settled.mean(0), batches.var(0) / BATCHES
    # A gain that is no larger than its own error would only do harm.
    gain = gain / (1 + (variance / (gain**2 + TINY)) ** 2)
    # Mean flows feed on the turbulence once they are strong, so they are never amplified.
    uniform = closure.transforms(extent.model.grid, extent.workspace).bands.uniform.to(gain.device)
    closure.balance.copy_(torch.where(uniform, gain.clamp(max=0), gain))
    return len(nudges)


def _nudges(extent: Extent, closure: Closure, free: Tensor, seed: int) -> Iterator[ByBand]:
    """The gain that each step needed. They end if the rollout diverges even so."""
    model, workspace = extent.model, extent.workspace
    transforms = closure.transforms(model.grid, workspace)
    bands = transforms.bands

    def energies(frames: Frames) -> ByBand:
        """Their logarithms."""
        modes = transforms.to_modes(lambda region: closure.scaled(frames, None, None, region))
        return (closure.pooled(transforms.summed(modes, torch.square), bands) + TINY).log()

    @functools.cache
    def targets(chain: tuple[int, ...]) -> Float[Tensor, "frame channel band"]:
        frames = [step_of(extent, chain[0])[0]["state"], *(step_of(extent, r)[1] for r in chain)]
        series = torch.stack(list(map(energies, frames))).cpu().numpy()
        window = min(SMOOTHING, len(series))
        return torch.from_numpy(savgol_filter(series, window, 1, axis=0)).to(closure.balance)

    firmness = (bands.upper_edges.amax(1) / FIRM_FROM).clamp(max=1).to(closure.balance)
    rate = GENTLEST + (FIRMEST - GENTLEST) * firmness
    integral, carried = torch.zeros_like(closure.balance), dict[str, Frames]()
    latest: tuple[int, Tensor] | None = None
    steps, chains = itertools.count(), chains_of(extent.all_pairs)
    for index in itertools.cycle(np.random.default_rng(0).permutation(len(chains))):
        chain = tuple(chains[index][: 8 * SMOOTHING])
        wanted, case = targets(chain), extent.cases[chain[0]]
        moved = free & (wanted > math.log(FAINT) + wanted.amax(2, keepdim=True)).all(0)
        owed = torch.zeros_like(integral)
        if latest and latest[0] == case and _alike(latest[1], wanted[0]):
            # Going on shows what a long rollout does. The nudge across the gap is not its fault.
            owed = moved * (wanted[0] - latest[1]) / 2 / len(chain)
        else:
            carried = {}
        for row, target in zip(chain, wanted, strict=False):
            state = carried.get("state") or step_of(extent, row)[0]["state"]
            miss = moved * (target - energies(state)).clamp(-1, 1) / 2
            integral = (integral + INTEGRAL * rate**2 * miss).clamp(-MOST_GAIN, MOST_GAIN)
            closure.balance.copy_(nudge := moved * integral + rate * miss)
            carried = drawn(extent, row, carried, (seed, next(steps)))
            try:
                for region in transforms.regions:
                    require_bounded(model, carried["state"].read(0, region), 0)
            except DivergedError:
                return
            yield nudge - owed
        latest = case, wanted[-1]


def _alike(first: Tensor, second: Tensor) -> bool:
    return bool((first.logsumexp(1) - second.logsumexp(1)).abs().max() < math.log(ALIKE))
