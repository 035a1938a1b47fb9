"""AdamW and Muon behind one interface, with all state in tensors on the device.

That lets a CUDA graph replay an update under a changing learning rate, and a checkpoint hold the
state without pickling. Complex weights are real pairs, each part with its own second moment, as
in `torch.optim.AdamW`.
"""

import functools
import itertools
import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.optim.adamw import adamw

from scalesplit.networks.backbone import Backbone
from scalesplit.networks.spectral import SpectralWeights
from scalesplit.training.recipe import Stage

MUON_MOMENTUM = 0.9
# The quintic Newton-Schulz iteration of Muon (Jordan et al., 2024).
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)


class Optimizer:
    """Use as a context: inside it, spectral weights are updated during the backward pass."""

    def __init__(self, network: Backbone, stage: Stage) -> None:
        self.network, self.stage = network, stage
        self.weights = dict(network.named_parameters())
        device = next(network.parameters()).device
        self.rate = torch.zeros((), device=device)
        self.state = {"count": torch.zeros((), device=device)}
        self.spectral = {
            f"{name}.weight": module
            for name, module in network.named_modules()
            if isinstance(module, SpectralWeights)
        }
        matrices = network.hidden_matrices() if stage.optimizer == "muon" else []
        matrices.sort(key=self._shape)
        self.muon_groups = [list(names) for _, names in itertools.groupby(matrices, self._shape)]
        self.adam_names = [name for name in self.weights if name not in [*matrices, *self.spectral]]
        for name in (*self.adam_names, *self.spectral):
            for moment in ("mean", "square"):
                self.state[f"{moment}.{name}"] = torch.zeros_like(self.weights[name])
        for names in self.muon_groups:
            shape = (len(names), *self._shape(names[0]))
            self.state[f"momentum.{names[0]}"] = torch.zeros(shape, device=device)

    def __enter__(self) -> "Optimizer":
        for name, module in self.spectral.items():
            module.learn = functools.partial(self._learn_piece, name)
        return self

    def __exit__(self, *_: object) -> None:
        for module in self.spectral.values():
            module.learn = None
        self.network.zero_grad()

    @torch.no_grad()
    def step(self) -> None:
        """Finish the update that the backward pass began, at the learning rate in `rate`."""
        gradients = {name: self.weights[name].grad for name in self.weights}
        used = {name: value for name, value in gradients.items() if value is not None}
        names = [name for name in self.adam_names if name in used]
        self._adam(names, [used[name].contiguous() for name in names], slice(None))
        for names in self.muon_groups:
            self._muon(names, torch.stack([used[name] for name in names]))
        self.state["count"] += 1
        self.network.zero_grad()

    def _shape(self, name: str) -> tuple[int, ...]:
        return tuple(self.weights[name].shape)

    def _learn_piece(self, name: str, piece: slice, gradient: Tensor) -> None:
        self._adam([name], [gradient], piece)

    def _adam(self, names: Sequence[str], gradients: list[Tensor], piece: slice) -> None:
        adamw(
            [self.weights[name].detach()[piece] for name in names],
            gradients,
            [self.state[f"mean.{name}"][piece] for name in names],
            [self.state[f"square.{name}"][piece] for name in names],
            [],
            # The call advances its counters, so it gets copies.
            list(self.state["count"].repeat(len(names))),
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999 if self.stage.optimizer == "adamw" else 0.99,
            lr=self.rate,
            weight_decay=self.stage.weight_decay,
            eps=1e-8,
            maximize=False,
        )

    def _muon(self, names: Sequence[str], gradients: Tensor) -> None:
        """`torch.optim.Muon` takes one matrix at a time, always in bfloat16, with a float rate."""
        momentum = self.state[f"momentum.{names[0]}"].lerp_(gradients, 1 - MUON_MOMENTUM)
        direction = orthogonalized(gradients.lerp(momentum, MUON_MOMENTUM), self.network.dtype)
        weights: list[Tensor] = [self.weights[name] for name in names]
        # This size makes the update's RMS that of AdamW, so that one learning rate serves both.
        size = 0.2 * math.sqrt(max(gradients.shape[1:]))
        change = self.rate * (size * direction + self.stage.weight_decay * torch.stack(weights))
        torch._foreach_sub_(weights, list(change))


def orthogonalized(matrices: Tensor, dtype: torch.dtype) -> Tensor:
    """The matrices with their singular values moved near one."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalized(matrices.mT, dtype).mT
    result = (matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-20)).to(dtype)
    linear, cubic, quintic = NEWTON_SCHULZ
    for _ in range(5):
        gram = result @ result.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
        result = torch.baddbmm(result, polynomial, result, beta=linear)
    return result.float()
