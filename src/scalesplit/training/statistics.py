"""Measuring the training frames: their scales, their range and the means that they conserve."""

from collections import defaultdict
from collections.abc import Sequence

import torch
from jaxtyping import Float
from torch import Tensor

from scalesplit.data.constraints.means import steady_means
from scalesplit.data.dataset import Pair
from scalesplit.execution.moments import Moments
from scalesplit.execution.pairs import FramePairs
from scalesplit.grid.regions import blocks
from scalesplit.model.executor import SUM_BLOCK
from scalesplit.model.operator import Operator
from scalesplit.progress import track

# The mean and the spread of each channel, by trajectory and frame.
Levels = dict[tuple[int, int], Float[Tensor, "mean_and_spread channel"]]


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


def _series(levels: Levels) -> list[tuple[Tensor, ...]]:
    """The means and the spreads of each trajectory, in the order of time."""
    rows = defaultdict(list)
    for (trajectory, _), level in sorted(levels.items()):
        rows[trajectory].append(level)
    return [torch.stack(own).unbind(1) for own in rows.values()]
