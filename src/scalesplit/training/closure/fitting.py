"""The last part of a run: fitting the closure, in the steps and the time that it is given."""

import itertools
from collections.abc import Iterator

import torch

from scalesplit.model.closure.closure import Closure
from scalesplit.progress import note, track
from scalesplit.training.closure import balance, residuals, spread
from scalesplit.training.closure.locality import fit_locality
from scalesplit.training.closure.steps import step_of
from scalesplit.training.closure.stirring import find_stirring
from scalesplit.training.extents import Extent
from scalesplit.training.records import Clock

# Three pairs in a row are the fewest that show every term.
FEWEST_PAIRS, MOST_PAIRS = 3, 200
# Of the steps and of the time, where a balance is to be measured too; it gets the rest.
RESIDUAL_SHARE, SPREAD_SHARE = 0.2, 0.15


@torch.no_grad()
def fit_closure(extent: Extent, steps: int, deadline: float, clock: Clock, seed: int) -> None:
    """`deadline` is a reading of the clock."""
    model, began = extent.model, clock()
    closure = _in_units(extent)
    transforms = closure.transforms(model.grid, extent.workspace)
    bands = transforms.bands
    counts = torch.stack(
        [bands.of(box).bincount(minlength=bands.count) for box in transforms.regions]
    )
    counts = counts.sum(0).clamp(min=1).to(model.device)

    def turns(title: str, count: int, share: float, fewest: int = 0) -> Iterator[int]:
        """So many, unless this share of the whole time runs out."""
        until = min(clock() + share * (deadline - began), deadline)
        counted = track(range(count), f"Closure: {title}", count)
        return itertools.takewhile(lambda turn: turn < fewest or clock() < until, counted)

    balances = balance.can_balance(extent)
    whole = 1 if balances else RESIDUAL_SHARE + SPREAD_SHARE
    share = RESIDUAL_SHARE / whole
    pairs = min(max(round(share * steps), FEWEST_PAIRS), MOST_PAIRS, len(extent.all_pairs))
    found = residuals.measure_residuals(extent, closure, pairs)
    allowed = turns("residuals", pairs, share, FEWEST_PAIRS)
    measured = [one for _, one in zip(allowed, found, strict=False)]
    residuals.fit_residuals(closure, measured, bands, counts, len(extent.pairs))
    find_stirring(closure, measured, bands)
    fit_locality(extent, closure, [one.row for one in measured[:: residuals.RUN][:3]])
    spread.keep_divergence_small(extent, closure)
    spread.make_up_for_constraints(extent, closure, (closure.deviation**2 * counts).sum(1))

    share = SPREAD_SHARE / whole
    # An ensemble cannot be cut short, so it is begun only if it costs less than the pairs did.
    starts = int(min(share * steps, len(measured)) / (2 * spread.LEAD))
    spread.inflate(extent, closure, counts, turns("spread", min(starts, spread.MOST_STARTS), share))

    summary = f"Closure: fitted to {len(measured)} pairs"
    if balances:
        allowed = turns("balance", round((1 - RESIDUAL_SHARE - SPREAD_SHARE) * steps), 1)
        drifting = residuals.drifting_means(measured, bands)
        rolled = balance.fit_balance(extent, closure, drifting, allowed, seed)
        summary += f" and a rollout of {rolled:,} steps" if rolled else ", but to no long rollout"
    note(f"{summary}.")
    if closure.stirred.any():
        note("The data conserve the energy of their largest scales, and so will rollouts.")


def _in_units(extent: Extent) -> Closure:
    """The model's closure, with the data's scales and nothing left of an earlier fit."""
    model, closure = extent.model, extent.model.closure
    assert closure is not None
    closure.load_state_dict(Closure(closure.problem).state_dict())
    scaling = model.operators[-1].normalization.state
    closure.centre.copy_(scaling.mean)
    variances = closure.pooling.double() @ scaling.scale.flatten().double().square()
    closure.scale.copy_(variances.sqrt().view_as(closure.scale) * (scaling.scale > 0))
    ends = [step_of(extent, row)[1] for row in {0, len(extent.pairs) - 1}]
    transforms = closure.transforms(model.grid, extent.workspace)
    closure.cutoffs.copy_(torch.tensor(residuals.find_cutoffs(closure, ends, transforms)))
    return closure
