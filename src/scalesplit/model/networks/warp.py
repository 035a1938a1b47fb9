"""Looking upstream: the state sampled at displacements that the network chooses cell by cell."""

import math

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import embedding_bag, pad

from scalesplit.grid.grid import Shape
from scalesplit.model.frames import is_traced
from scalesplit.model.networks.backbone import convolved

# Outputs of about unit size then mean a few cells.
DISPLACEMENT_SCALE = 2.0
MOST_UNGROUPED = 16


class Windows:
    """The state as a table with a row for each cell: the block of `fold`³ cells that starts there.

    A block moves as one, so interpolating it takes eight whole rows. On a CPU that is many times
    faster than `grid_sample`, which fetches every value on its own.

    Without gradients a row holds one plane of its block, and the next row the plane above. That
    table takes a quarter of the work to make, but would double the backward pass.
    """

    def __init__(self, state: Float[Tensor, "batch x y z channel"], fold: int) -> None:
        self.fold, self.sizes = fold, state.shape[1:4]
        self.parts = 1 if torch.is_grad_enabled() or is_traced() or not state.is_cpu else fold
        if fold > 1:
            state = _blocks(state, (fold, fold, fold // self.parts))
        self.shape, self.table = state.shape[1:4], state.reshape(-1, state.shape[-1])
        self.strides = self.shape[1] * self.shape[2], self.shape[2], 1

    def upstream_differences(
        self, shifts: Float[Tensor, "batch x y z head_and_axis"], reach: int
    ) -> Float[Tensor, "batch x y z part_head_and_value"]:
        """Each block at each head's displacement, less the block in place.

        The blocks lie in the middle of the state, at least `reach` cells from its faces, and no
        displacement is longer.
        """
        batch, *blocks, _ = shifts.shape
        device = shifts.device
        here = torch.arange(batch, device=device) * (self.shape[0] * self.strides[0])
        for count, size, stride in zip(blocks, self.sizes, self.strides, strict=True):
            first = (size - self.fold * count) // 2
            here = (
                here[..., None] + (first + self.fold * torch.arange(count, device=device)) * stride
            )
        here = here.flatten()
        # With cells last, the arithmetic below runs over long rows. The axes come as z, y, x.
        moves = shifts.reshape(len(here), -1, 3).permute(2, 0, 1).float().contiguous()
        # This is reach * tanh(...), but on AMD processors `tanh` takes nine times as long.
        moves = 2 * reach * torch.sigmoid(moves * (2 * DISPLACEMENT_SCALE / reach)) - reach
        whole = moves.detach().floor().clamp(max=reach - 1)
        z, y, x = (torch.stack([1 - part, part]) for part in moves - whole)
        weights = (x[:, None, None] * y[:, None] * z).flatten(0, 2).flatten(1)
        # The block in place is a ninth row, with weight -1.
        weights = pad(weights, (0, 0, 0, 1), value=-1).to(self.table.dtype).T.contiguous()
        z, y, x = whole.long()
        moved = x * self.strides[0] + y * self.strides[1] + z
        # Made on the device, since a CUDA graph cannot record a copy from the host.
        x, y, z = (stride * torch.arange(2, device=device) for stride in self.strides)
        corners = (x[:, None, None] + y[:, None] + z).flatten()
        offsets = pad(moved[..., None] + corners, (0, 1))
        rows = (offsets + here[:, None, None]).flatten(0, 1)
        if is_traced() or not shifts.is_cpu:
            # `embedding_bag` has no forward derivative, and no bfloat16 gradient on CUDA.
            return (self.table[rows] * weights[..., None]).sum(1).view(batch, *blocks, -1)
        parts = [
            embedding_bag(rows, self.table[part:], per_sample_weights=weights, mode="sum")
            for part in range(self.parts)
        ]
        parts = [part.view(batch, *blocks, -1) for part in parts]
        return torch.cat(parts, -1) if parts[1:] else parts[0]

    def arranged(self, weight: Tensor) -> Tensor:
        """A matrix whose columns run by head and then by value, in the differences' order."""
        return weight.reshape(len(weight), -1, self.parts).mT.flatten(1)


def _blocks(state: Tensor, shape: Shape) -> Tensor:
    """Each channel's values in a block, copied by a convolution: `cat` takes ten times as long."""
    channels, cells = state.shape[-1], math.prod(shape)
    # One group is fastest, but its work grows with the square of the channels.
    groups = 1 if channels <= MOST_UNGROUPED else channels
    own = channels // groups
    kernel = torch.eye(own * cells, dtype=state.dtype, device=state.device).repeat(groups, 1)
    kernel = kernel.view(-1, own, *shape).movedim(1, -1).contiguous()
    return convolved(state, kernel, groups=groups)
