"""AdamW and SOAP behind one interface, with all state in tensors on the device.

That lets a CUDA graph replay an update under a changing learning rate, and a checkpoint hold the
state without pickling. Complex weights are real pairs, each part with its own second moment, as
in `torch.optim.AdamW`.
"""

import functools
import itertools
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from scalesplit.execution import ranks
from scalesplit.model.networks.spectral import SpectralWeights
from scalesplit.training.optimizers.soap import Soap
from scalesplit.training.recipes.recipe import Stage

# SOAP's bases are renewed after 1, 2, 4... updates, and then at this spacing. On a GPU an
# eigendecomposition costs as much as dozens of updates.
UPDATES_BETWEEN_REFRESHES = {"cpu": 128, "cuda": 512}
# The work grows with the cube of a side, so longer matrices, as many channels make, get Adam.
LONGEST_SOAP_SIDE = 1024


class Optimizer:
    """Use as a context: inside it, spectral weights are updated during the backward pass.

    That is wrong for a network that runs twice in an update, which needs `early` off.
    """

    def __init__(self, network: nn.Module, stage: Stage, early: bool = True) -> None:
        self.network, self.stage, self.early = network, stage, early
        self.weights = dict(network.named_parameters())
        device = next(network.parameters()).device
        self.rate = torch.zeros((), device=device)
        self.state = {"count": torch.zeros((), device=device)}
        self.spectral = {
            f"{name}.weight": module
            for name, module in network.named_modules()
            if isinstance(module, SpectralWeights)
        }
        matrices = sorted(
            (name for name in self.weights if stage.optimizer == "soap" and self._is_matrix(name)),
            key=self._shape,
        )
        groups = [tuple(names) for _, names in itertools.groupby(matrices, self._shape)]
        self.soaps = {names: Soap((len(names), *self._shape(names[0])), device) for names in groups}
        self.adam_names = [name for name in self.weights if name not in matrices]
        for name in self.adam_names:
            for moment in ("mean", "square"):
                self.state[f"{moment}.{name}"] = torch.zeros_like(self.weights[name])
        for names, soap in self.soaps.items():
            self.state |= {f"{key}.{names[0]}": value for key, value in soap.state.items()}

    def __enter__(self) -> "Optimizer":
        for name, module in self.spectral.items() if self.early else ():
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
        ranks.add_up(*used.values())
        names = [name for name in self.adam_names if name in used]
        self._adam(names, [used[name].contiguous() for name in names], slice(None))
        self.state["count"] += 1
        for group, soap in self.soaps.items():
            weights: list[Tensor] = [self.weights[name] for name in group]
            # The condition's weights have no gradient while a Child is pretrained without it.
            stacked = [used[name] if name in used else 0 * self.weights[name] for name in group]
            direction = soap.direction(torch.stack(stacked), self.state["count"])
            change = direction.add_(torch.stack(weights), alpha=self.stage.weight_decay)
            torch._foreach_sub_(weights, list(change.mul_(self.rate)))
        self.network.zero_grad()

    def maintain(self, updates: int) -> None:
        """What is due after so many updates, and cannot be part of a CUDA graph."""
        spacing = UPDATES_BETWEEN_REFRESHES[self.rate.device.type]
        if updates % spacing == 0 or spacing % updates == 0:
            for soap in self.soaps.values():
                soap.refresh()
                # Eigenvectors are not unique, and unlike processors would choose unlike ones.
                ranks.copy_from_leader(*soap.state.values())

    def _is_matrix(self, name: str) -> bool:
        return self.weights[name].ndim == 2 and max(self.weights[name].shape) <= LONGEST_SOAP_SIDE

    def _shape(self, name: str) -> tuple[int, int]:
        rows, columns = self.weights[name].shape
        return rows, columns

    def _learn_piece(self, name: str, piece: slice, gradient: Tensor) -> None:
        ranks.add_up(gradient)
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
