"""Holding the domain means that the data conserve.

No patch shows a domain's mean, so nothing in training holds it, and in a long rollout it drifts.
"""

import torch
from torch import Tensor, nn

from scalesplit.model.normalization import PerChannel


class ConservedMeans(nn.Module):
    # One for the channels whose mean stays as it is, else zero.
    steady: PerChannel

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("steady", torch.zeros(channels, 1, 1, 1))

    def correction(self, mean_change: Tensor) -> PerChannel:
        return -self.steady * mean_change.view_as(self.steady).float()
