"""U-Net (Ronneberger et al., 2015), as The Well benchmarks it but with the original's ReLU.

The Well's tanh is odd, and so takes thousands of updates to find a product such as advection.
"""

import math
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import max_pool3d

from scalesplit.grid.grid import Shape
from scalesplit.model.networks.backbone import Backbone, InputSpec, NetworkSettings
from scalesplit.paper.baselines.base import Baseline, Convolution


class UNetSettings(NetworkSettings):
    kind: Literal["unet"] = "unet"
    width: int = Field(ge=1, le=256)
    # How often the grid is halved.
    depth: int = Field(default=4, ge=1, le=6)

    def build(self, spec: InputSpec) -> Backbone:
        return UNet(self, spec)

    def update_work(self, patch: Shape, batch: int) -> float:
        return batch * math.prod(patch) * self.width * (400 * self.width + 10_000)


def _stage(inputs: int, outputs: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for width in (inputs, outputs):
        convolution = Convolution(width, outputs, bias=False)
        layers += [convolution, nn.BatchNorm3d(outputs), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers)


class UNet(Baseline):
    def __init__(self, settings: UNetSettings, spec: InputSpec) -> None:
        super().__init__(spec)
        self.width = settings.width
        widths = [settings.width * 2**level for level in range(settings.depth + 1)]
        self.encoders = nn.ModuleList(map(_stage, [self.inputs, *widths], widths))
        rising = widths[-2::-1]
        self.doublings = nn.ModuleList(nn.ConvTranspose3d(2 * w, w, 2, stride=2) for w in rising)
        self.decoders = nn.ModuleList(_stage(2 * width, width) for width in rising)
        self.project = nn.Conv3d(settings.width, spec.channels, 1)

    def compute(self, inputs: Tensor) -> Tensor:
        multiple = 2 ** len(self.decoders)
        # Batch norm needs more than one cell at the bottom.
        hidden = self.lengthened(inputs, multiple, shortest=2 * multiple)
        hidden = hidden.contiguous(memory_format=torch.channels_last_3d)
        skips: list[Tensor] = []
        for encoder in self.encoders:
            skips.append(encoder(max_pool3d(skips[-1], 2) if skips else hidden))
        hidden = skips.pop()
        for doubling, decoder in zip(self.doublings, self.decoders, strict=True):
            hidden = decoder(torch.cat([doubling(hidden), skips.pop()], 1))
        return self.project(hidden)

    def bytes_per_cell(self) -> int:
        return 10 * self.width * self.dtype.itemsize
