"""Holding a scalar within its bounds."""

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from scalesplit.data.constraints.kinds import Bounds, Wall
from scalesplit.grid.grid import Grid
from scalesplit.grid.regions import Region
from scalesplit.model.constraints.pencils import Pencils
from scalesplit.model.constraints.walls import weights_of
from scalesplit.model.frames import Frames, Values
from scalesplit.model.normalization import fluid_cells

# Restoring one wall's value moves the other's by a few percent as much.
ROUNDS = 2


def hold_bounds(
    frames: Frames,
    channel: int,
    bounds: Bounds,
    walls: list[Wall],
    solids: Frames | None,
    pencils: Pencils,
) -> Frames:
    """`walls` are this channel's. Where they lie between points, clipping would move them."""
    between = [wall for wall in walls if wall.reach != "point"]
    axis = between[0].axis if between else 2
    between = [wall for wall in between if wall.axis == axis]

    def compute(region: Region) -> Values:
        values = pencils.read(frames, region)
        own = values[channel : channel + 1]
        new = own.clamp(bounds.low, bounds.high)
        for wall in between * ROUNDS:
            new = _restored(new, own, bounds, wall, frames.grid, pencils)
        if solids is not None:
            new = torch.where(fluid_cells(pencils.read(solids, region)), new, own)
        return pencils.replaced(values, channel, new, new - own)

    return pencils.along(axis, frames.grid, compute)


def _restored(
    clipped: Values, original: Values, bounds: Bounds, wall: Wall, grid: Grid, pencils: Pencils
) -> Values:
    """With the original's value at the wall. Points near it move, each by a share of its room."""
    line = weights_of(wall, grid)
    nearness = np.minimum(np.abs(line) / np.sort(np.abs(line))[-2], 1) ** 3
    weights, nearness_now = (
        pencils.constant(each.reshape(-1, *[1] * (2 - wall.axis)), clipped)
        for each in (line, nearness)
    )
    error = ((original - clipped) * weights).sum(wall.axis + 1, keepdim=True)
    # A whole move takes a point to the bound that it heads for, or by a few spreads.
    stride = torch.where(weights * error < 0, -4 * bounds.scale, 4 * bounds.scale)
    moves = nearness_now * ((clipped + stride).clamp(bounds.low, bounds.high) - clipped)
    effect = (moves * weights).sum(wall.axis + 1, keepdim=True).abs()
    share = error.abs() / effect.clamp(min=1e-6 * bounds.scale)
    return (clipped + share * moves).clamp(bounds.low, bounds.high)


def room(values: Float[Tensor, "*cells"], bounds: Bounds) -> Float[Tensor, "*cells"]:
    """At most the distance to the nearer bound, and as smooth as the values."""
    if bounds.low is None or bounds.high is None:
        return (values - (bounds.low or bounds.high or 0)).abs()
    return (values - bounds.low) * (bounds.high - values) / (bounds.high - bounds.low)
