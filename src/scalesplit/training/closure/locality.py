"""How closely the noise is to follow the places where the flow changes fast.

A hidden force acts everywhere alike, but unresolved eddies sit in wakes and shear layers.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from scalesplit.model.closure.closure import TINY, Closure, Step
from scalesplit.model.frames import Frames
from scalesplit.training.closure.steps import draws_for, forecast_of
from scalesplit.training.extents import Extent

POWERS = (0.0, 0.5, 1.0, 1.5)


def fit_locality(extent: Extent, closure: Closure, rows: Sequence[int]) -> None:
    """Choose the power for which as much of the noise lies in active places as of the residual."""
    shares = torch.zeros(1 + len(POWERS), len(closure.locality), device=closure.locality.device)
    for row in rows:
        step, truth = forecast_of(extent, row)
        shares[0] += _active_share(extent, closure, step, truth)
        for index, power in enumerate(POWERS, start=1):
            closure.locality.fill_(power)
            drawn, _ = closure.complete(step, None, draws_for(extent, (row,)), extent.workspace)
            shares[index] += _active_share(extent, closure, step, drawn)
    for channel, (wanted, *found) in enumerate(shares.T.tolist()):
        rises = found[-1] > found[0] and math.isfinite(wanted)
        closure.locality[channel] = np.interp(wanted, np.maximum.accumulate(found), POWERS) * rises


def _active_share(
    extent: Extent, closure: Closure, step: Step, frames: Frames
) -> Float[Tensor, " channel"]:
    """Of the squares by which `frames` differ from the forecast."""
    sums = []
    for region in extent.workspace.regions(frames.grid, 2 * frames.channels):
        activity = closure.local_activity(step, region) / closure.activity[:, None, None, None]
        squares = closure.scaled(frames, step.forecast, step.static, region).square()
        sums.append(torch.stack([squares * activity / (1 + activity), squares]).sum((2, 3, 4)))
    active, whole = torch.stack(sums).sum(0) @ closure.pooling
    return active / whole.clamp(min=TINY)
