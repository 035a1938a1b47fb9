"""Training objectives, each a mean over patches. Solid cells and constant channels never count."""

import torch
from torch import Tensor

from scalesplit.grid.differences import derivative
from scalesplit.grid.grid import Periodicity
from scalesplit.hardware import compilable
from scalesplit.model.frames import Batch
from scalesplit.model.inputs import Inputs
from scalesplit.model.operator import Operator

SPACE = (2, 3, 4)
# A patch quieter than this share of its channel's spread is judged as if it were this loud: the
# NRMSE of a solid or uniform patch would divide by zero.
QUIET = 0.02
# A half is the fair score of two members, but then one exact member would excuse any other.
SPREAD_REWARD = 0.475


@compilable
def loss(kind: str, operator: Operator, output: Batch, inputs: Inputs, following: Batch) -> Tensor:
    core = operator.core(inputs)
    target = operator.encode(following, core)
    error = output - target
    if (fluid := operator.fluid(core)) is not None:
        error, target = torch.where(fluid, error, 0), torch.where(fluid, target, 0)
    normalization = operator.normalization
    scaling = normalization.change if operator.predicts_change else normalization.state
    varies = scaling.scale.flatten() > 0
    if kind in ("nrmse", "h1"):
        floor = QUIET * target[0, 0].numel() ** 0.5
        if kind == "h1":
            error, target = (
                _with_gradient(part, operator.spec.periodic) for part in (error, target)
            )
        size = torch.linalg.vector_norm(target, dim=SPACE).clamp(min=floor)
        per_channel = (torch.linalg.vector_norm(error, dim=SPACE) / size).mean(0)
    elif kind == "crps":
        per_channel = crps(error).mean((0, *SPACE))
    elif kind == "rmse":
        per_channel = (error.square().mean(SPACE) + 1e-12).sqrt().mean(0)
    else:
        per_channel = error.square().mean((0, *SPACE))
    if kind == "physical":
        # Relative to the widest channel, so that tiny units stay clear of Adam's epsilon.
        scale = scaling.scale.flatten()
        per_channel = per_channel * (scale / scale.max().clamp(min=1e-30)).square()
    return (per_channel * varies).sum() / varies.sum().clamp(min=1)


def crps(error: Tensor) -> Tensor:
    """Of two members, whose errors are the two halves of the batch."""
    first, second = error.chunk(2, dim=-5)
    return (first.abs() + second.abs()) / 2 - SPREAD_REWARD * (first - second).abs()


def _with_gradient(values: Batch, periodic: Periodicity) -> Batch:
    """Values and derivatives end to end along x, for a box of unit length."""
    derivatives = [
        values.shape[axis] * derivative(values, axis, wraps)
        for axis, wraps in zip(SPACE, periodic, strict=True)
    ]
    return torch.cat([values, *derivatives], 2)
