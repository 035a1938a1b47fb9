"""The default Child: unpadded convolutions, so that a cell's result depends on its halo alone.

It has no statistics or coordinates of a patch. It therefore learns on small patches and runs on
large tiles, with no overlap and no seam.
"""

import math
from typing import ClassVar, Literal

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import pad

from scalesplit.grid.grid import Shape
from scalesplit.model.frames import is_traced
from scalesplit.model.networks.backbone import Backbone, Edges, InputSpec, NetworkSettings
from scalesplit.model.networks.layers import (
    Block,
    CellProducts,
    Convolution,
    Hidden,
    Sweep,
    channels_last,
    inner,
    surrounded,
)
from scalesplit.model.networks.warp import Windows

# Convolution kernels work on channels in groups of this many.
CHANNEL_GROUP = 8


class ConvolutionSettings(NetworkSettings):
    width: int = Field(ge=2, le=512)
    # The products that a block forms; by default as many as its width.
    products: int | None = Field(default=None, ge=1, le=1024)
    # Further products after each block, within a hidden cell.
    cell_products: int = Field(default=0, ge=0, le=1024)
    # Each block reaches one hidden cell farther.
    depth: int = Field(ge=1, le=32)
    # How many cells upstream the first layer can look; 0 for flows that move less than a cell.
    sweep: int = Field(default=0, ge=0, le=32)
    # The blocks that a sweep comes before, and the places that each sweep looks at.
    swept_blocks: tuple[int, ...] = (0, 2)
    heads: int = Field(default=2, ge=1, le=8)
    # With 2, each 2³ cells become the channels of one hidden cell: an eighth of the work a layer.
    fold: int = Field(default=1, ge=1, le=2)

    def update_work(self, patch: Shape, batch: int) -> float:
        """In operations of equal cost, fitted to timings; the second term is memory traffic."""
        sides = [size // self.fold for size in patch]
        cells = sum(math.prod(side + 2 * rim + 1 for side in sides) for rim in range(self.depth))
        each = (90 * (self.products or self.width) + 2400) * self.width
        return batch * cells * each * (1.4 if self.sweep else 1)


class LocalSettings(ConvolutionSettings):
    kind: Literal["local"] = "local"
    has_halo: ClassVar[bool] = True

    def patch_side(self, size: int, patch: int | None) -> int:
        side = min(size, patch or size)
        # Folded, a whole axis needs no wide halo, and so may cost less than a part of it.
        if self.fold > 1 and size <= side + self.fold * self.depth:
            side = size
        return side + -side % self.fold

    def build(self, spec: InputSpec) -> Backbone:
        return LocalNetwork(self, spec)


class LocalNetwork(Backbone):
    def __init__(self, settings: ConvolutionSettings, spec: InputSpec) -> None:
        super().__init__()
        self.width, self.channels = width, channels = settings.width, spec.channels
        self.fold = fold = settings.fold
        folded, values = fold > 1, channels * fold**3
        self.first_reach = max(settings.sweep, 1)
        self.halo = self.first_reach + fold * settings.depth
        # Folded, it takes hidden values past a wall as zero, and so need not compute them.
        self.narrow_halo = self.first_reach if folded else None
        self.conditioned = spec.conditioned
        others = channels * spec.conditioned + spec.context
        self.inputs = channels + others
        # Folded, only the state needs to be seen past a hidden cell's own block.
        lifted = channels if folded else self.inputs + -self.inputs % CHANNEL_GROUP
        self.lift = Convolution(lifted, width, fold + 2, math.sqrt(2), fold)
        self.tell = Convolution(others, width, fold, 1, fold) if others and folded else None
        swept = {
            min(index, settings.depth - 1) if folded else index for index in settings.swept_blocks
        }
        self.sweeps = nn.ModuleDict(
            {
                str(index): Sweep(width, values, settings.heads)
                for index in range(settings.depth)
                if settings.sweep and index in swept
            }
        )
        self.blocks = nn.ModuleList(
            Block(width, settings.products or width, clipped=folded) for _ in range(settings.depth)
        )
        self.refinements = nn.ModuleList(
            CellProducts(width, settings.cell_products) if settings.cell_products else nn.Identity()
            for _ in range(settings.depth)
        )
        self.project = Convolution(width, values, 1, gain=0.0)
        # What the last sweep found goes straight to the output, and need not fit the hidden width.
        self.shortcut = None
        if self.sweeps and folded:
            self.shortcut = Convolution(values * settings.heads, values, 1, gain=0.0)

    def forward(
        self, inputs: Tensor, condition: Tensor | None = None, edges: Edges | None = None
    ) -> Tensor:
        if self.conditioned and condition is None:
            condition = torch.zeros_like(inputs[:, : self.channels])
        parts = [inputs] if condition is None else [inputs, condition]
        hidden, state = self._lifted(parts) if self.fold == 1 else self._folded(parts)
        windows = Windows(state, self.fold) if self.sweeps else None
        for index, block in enumerate(self.blocks):
            if str(index) in self.sweeps:
                # Unfolded and without edges, each block leaves one more cell of room upstream.
                reach = self.first_reach + (index if edges is None and self.fold == 1 else 0)
                hidden, upstream = self.sweeps[str(index)](hidden, windows, reach)
            hidden = self.block_input(index, hidden)
            hidden = block(hidden if edges is None else self._within(hidden, edges, index))
            hidden = self.refinements[index](hidden)
        output = self.project(hidden)
        if self.shortcut is not None and windows is not None:
            found = self.shortcut(upstream, windows.arranged(self.shortcut.weight))
            margins = ((found.shape[axis] - output.shape[axis]) // 2 for axis in (1, 2, 3))
            output = output + found[:, *(slice(margin, -margin or None) for margin in margins)]
        return self._unfolded(output)

    def _lifted(self, parts: list[Tensor]) -> tuple[Hidden, Hidden]:
        """The first hidden field, and the state as sweeps sample it."""
        values = self.with_halo(torch.cat([part.movedim(1, -1) for part in parts], -1))
        spare = -self.inputs % CHANNEL_GROUP
        near = pad(values.to(self.dtype), (0, spare, *[1 - self.first_reach] * 6))
        return self.lift(near.contiguous()), values[..., : self.channels]

    def _folded(self, parts: list[Tensor]) -> tuple[Hidden, Hidden]:
        def narrowed(values: Tensor) -> Hidden:
            return channels_last(values).to(self.dtype)

        state = self.with_halo(narrowed(parts[0][:, : self.channels]))
        hidden = self.lift(inner(state, self.first_reach - 1, 1).contiguous())
        if self.tell is None:
            return hidden, state
        others = [part for part in (parts[0][:, self.channels :], *parts[1:]) if part.shape[1]]
        told = torch.cat([inner(part, min(self.first_reach, self.halo), 2) for part in others], 1)
        return hidden + self.tell(narrowed(told)), state

    def _within(self, hidden: Hidden, edges: Edges, index: int) -> Hidden:
        """A block's input: zero outside the domain, and one cell longer along whole axes."""
        first = self.first_reach + self.fold * index
        for axis, inside in edges.inside.items():
            shape = [len(inside), 1, 1, 1, 1]
            shape[1 + axis] = cells = hidden.shape[1 + axis]
            hidden = hidden * inside[:, first :: self.fold][:, :cells].reshape(shape).to(
                hidden.dtype
            )
        return surrounded(hidden, 1, edges)

    def _unfolded(self, output: Hidden) -> Tensor:
        batch, *blocks, _ = output.shape
        output = output.float().view(batch, *blocks, self.channels, *[self.fold] * 3)
        if self.fold == 2 and output.is_cpu and not (is_traced() or torch.compiler.is_compiling()):
            # Two neighbours along z move as one complex number, in a third of the time.
            pairs = torch.view_as_complex(output).permute(0, 4, 1, 5, 2, 6, 3)
            output = torch.view_as_real(pairs.contiguous())
        else:
            output = output.permute(0, 4, 1, 5, 2, 6, 3, 7)
        return output.reshape(batch, self.channels, *(self.fold * count for count in blocks))

    def with_halo(self, values: Hidden) -> Hidden:
        """A patch comes with it."""
        return values

    def block_input(self, index: int, hidden: Hidden) -> Hidden:
        return hidden

    def gains_by_compiling(self, device: torch.device) -> bool:
        """On a CPU nearly all the time is in convolutions, which the compiler leaves alone."""
        return device.type == "cuda"

    def bytes_per_cell(self) -> int:
        size = self.dtype.itemsize
        windows = 3 * self.fold**3 * self.channels * size if self.sweeps else 0
        return 7 * self.width * size // self.fold**3 + 16 * self.inputs + windows
