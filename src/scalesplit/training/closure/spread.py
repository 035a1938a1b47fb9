"""Sizing the noise so that an ensemble's spread is as large as the error of its mean."""

from collections.abc import Iterable

import torch
from jaxtyping import Float
from torch import Tensor

from scalesplit.data.constraints.kinds import Constraints
from scalesplit.execution.keeping import keeping
from scalesplit.execution.pairs import chains_of
from scalesplit.model.closure.closure import TINY, Closure
from scalesplit.model.frames import Frames
from scalesplit.training.closure.steps import drawn, step_of
from scalesplit.training.extents import Extent

# The steps after which a spread is compared, and the fewest that show how it grows.
LEAD, LEAST_LEAD = 12, 4
MOST_STARTS = 6
# By then, about this share of the spread's variance stems from the slow modes' noise.
SLOW_SHARE = 0.8
# Of the divergence in one step; over many it grows further.
GROWTH = 1.5
MOST_INFLATION, MOST_LOSS = 2.5, 3.0


def keep_divergence_small(extent: Extent, closure: Closure) -> None:
    """One that is not imposed is removed from random steps, if they have more than the data."""
    model, state = extent.model, step_of(extent, 0)[0]["state"]
    nearly = tuple(each for each in model.specification.constraints.divergences if not each.held)
    if nearly:
        frame = drawn(extent, 0, {}, (0,))["state"]
        found = keeping(model, frame, state, constraints=Constraints(divergences=nearly))
        grown = [each.value > GROWTH * each.data for each in found if each.kind == "divergence"]
        closure.projects.fill_(any(grown))


def make_up_for_constraints(extent: Extent, closure: Closure, wanted: Tensor) -> None:
    """Walls, solids and the projection take some of the noise away; two draws show how much.

    `wanted` is each channel's sum of squares.
    """
    exponent = closure.exponent.clone()
    # At the usual activity, whatever this frame's is.
    closure.exponent.zero_()
    one, other = (drawn(extent, 0, {}, (member,))["state"] for member in range(2))
    closure.exponent.copy_(exponent)
    found = closure.pooling @ _products(extent, closure, 0, (one, other), (one, other)) / 2
    ratio = closure.pooling @ wanted.float() / found.clamp(min=TINY)
    closure.deviation *= ratio.clamp(1, MOST_LOSS).sqrt()[:, None]


def inflate(extent: Extent, closure: Closure, counts: Tensor, turns: Iterable[int]) -> None:
    """The networks' errors grow faster than random ones of their size, since they are systematic.

    Two members roll out from validation frames, once for each turn. The slow noise is then raised
    until the first step's spread is as much too large as the last one's is too small.
    """
    chains, trained = chains_of(extent.all_pairs), len(extent.pairs)
    lead = min(LEAD, max(map(len, chains)))
    windows = [
        chain[end - lead : end] for chain in chains for end in range(len(chain), lead - 1, -4)
    ]
    windows.sort(key=lambda rows: -sum(row >= trained for row in rows))
    sums = torch.zeros(2, 2, device=counts.device)
    for turn, rows in zip(turns, windows if lead >= LEAST_LEAD else [], strict=False):
        members: list[dict[str, Frames]] = [{}, {}]
        for step, row in enumerate(rows):
            members = [
                drawn(extent, row, own, (turn, member, step)) for member, own in enumerate(members)
            ]
            if step in (0, lead - 1):
                (one, other), truth = (own["state"] for own in members), step_of(extent, row)[1]
                spread = _products(extent, closure, row, (one, other), (one, other)).sum() / 2
                # The product of two members' errors is free of their spread.
                error = _products(extent, closure, row, (one, truth), (other, truth)).sum()
                sums[min(step, 1)] += torch.stack([spread, error])
    if not (sums > 0).all() or not sums.isfinite().all():
        return
    is_slow = closure.transforms(extent.model.grid, extent.workspace).bands.slow.to(counts.device)
    variances = (closure.deviation**2 * counts).sum(0)
    shares = torch.stack([variances[is_slow].sum() / variances.sum(), sums.new_tensor(SLOW_SHARE)])
    factors = torch.linspace(1, MOST_INFLATION, 61, device=counts.device)
    ratios = sums[:, 0] / sums[:, 1] * (1 + shares * (factors[:, None] ** 2 - 1))
    closure.deviation[:, is_slow] *= factors[ratios.log().sum(1).abs().argmin()]


def _products(
    extent: Extent, closure: Closure, row: int, *differences: tuple[Frames, Frames]
) -> Float[Tensor, " channel"]:
    """The sum over all cells of the product of two differences between frames."""
    static, model = step_of(extent, row)[0].get("static"), extent.model
    sums = []
    for region in extent.workspace.regions(model.grid, len(model.channels)):
        first, second = (closure.scaled(*pair, static, region) for pair in differences)
        sums.append((first * second).sum((1, 2, 3)))
    return torch.stack(sums).sum(0)
