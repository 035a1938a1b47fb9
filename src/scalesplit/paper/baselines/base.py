"""What the baselines share: they stand alone, and run under autocast."""

import torch
from torch import Tensor, nn
from torch.nn.functional import conv3d, pad

from scalesplit.errors import ScaleSplitError
from scalesplit.model.networks.backbone import Backbone, InputSpec


class Baseline(Backbone):
    exportable = False

    def __init__(self, spec: InputSpec) -> None:
        super().__init__()
        if spec.conditioned:
            raise ScaleSplitError("A baseline takes no condition; set parent=none.")
        self.periodic, self.inputs = spec.periodic, spec.channels + spec.context

    def forward(self, inputs: Tensor, condition: Tensor | None = None) -> Tensor:
        x, y, z = inputs.shape[2:]
        with self.autocast(inputs.device):
            output = self.compute(inputs)
        return output[..., :x, :y, :z].float()

    def compute(self, inputs: Tensor) -> Tensor:
        """The output, which may be longer than the input at the end of each axis."""
        raise NotImplementedError

    def sampled(self, values: Tensor, axis: int, cells: Tensor) -> Tensor:
        """Cells along x, y or z, which wrap around a periodic axis and repeat another's ends."""
        size = values.shape[2 + axis]
        cells = cells % size if self.periodic[axis] else cells.clamp(0, size - 1)
        return values.index_select(2 + axis, cells)

    def lengthened(self, values: Tensor, multiple: int, shortest: int = 0) -> Tensor:
        """With every side a multiple of `multiple`."""
        for axis, size in enumerate(values.shape[2:]):
            if (length := max(size + -size % multiple, shortest)) != size:
                values = self.sampled(values, axis, torch.arange(length, device=values.device))
        return values


class Convolution(nn.Conv3d):
    """A 3³ kernel on a field with one more cell all round: zeros, or the far side's."""

    def __init__(
        self, inputs: int, outputs: int, stride: int = 1, bias: bool = True, wraps: bool = False
    ) -> None:
        super().__init__(inputs, outputs, 3, stride, bias=bias)
        self.wraps = wraps

    def forward(self, values: Tensor) -> Tensor:
        # With oneDNN's own padding, the bfloat16 weight gradient of a field two cells deep is junk.
        if self.wraps or values.shape[2] <= 2:
            return super().forward(pad(values, [1] * 6, "circular" if self.wraps else "constant"))
        return conv3d(values, self.weight, self.bias, self.stride, padding=1)


def perceptron(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.GELU(), nn.Linear(hidden, outputs))
