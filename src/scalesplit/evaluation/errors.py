"""The errors of appendix C.3, summed block by block over fluid cells."""

import torch
from jaxtyping import Float
from torch import Tensor

from scalesplit.surrogate.frames import Values


class ErrorSums:
    """Accumulates one predicted field against its truth, in float64."""

    def __init__(self, channels: int) -> None:
        self.error = torch.zeros(channels, dtype=torch.float64)
        self.truth = torch.zeros(channels, dtype=torch.float64)

    def add(self, prediction: Values, truth: Values, fluid: Tensor | None = None) -> None:
        for total, values in ((self.error, prediction - truth), (self.truth, truth)):
            values = values if fluid is None else torch.where(fluid, values, 0)
            total += torch.linalg.vector_norm(values, dim=(1, 2, 3), dtype=torch.float64).cpu() ** 2

    @property
    def nmse(self) -> Float[Tensor, " channel"]:
        """NaN for a channel whose truth is all zero: it has no relative error."""
        return torch.where(self.truth > 0, self.error / self.truth, torch.nan)
