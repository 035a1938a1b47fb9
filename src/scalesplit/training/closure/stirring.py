"""Finding the range of wavenumbers whose energy the solver's forcing conserves."""

from collections.abc import Sequence

import torch

from scalesplit.model.closure.bands import Bands
from scalesplit.model.closure.closure import TINY, Closure
from scalesplit.model.closure.stirring import squared_waves
from scalesplit.model.closure.transforms import band_sums
from scalesplit.training.closure.residuals import TREND, Residual

FEWEST_PAIRS = 8
# The energy's scatter over the data, as a share of it.
CONSTANT = 0.003
# Its change in a step, as a share of what its modes' changes would add up to by chance.
CANCELLING = 0.05
# Of a field's slow energy.
LEAST_SHARE = 0.05


def find_stirring(closure: Closure, residuals: Sequence[Residual], bands: Bands) -> None:
    closure.stirred.zero_()
    problem = closure.problem
    if len(residuals) < FEWEST_PAIRS or problem.has_solids or not all(problem.grid.periodic):
        return
    squares = (
        squared_waves(bands, bands.corner).flatten().round(decimals=6).to(closure.stirred.device)
    )
    radii, places = squares.unique(return_inverse=True)

    def sums(one: Residual) -> torch.Tensor:
        energy = (one.forecast + one.residual).double() ** 2
        change = energy - (one.forecast - one.change).double() ** 2
        own = band_sums(torch.stack([energy, change, change**2]), places, len(radii))
        return (closure.pooling.double() @ own).cumsum(2)

    below = torch.stack(list(map(sums, residuals)), 2)
    edges = torch.cat([(radii[1:] + radii[:-1]) / 2, radii[-1:]])
    # Every range that leaves the mean out.
    first, last = torch.triu_indices(len(radii), len(radii), 1, device=radii.device)
    for channel, own in enumerate(below.unbind(1)):
        energy, change, chance = own[..., last] - own[..., first]
        cancelling = (change.square().sum(0) / chance.sum(0).clamp(min=TINY)).sqrt()
        holds = (
            (energy.std(0) < CONSTANT * energy.mean(0))
            & (energy.mean(0) > LEAST_SHARE * own[0, :, -1].mean())
            & (change.sum(0).abs() < TREND * change.abs().sum(0))
            & (cancelling < CANCELLING)
        )
        if holds.any():
            best = torch.where(holds, cancelling, torch.inf).argmin()
            closure.stirred[:, channel] = edges[torch.stack([first[best], last[best]])]
