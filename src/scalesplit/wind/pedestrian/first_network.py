"""The network of models that were stored in format version 1."""

from torch import nn
from torch.nn.functional import gelu, pixel_shuffle

from scalesplit.wind.pedestrian.features import SITE_CHANNELS, STREET_CHANNELS
from scalesplit.wind.pedestrian.layers import Batch, Convolution, coarsen, refine
from scalesplit.wind.pedestrian.network import OUTPUT_SIGNS, Network

PARENT_WIDTH, CHILD_WIDTH, WALL_WIDTH = 64, 48, 28


class FirstNetwork(Network):
    format_version = 1

    def __init__(self) -> None:
        super().__init__()
        wide, narrow, inputs = PARENT_WIDTH, CHILD_WIDTH, SITE_CHANNELS + 4 * STREET_CHANNELS
        parent = {
            "down": nn.Sequential(Convolution(narrow, wide, 1), *_blocks(wide, 1)),
            "site": nn.Sequential(*_blocks(wide, 1, 2, 3)),
            "up": nn.Sequential(*_blocks(wide, 1), Convolution(wide, narrow, 1)),
        }
        child = {
            "look": nn.Sequential(Convolution(inputs, narrow, 1), *_blocks(narrow, 1)),
            "street": nn.Sequential(*_blocks(narrow, 2, 1)),
            "unfold": Convolution(narrow, 4 * WALL_WIDTH, 1),
            "walls": Convolution(STREET_CHANNELS, WALL_WIDTH),
            "mix": Convolution(WALL_WIDTH, WALL_WIDTH),
            "head": Convolution(WALL_WIDTH, len(OUTPUT_SIGNS), 1),
        }
        self.parent, self.child = nn.ModuleDict(parent), nn.ModuleDict(child)

    def outputs(self, street: Batch, folded: Batch, draft: bool) -> Batch:
        parent, child = self.parent, self.child
        seen = child["look"](folded)
        values = parent["down"](coarsen(seen))
        coarse = coarsen(values)
        seen = seen + refine(parent["up"](values + refine(parent["site"](coarse) - coarse)))
        values = pixel_shuffle(child["unfold"](child["street"](seen)), 2) + child["walls"](street)
        values = child["head"](values + gelu(child["mix"](gelu(values))))
        return coarsen(values) if draft else values


class FirstBlock(nn.Module):
    def __init__(self, width: int, dilation: int) -> None:
        super().__init__()
        self.first = Convolution(width, width, dilation=dilation)
        self.second = Convolution(width, width)

    def forward(self, values: Batch) -> Batch:
        return values + self.second(gelu(self.first(values)))


def _blocks(width: int, *dilations: int) -> list[FirstBlock]:
    return [FirstBlock(width, dilation) for dilation in dilations]
