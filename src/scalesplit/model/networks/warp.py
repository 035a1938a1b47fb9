"""Looking upstream: the state sampled at displacements that the network chooses cell by cell."""

import itertools

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import embedding_bag

from scalesplit.model.frames import is_traced

# Outputs of about unit size then mean a few cells.
DISPLACEMENT_SCALE = 2.0


class Windows:
    """The state as a table with a row for each cell: the block of `fold`³ cells that starts there.

    A block moves as one, so interpolating it takes eight whole rows. On a CPU that is many times
    faster than `grid_sample`, which fetches every value on its own.
    """

    def __init__(self, state: Float[Tensor, "batch x y z channel"], fold: int) -> None:
        self.batch, *self.shape, _ = state.shape
        self.fold, self.strides = fold, (self.shape[1] * self.shape[2], self.shape[2], 1)
        self.table = state.reshape(-1, state.shape[-1])
        for stride in self.strides[::-1] if fold > 1 else ():
            rows = len(self.table) - (fold - 1) * stride
            shifted = [self.table[step * stride :][:rows] for step in range(fold)]
            self.table = torch.cat(shifted, 1)

    def upstream_differences(
        self, shifts: Float[Tensor, "batch x y z head_and_axis"]
    ) -> Float[Tensor, "batch x y z head_and_value"]:
        """Each block at each head's displacement, less the block in place.

        The blocks lie in the middle of the state, and no displacement reaches past it.
        """
        batch, *blocks, _ = shifts.shape
        reach = (self.shape[0] - self.fold * blocks[0]) // 2
        device = shifts.device
        here = torch.arange(batch, device=device) * (self.shape[0] * self.strides[0])
        for count, stride in zip(blocks, self.strides, strict=True):
            here = (
                here[..., None] + (reach + self.fold * torch.arange(count, device=device)) * stride
            )
        here = here.flatten()
        # With cells last, the arithmetic below runs over long rows. The axes come as z, y, x.
        moves = shifts.reshape(len(here), -1, 3).permute(2, 0, 1).float().contiguous()
        moves = reach * torch.tanh(moves * (DISPLACEMENT_SCALE / reach))
        whole = moves.detach().floor().clamp(max=reach - 1)
        z, y, x = (torch.stack([1 - part, part]) for part in moves - whole)
        weights = (x[:, None, None] * y[:, None] * z).flatten(0, 2).flatten(1).T
        z, y, x = whole.long()
        first = here[:, None] + x * self.strides[0] + y * self.strides[1] + z
        corners = [sum(steps) for steps in itertools.product(*((0, s) for s in self.strides))]
        rows = first.reshape(-1, 1) + torch.tensor(corners, device=device)
        weights = weights.to(self.table.dtype).contiguous()
        if is_traced() or not shifts.is_cpu:
            # `embedding_bag` has no forward derivative, and no bfloat16 gradient on CUDA.
            sampled = (self.table[rows] * weights[..., None]).sum(1)
        else:
            sampled = embedding_bag(rows, self.table, per_sample_weights=weights, mode="sum")
        in_place = self.table.index_select(0, here)[:, None]
        return (sampled.view(len(here), -1, sampled.shape[-1]) - in_place).view(batch, *blocks, -1)
