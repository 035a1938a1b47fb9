"""SOAP (Vyas et al., 2024): Adam in the eigenbasis of the gradients' row and column covariances.

Neighbouring cells are strongly correlated, so a convolution's useful directions, the differences
between them, have tiny gradients. In this basis they are learned as fast as the others.
"""

import torch
from jaxtyping import Float
from torch import Tensor

Matrices = Float[Tensor, "matrix row column"]

MOMENTUM = 0.9
MEMORY = 0.99
SIDES = ("row", "column")


class Soap:
    """For a stack of equally shaped matrices. All moments are kept in the rotated basis."""

    def __init__(self, shape: tuple[int, int, int], device: torch.device) -> None:
        count, *sizes = shape
        self.state = {name: torch.zeros(shape, device=device) for name in ("mean", "square")}
        for side, size in zip(SIDES, sizes, strict=True):
            self.state[f"{side}_basis"] = torch.eye(size, device=device).repeat(count, 1, 1)
            self.state[f"{side}_covariance"] = torch.zeros(count, size, size, device=device)

    def direction(self, gradients: Matrices, count: Tensor) -> Matrices:
        """The step, with entries of about unit size at most, for update number `count` from 1."""
        state = self.state
        rows, columns = state["row_basis"], state["column_basis"]
        rotated = rows.mT @ gradients @ columns
        for side, values in zip(SIDES, (rotated, rotated.mT), strict=True):
            state[f"{side}_covariance"].baddbmm_(values, values.mT, beta=MEMORY)
        mean = state["mean"].lerp_(rotated, 1 - MOMENTUM) / (1 - MOMENTUM**count)
        square = state["square"].lerp_(rotated.square(), 1 - MEMORY) / (1 - MEMORY**count)
        return rows @ (mean / square.sqrt_().add_(1e-12)) @ columns.mT

    def refresh(self) -> None:
        """Turn the bases to the present covariances, and the moments with them."""
        state, turns, totals = self.state, [], []
        for side in SIDES:
            covariance, basis = state[f"{side}_covariance"], state[f"{side}_basis"]
            # A non-finite gradient is the training loop's to report.
            values, vectors = torch.linalg.eigh(covariance.double().nan_to_num(0, 0, 0))
            # Below this, an eigenvalue is the covariance's own rounding.
            totals.append(values.clamp(min=1e-7 * values[:, -1:]).float())
            covariance.copy_(torch.diag_embed(totals[-1]))
            basis.copy_(basis.double() @ vectors)
            turns.append(vectors.float())
        rows, columns = turns
        state["mean"].copy_(rows.mT @ state["mean"] @ columns)
        # Turning smears the loud directions' squares over the quiet ones, which would then stand
        # still for hundreds of updates. No entry can exceed its row's or its column's total.
        bound = (1 - MEMORY) * torch.minimum(totals[0][:, :, None], totals[1][:, None, :])
        state["square"].copy_(
            (rows.mT.square() @ state["square"] @ columns.square()).minimum(bound)
        )
