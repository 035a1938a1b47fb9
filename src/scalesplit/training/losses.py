"""Training objectives, each a mean over patches. Solid cells and constant channels never count."""

import torch
from torch import Tensor

from scalesplit.hardware import fusable
from scalesplit.surrogate.frames import Batch
from scalesplit.surrogate.operator import Inputs, Operator

SPACE = (2, 3, 4)
# A patch quieter than this share of its channel's spread is judged as if it were this loud: the
# NRMSE of a solid or uniform patch would divide by zero.
QUIET = 0.02


@fusable
def loss(kind: str, operator: Operator, output: Batch, inputs: Inputs, following: Batch) -> Tensor:
    core = operator.core(inputs)
    target = operator.encode(following, core)
    error = output - target
    if (fluid := operator.fluid(core)) is not None:
        error, target = torch.where(fluid, error, 0), torch.where(fluid, target, 0)
    normalization = operator.normalization
    scaling = normalization.change if operator.predicts_change else normalization.state
    varies = scaling.scale.flatten() > 0
    if kind == "nrmse":
        floor = QUIET * target[0, 0].numel() ** 0.5
        size = torch.linalg.vector_norm(target, dim=SPACE).clamp(min=floor)
        per_channel = (torch.linalg.vector_norm(error, dim=SPACE) / size).mean(0)
    else:
        per_channel = (error.square().mean(SPACE) + 1e-12).sqrt().mean(0)
    return (per_channel * varies).sum() / varies.sum().clamp(min=1)
