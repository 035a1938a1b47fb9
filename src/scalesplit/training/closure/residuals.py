"""Measuring what the networks miss in one step, and fitting the closure's terms to it."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from scalesplit.data.constraints.means import has_closed_domain
from scalesplit.execution.pairs import chains_of
from scalesplit.model.closure.bands import NYQUIST, Bands, frequencies
from scalesplit.model.closure.closure import TINY, Closure, Slow
from scalesplit.model.closure.transforms import Transforms, band_sums
from scalesplit.model.frames import Frames
from scalesplit.training.closure.steps import forecast_of
from scalesplit.training.extents import Extent

# Pairs are measured in runs of so many, which show how a residual lingers.
RUN = 12
# About so many pairs in a row count as one sample of it.
LINGERING = 6
# Frequencies with less of a channel's variance than this hold only rounding.
EMPTY = 1e-11
# The noise follows the flow's activity once the logarithm of that varies by more than this.
STEADY_ACTIVITY = 0.3
# So that what the closure remembers always fades.
MOST_REFLECTION = 0.99
MOST_OVERFITTING = 4.0
# A mean drifts if its net change is more than this share of its ups and downs.
TREND = 0.5
# Otherwise it wobbles if it stays within this share of the field's spread. A step then keeps no
# more of it than this.
WOBBLE, MOST_KEPT = 0.05, 0.97


class Residual(NamedTuple):
    """Of one pair, in the closure's units."""

    row: int
    # Whether the pair measured before this one ends where this one starts.
    follows: bool
    # Sums over bands of residual², residual × forecast and forecast².
    products: Float[Tensor, "3 channel band"]
    # The slow modes.
    residual: Slow
    forecast: Slow
    change: Slow
    activity: Float[Tensor, " channel"]


def find_cutoffs(closure: Closure, frames: Sequence[Frames], transforms: Transforms) -> list[float]:
    """The highest frequency of any channel along each axis; a spectral solver has none above it."""
    cutoffs, grid = [], transforms.grid
    for axis, matrix in enumerate(transforms.bases):
        if not grid.periodic[axis] or closure.problem.has_solids:
            cutoffs.append(NYQUIST)
            continue
        power = torch.zeros(len(closure.scale), len(matrix), device=matrix.device)
        for each, region in itertools.product(frames, transforms.pencils.bundles(axis, grid)):
            lines = closure.scaled(each, None, None, region)
            power += (lines.movedim(axis + 1, -1) @ matrix.T).square().sum((1, 2))
        held = (power > EMPTY * power.sum(1, keepdim=True)).any(0).cpu().numpy()
        highest = frequencies(len(matrix), True)[held].max(initial=0)
        cutoffs.append(highest + 0.5 / len(matrix))
    return cutoffs


def measure_residuals(extent: Extent, closure: Closure, most: int) -> Iterator[Residual]:
    """Of runs of pairs from all over the data, in an order that may be cut short anywhere."""
    length = min(max(most // 3, 3), RUN)
    runs = [
        chain[max(end - length, 0) : end]
        for chain in chains_of(extent.all_pairs)
        for end in range(len(chain), 0, -length)
    ]
    runs = [runs[index] for index in np.random.default_rng(0).permutation(len(runs))]
    # One run of unseen pairs comes first, to show how much larger their residuals are.
    runs.insert(0, runs.pop(int(np.argmax([run[-1] for run in runs]))))
    rows = ((row, row != run[0]) for run in runs for row in run)
    return (_measured(extent, closure, *entry) for entry in itertools.islice(rows, most))


def _measured(extent: Extent, closure: Closure, row: int, follows: bool) -> Residual:
    model, (step, truth) = extent.model, forecast_of(extent, row)
    transforms = closure.transforms(model.grid, extent.workspace)

    modes = closure.compared(step, truth, transforms)

    def products(some: Tensor) -> Tensor:
        missed, forecast = some.chunk(2)
        return torch.stack([missed * missed, missed * forecast, forecast * forecast]).double()

    residual, forecast = (part.clone() for part in closure.slow_parts(modes, transforms.bands))
    activity = [
        closure.local_activity(step, region).sum((1, 2, 3)) for region in transforms.regions
    ]
    return Residual(
        row,
        follows,
        transforms.summed(modes, products),
        residual,
        forecast,
        closure.slow_change(step, transforms),
        torch.stack(activity).sum(0) / math.prod(model.grid.shape),
    )


def fit_residuals(
    closure: Closure, residuals: Sequence[Residual], bands: Bands, counts: Tensor, trained: int
) -> None:
    """By least squares, which for normal residuals gives the most likely coefficients.

    `counts` are the modes of each band, and the first `trained` rows taught the networks.
    """
    _fit_biases(closure, residuals, bands, counts)
    if has_closed_domain(closure.problem.grid, closure.problem.static_channels):
        _settle_means(closure, residuals, bands)
    left = [one.residual - closure.explained(one.forecast, one.change, bands) for one in residuals]
    _fit_reflections(closure, left, [one.follows for one in residuals], bands)

    activities = torch.stack([one.activity for one in residuals]).clamp(min=TINY)
    spread = activities.log().var(0, correction=0)
    closure.activity.copy_(activities.mean(0))
    closure.exponent.copy_(spread / (spread + STEADY_ACTIVITY**2))

    bias, is_slow = closure.bias.double(), bands.slow.to(counts.device)
    squares = torch.stack(
        [
            torch.where(
                is_slow,
                _slow_sums(slow * slow, bands),
                one.products[0] - 2 * bias * one.products[1] + bias**2 * one.products[2],
            ).clamp(min=0)
            for one, slow in zip(residuals, left, strict=True)
        ]
    )
    mean = squares.mean(0)
    variance = mean / counts
    unseen = torch.tensor([one.row >= trained for one in residuals], device=mean.device)
    if unseen.any():
        # The networks miss more of frames that they were not trained on.
        sizes = squares.sum(2) / (activities / closure.activity) ** closure.exponent
        sizes = sizes @ closure.pooling.double()
        ratio = sizes[unseen].mean(0) / sizes.mean(0).clamp(min=TINY)
        variance *= ratio.clamp(1, MOST_OVERFITTING)[:, None]
    closure.deviation.copy_(variance.sqrt())

    before = torch.stack([one.products[0].sum(1) for one in residuals]).mean(0)
    after = (mean * (1 - closure.reflections[0] ** 2)).sum(1)
    explained = torch.where(before > 0, 1 - after / before, 0).mean()
    closure.hindsight.copy_(explained * any(one.follows for one in residuals))


def drifting_means(residuals: Sequence[Residual], bands: Bands) -> Bool[Tensor, "channel band"]:
    """The bands of means that go one way, and not up and down."""
    changes = torch.stack([one.change + one.residual for one in residuals])
    net, path = _slow_sums(changes.sum(0) ** 2, bands), _slow_sums(changes**2, bands)
    return bands.uniform.to(net.device) & (net.sqrt() >= TREND * path.sqrt().sum(0))


def _slow_sums(values: Tensor, bands: Bands) -> Tensor:
    return band_sums(values.double(), bands.of_corner, bands.count)


def _fit_biases(
    closure: Closure, residuals: Sequence[Residual], bands: Bands, counts: Tensor
) -> None:
    """Each band's residual against its forecast; that of a slow mean against its change too."""
    total, with_forecast, forecast = closure.pooled(
        torch.stack([one.products for one in residuals]).sum(0), bands
    )
    is_mean = (bands.uniform & bands.slow).to(total.device)
    with_change, shared, change = is_mean * sum(
        _slow_sums(torch.stack([one.residual, one.forecast, one.change]) * one.change, bands)
        for one in residuals
    )
    gram = torch.stack([forecast, shared, shared, change], -1).unflatten(-1, (2, 2))
    wanted = torch.stack([with_forecast, with_change], -1)
    ridge = torch.diag_embed(1e-6 * gram.diagonal(dim1=-2, dim2=-1) + TINY)
    biases = torch.linalg.solve(gram + ridge, wanted)
    # James and Stein's shrinkage: only what explains more than chance would is kept.
    explained, terms = (biases * wanted).sum(-1), 1 + is_mean
    spare = counts * max(len(residuals) / LINGERING, 1) - terms
    chance = (total - explained).clamp(min=0) * terms / spare.clamp(min=TINY)
    kept = (1 - chance / explained.clamp(min=TINY)).clamp(0, 1) * (spare >= 1)
    closure.bias.copy_(kept * biases[..., 0])
    closure.change_bias.copy_(kept * biases[..., 1])


def _settle_means(closure: Closure, residuals: Sequence[Residual], bands: Bands) -> None:
    """A domain mean that only wobbles fades as it does in the data, whatever the networks say.

    They have never seen it far from its level, and often make it grow once it strays.
    """
    before = torch.stack([(one.forecast - one.change)[:, 0] for one in residuals]).double()
    after = torch.stack([(one.forecast + one.residual)[:, 0] for one in residuals]).double()
    squares = before.square().mean(0)
    is_small = squares < WOBBLE**2 * math.prod(bands.grid.shape)
    wobbles = is_small & ~drifting_means(residuals, bands)[:, 0]
    kept = ((before * after).mean(0) / squares.clamp(min=TINY)).clamp(0, MOST_KEPT).float()
    closure.bias[wobbles, 0], closure.change_bias[wobbles, 0] = kept[wobbles] - 1, -kept[wobbles]


def _fit_reflections(
    closure: Closure, left: Sequence[Tensor], follows: Sequence[bool], bands: Bands
) -> None:
    """By Burg's method, whose process is always stable and keeps the variance that was seen."""
    corner = bands.of_corner.to(left[0].device)
    # The errors of predicting each residual from those before it, and from those after it.
    errors = {index: (one, one) for index, one in enumerate(left)}
    closure.reflections.zero_()
    for reflection in closure.reflections:
        pairs = {
            index: (errors[index][0], errors[index - 1][1])
            for index in errors
            if follows[index] and index - 1 in errors
        }
        if not pairs:
            return
        moments = sum(torch.stack([2 * a * b, a * a + b * b]).double() for a, b in pairs.values())
        shared, total = closure.pooled(_slow_sums(torch.as_tensor(moments), bands), bands)
        ratio = (shared / total.clamp(min=TINY)).clamp(-MOST_REFLECTION, MOST_REFLECTION)
        reflection.copy_(ratio * bands.slow.to(ratio.device))
        own = reflection[:, corner]
        errors = {index: (a - own * b, b - own * a) for index, (a, b) in pairs.items()}
