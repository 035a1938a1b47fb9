"""Measuring the training frames: their scales, their range and the means that they conserve."""

from collections import defaultdict
from collections.abc import Sequence

import torch
from jaxtyping import Float
from torch import Tensor

from scalesplit.data.constraints.means import FEWEST_FRAMES, steady_means
from scalesplit.data.dataset import Pair
from scalesplit.execution.moments import Moments
from scalesplit.execution.pairs import FramePairs
from scalesplit.grid.regions import blocks
from scalesplit.model.constraints.energy import EnergyCeiling
from scalesplit.model.executor import SUM_BLOCK
from scalesplit.model.operator import Operator
from scalesplit.progress import track

# The mean and the spread of each channel, by trajectory and frame.
Levels = dict[tuple[int, int], Float[Tensor, "mean_and_spread channel"]]

# Energy has a trend if its net change is more than this share of its ups and downs.
TREND = 0.5
# The ceiling lies this factor above the most energy that a training frame had.
HEADROOM = 1.1
# A mean only wobbles if it has no trend and stays within this share of the spread. It may then go
# so many times as far as it did.
STILL_MEAN, MEAN_ROOM = 0.05, 3.0


def fit_normalization(
    operator: Operator, groups: Sequence[tuple[Sequence[Pair], FramePairs]]
) -> Levels:
    """Set an operator's scales from groups of pairs, each with the rows that hold them first."""
    problem, normalization = operator.problem, operator.normalization
    state, change, static, forcing = Moments(), Moments(), Moments(), Moments()
    levels: Levels = {}
    measured: set[int] = set()
    rows = [(row, pair, frames) for pairs, frames in groups for row, pair in enumerate(pairs)]
    for row, pair, frames in track(rows, "Measuring", len(rows)):
        inputs = frames.inputs
        solids = inputs["static"] if problem.has_solids else None
        for frame, source in ((pair.start, frames.state), (pair.end, frames.target)):
            if (pair.trajectory, frame) not in levels:
                state.include(own := Moments.of(source, row, solids, state.offset))
                levels[pair.trajectory, frame] = own.mean_and_spread()
        for region in blocks(frames.state.grid.shape, SUM_BLOCK):
            difference = frames.target.read(row, region) - frames.state.read(row, region)
            solid = solids.read(row, region)[0] if solids else None
            change.add(difference / problem.ratio(pair.interval), solid)
        if "static" in inputs and pair.trajectory not in measured:
            static.include(Moments.of(inputs["static"], row, offset=static.offset))
        if problem.forcing:
            for name in ("forcing", "next_forcing"):
                forcing.include(Moments.of(inputs[name], row, offset=forcing.offset))
        measured.add(pair.trajectory)
    # Variation below this share of the mean is rounding, not signal.
    rounding = 1.7 * torch.finfo(problem.dtype).eps
    mean, variance, shift = state.result()
    floor = rounding * torch.maximum(mean.abs(), shift.abs())
    normalization.state.assign(mean, variance, floor)
    normalization.change.assign(*change.result()[:2], floor)
    normalization.solid_shift.copy_(shift.view_as(normalization.solid_shift))
    normalization.peak.copy_(state.farthest_from(mean))
    if problem.forcing:
        normalization.forcing_peak.copy_(forcing.farthest_from(forcing.result()[0]))
    for name, moments in (("static", static), ("forcing", forcing)):
        if moments.offset is not None:
            mean, variance, _ = moments.result()
            getattr(normalization, name).assign(mean, variance, rounding * mean.abs())
    if operator.network.equivariant:
        normalization.tie_components(operator.ranks)
    return levels


def envelope(levels: Levels) -> Float[Tensor, "mean_and_spread low_and_high channel"]:
    return torch.stack(torch.stack(list(levels.values())).aminmax(dim=0), 1)


def conserved_means(levels: Levels, dtype: torch.dtype) -> Tensor:
    """Which channels keep their mean in every trajectory."""
    trajectories = (torch.stack(own, 1).numpy() for own in _series(levels))
    return torch.from_numpy(steady_means(trajectories, torch.finfo(dtype).eps))


def fit_ceiling(energy: EnergyCeiling, levels: Levels, conserved: Tensor) -> None:
    """Only a field whose energy goes up and down about one level gets a ceiling."""
    series = _series(levels)
    means, spreads = (torch.cat(column) for column in zip(*series, strict=True))
    centre, steps = means.mean(0), torch.cat([own.diff(dim=0) for own, _ in series])
    excursion = (means - centre).abs().amax(0)
    wobbles = (excursion <= STILL_MEAN * spreads.mean(0)) & ~conserved
    for own in torch.arange(len(centre)).split(energy.components):
        fields = [spread[:, own].square().mean(1) for _, spread in series]
        if _is_stationary(fields):
            highest = spreads[:, own].amax(0).square(), torch.cat(fields).max().expand(len(own))
            energy.ceiling[:, own, 0, 0, 0] = (
                (HEADROOM * torch.stack(highest)).sqrt().to(energy.ceiling)
            )
            drifts = steps[:, own].sum(0).abs().sum() > TREND * steps[:, own].abs().sum()
            room = torch.where(wobbles & ~drifts, MEAN_ROOM * excursion, torch.inf)
            limits = torch.stack([centre - room, centre + room])[:, own]
            energy.mean_range[:, own, 0, 0, 0] = limits.to(energy.mean_range)


def _is_stationary(energies: Sequence[Tensor]) -> bool:
    """No trend overall, and no rise at the end, as there is in growth after a dip."""
    if min(map(len, energies)) < FEWEST_FRAMES:
        return False
    changes = [energy.diff() for energy in energies]
    overall, late = torch.cat(changes), torch.cat([each.tensor_split(3)[-1] for each in changes])
    _, middle, last = torch.tensor(
        [[third.mean() for third in energy.tensor_split(3)] for energy in energies]
    ).mean(0)
    trends = overall.sum().abs() > TREND * overall.abs().sum()
    return not (trends or late.sum() > TREND * late.abs().sum() or last > HEADROOM * middle)


def _series(levels: Levels) -> list[tuple[Tensor, ...]]:
    """The means and the spreads of each trajectory, in the order of time."""
    rows = defaultdict(list)
    for (trajectory, _), level in sorted(levels.items()):
        rows[trajectory].append(level)
    return [torch.stack(own).unbind(1) for own in rows.values()]
