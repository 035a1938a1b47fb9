"""A user's own `torch.nn.Module` as a network.

A run stores the name under which the class was registered, its options and its weights. Loading
never imports or runs anything that a file names.
"""

import math
from typing import Any, ClassVar, TypeVar

import torch
from pydantic import Field, create_model
from torch import Tensor, nn

from scalesplit.errors import ScaleSplitError
from scalesplit.grid.grid import Shape
from scalesplit.model.networks.backbone import Backbone, InputSpec, NetworkSettings
from scalesplit.registry import NETWORKS

Module = TypeVar("Module", bound=type[nn.Module])


class CustomSettings(NetworkSettings):
    # Further keywords of the module's constructor.
    options: dict[str, Any] = Field(default_factory=dict)
    module: ClassVar[type[nn.Module]]
    takes_any_extent: ClassVar[bool] = True

    def build(self, spec: InputSpec) -> Backbone:
        return CustomNetwork(self, spec)

    def update_work(self, patch: Shape, batch: int) -> float:
        """Unknown; this is a small convolutional network's, and only the printed plan uses it."""
        return 5e5 * batch * math.prod(patch)

    def describe(self) -> str:
        return f"{self.kind} network"


class CustomNetwork(Backbone):
    def __init__(self, settings: CustomSettings, spec: InputSpec) -> None:
        super().__init__()
        self.kind, self.spec = settings.kind, spec
        self.halo = getattr(settings.module, "halo", 0)
        inputs = spec.channels * (1 + spec.conditioned) + spec.context
        try:
            self.module = settings.module(inputs, spec.channels, **settings.options)
        except TypeError as error:
            raise ScaleSplitError(
                f"The network '{self.kind}' must take (inputs, outputs, **options): {error}."
            ) from error

    def forward(self, inputs: Tensor, condition: Tensor | None = None) -> Tensor:
        if self.spec.conditioned:
            blank = torch.zeros_like(inputs[:, : self.spec.channels])
            inputs = torch.cat([inputs, blank if condition is None else condition], 1)
        with self.autocast(inputs.device):
            output = self.module(inputs)
        expected = (len(inputs), self.spec.channels, *(n - 2 * self.halo for n in inputs.shape[2:]))
        if output.shape != expected:
            raise ScaleSplitError(
                f"The network '{self.kind}' turned {tuple(inputs.shape)} into "
                f"{tuple(output.shape)}, but with halo = {self.halo} it must give {expected}."
            )
        return output.float()

    def bytes_per_cell(self) -> int:
        widest = max((len(weights) for weights in self.parameters() if weights.ndim), default=1)
        return 32 * max(widest, self.spec.channels + self.spec.context)


_registered: dict[str, type[nn.Module]] = {}


def custom_networks() -> dict[str, type[nn.Module]]:
    return dict(_registered)


def register_network(module: Module, name: str | None = None) -> Module:
    """Make a module class usable as a Child or a Parent, under `name` or the class's own.

    `module(inputs, outputs, **options)` must map (batch, inputs, x, y, z) to (batch, outputs, x, y,
    z). A class attribute `halo` says that the output lacks so many cells on every side.
    """
    if not (isinstance(module, type) and issubclass(module, nn.Module)):
        raise ScaleSplitError(f"Register a subclass of torch.nn.Module, not {module!r}.")
    name = name or module.__name__
    if name in NETWORKS and name not in _registered:
        raise ScaleSplitError(f"'{name}' is a built-in network; register yours under another name.")
    settings = create_model(f"{name}Settings", __base__=CustomSettings, kind=(str, name))
    settings.module, settings.has_halo = module, getattr(module, "halo", 0) > 0
    NETWORKS.add(name, settings)
    _registered[name] = module
    return module
