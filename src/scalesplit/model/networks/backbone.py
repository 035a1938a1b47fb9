"""What all networks share."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from scalesplit.grid.grid import Periodicity, Shape
from scalesplit.model.frames import is_traced
from scalesplit.settings import Settings


@dataclass(frozen=True)
class InputSpec:
    """What a network is connected to. Its input is the state, then `context` more channels."""

    channels: int
    context: int
    conditioned: bool
    patch: Shape
    # Which axes wrap around within one input; only a whole periodic axis does.
    periodic: Periodicity = (False, False, False)
    # Of the state's fields: 0 for a scalar, 1 for a vector.
    ranks: tuple[int, ...] = ()
    # Differs from `patch` where the weights run on another extent than they learned on.
    trained_patch: Shape | None = None


class Edges(NamedTuple):
    """How a tile lies in the domain, for a network that pads its hidden fields itself."""

    # Along these axes the tile spans the whole domain, and so comes with a narrow halo only.
    whole: tuple[bool, bool, bool]
    periodic: Periodicity
    # For each other open axis, which of each patch's cells lie inside the domain.
    inside: dict[int, Tensor]


class NetworkSettings(Settings):
    """A kind of network and its size. `registry.NETWORKS` lists the kinds."""

    kind: str
    # A network with a halo is local: it gives the same values on tiles of any size.
    has_halo: ClassVar[bool] = False
    # Whether its weights mean the same on a whole field of another shape.
    takes_any_extent: ClassVar[bool] = False
    # Whether it is told a cell's place in its patch along periodic axes too.
    takes_patch_coordinates: ClassVar[bool] = False

    if TYPE_CHECKING:
        fold: int = 1
        width: int = 1
        depth: int = 1
    else:

        def __getattr__(self, name: str) -> Any:
            """A kind without one of these three settings counts as having 1."""
            return 1 if name in ("fold", "width", "depth") else super().__getattr__(name)

    def build(self, spec: InputSpec) -> "Backbone":
        raise NotImplementedError

    def patch_side(self, size: int, patch: int | None) -> int:
        """Of a training patch along an axis of `size` cells."""
        return min(size, patch or size)

    def update_work(self, patch: Shape, batch: int) -> float:
        """The cost of one update, in the operations that a machine's speed is given in."""
        raise NotImplementedError

    def describe(self) -> str:
        return f"{self.kind} network of width {self.width} and depth {self.depth}"


class Backbone(nn.Module):
    """Maps normalized (batch, channel, x, y, z) tensors; weights and results are float32."""

    # The precision of the products inside.
    dtype: torch.dtype = torch.float32
    # Cells on each side of the input that the output lacks.
    halo: int = 0
    # The halo that is enough along an axis that a tile spans; such a network also takes `Edges`.
    narrow_halo: int | None = None
    # Whether it needs a vector's components scaled alike, and not shifted.
    equivariant: bool = False
    exportable: bool = True

    def forward(
        self,
        inputs: Float[Tensor, "batch input x y z"],
        condition: Float[Tensor, "batch channel x y z"] | None = None,
    ) -> Float[Tensor, "batch channel core_x core_y core_z"]:
        raise NotImplementedError

    def bytes_per_cell(self) -> int:
        """Working memory of a forward pass without gradients."""
        raise NotImplementedError

    def gains_by_compiling(self, device: torch.device) -> bool:
        return False

    def autocast(self, device: torch.device) -> AbstractContextManager[Any]:
        """For layers that do not choose their precision themselves."""
        # A CUDA graph would replay cached casts of weights that have since changed.
        reduced = self.dtype == torch.bfloat16
        return torch.autocast(device.type, torch.bfloat16, reduced, cache_enabled=False)

    def exactly(self) -> AbstractContextManager[Any]:
        """Within this, float32 means float32: cuDNN would otherwise round to TF32's ten bits."""
        if self.dtype != torch.float32 or not torch.cuda.is_initialized():
            return nullcontext()
        cudnn = torch.backends.cudnn
        return cudnn.flags(cudnn.enabled, cudnn.benchmark, None, cudnn.deterministic, False)


def recomputed(function: Callable[..., Tensor], *arguments: Any) -> Tensor:
    """The function's result; its activations are computed again in the backward pass."""
    return checkpoint(function, *arguments, use_reentrant=False, preserve_rng_state=False)


def convolved(
    values: Float[Tensor, "batch x y z input"],
    kernel: Float[Tensor, "output _side_x _side_y _side_z _input"],
    bias: Tensor | None = None,
    stride: int = 1,
    groups: int = 1,
) -> Float[Tensor, "batch _x _y _z output"]:
    """An unpadded convolution, with channels last."""
    values, kernel = values.movedim(-1, 1), kernel.movedim(-1, 1)
    plain = is_traced() or torch.compiler.is_compiling() or not torch.backends.mkldnn.is_available()
    if values.is_cpu and values.dtype == torch.float32 and not plain:
        # On a small field torch would choose its own kernel, which takes four times as long.
        result = torch.mkldnn_convolution(
            values, kernel, bias, [0] * 3, [stride] * 3, [1] * 3, groups
        )
    else:
        result = nn.functional.conv3d(values, kernel, bias, stride, groups=groups)
    return result.movedim(1, -1)


def pointwise(
    values: Float[Tensor, "*cells input"], weight: Tensor, bias: Tensor | None = None
) -> Float[Tensor, "*cells output"]:
    """A linear map of the last axis, in the precision of `values`."""
    dtype = values.dtype
    late_bias = torch.compiler.is_compiling() and bias is not None
    weight, early_bias = weight.to(dtype), None if bias is None or late_bias else bias.to(dtype)
    if values.is_cpu and dtype == torch.float32 and min(weight.shape) >= 16:
        # As a convolution this goes to oneDNN, which on AMD processors is twice as fast as MKL.
        # Dilation means nothing to a 1 x 1 kernel, but makes torch choose oneDNN on one thread too.
        image = values.reshape(1, len(values), -1, values.shape[-1]).permute(0, 3, 1, 2)
        kernel = weight[:, None, None, :].permute(0, 3, 1, 2)
        image = nn.functional.conv2d(image, kernel, early_bias, dilation=2)
        result = image.permute(0, 2, 3, 1).reshape(*values.shape[:-1], -1)
    else:
        result = nn.functional.linear(values, weight, early_bias)
    # Added apart, the bias fuses into whatever comes next instead of costing a pass of its own.
    return (result.float() + bias).to(dtype) if late_bias and bias is not None else result


class Pointwise(nn.Linear):
    def forward(self, values: Tensor) -> Tensor:
        return pointwise(values, self.weight, self.bias)
