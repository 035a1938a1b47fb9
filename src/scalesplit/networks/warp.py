"""Looking upstream: the state sampled at displacements that the network chooses cell by cell."""

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import grid_sample

# Outputs of about unit size then mean a few cells.
DISPLACEMENT_SCALE = 2.0


def upstream_differences(
    state: Float[Tensor, "batch channel wide_x wide_y wide_z"],
    shifts: Float[Tensor, "batch x y z head_and_axis"],
) -> Float[Tensor, "batch x y z channel_and_head"]:
    """The state at each head's displacement, less its value in place.

    `state` reaches equally far past the cells on all sides, and no displacement reaches farther.
    """
    shape = shifts.shape[1:4]
    reach = (state.shape[2] - shape[0]) // 2
    shifts = shifts.float().unflatten(-1, (-1, 3))
    shifts = reach * torch.tanh(shifts * (DISPLACEMENT_SCALE / reach))
    lines = [torch.arange(reach, reach + size, device=state.device) for size in shape]
    # grid_sample lists the axes backwards, and spans each from -1 to 1.
    cells = torch.stack(torch.meshgrid(*lines, indexing="ij")[::-1], -1)
    steps = torch.stack([2 / (line[-1] + reach) for line in lines[::-1]])
    places = ((cells[..., None, :] + shifts) * steps - 1).flatten(3, 4)
    sampled = grid_sample(state, places, align_corners=True).unflatten(-1, (shape[2], -1))
    here = state[(..., *[slice(reach, -reach)] * 3, None)]
    return (sampled - here).movedim(1, -2).flatten(-2)
