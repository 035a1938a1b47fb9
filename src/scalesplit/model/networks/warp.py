"""Looking upstream: the state sampled at displacements that the network chooses cell by cell."""

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import grid_sample

from scalesplit.hardware import compilable

# Outputs of about unit size then mean a few cells.
DISPLACEMENT_SCALE = 2.0


def upstream_differences(
    state: Float[Tensor, "batch wide_x wide_y wide_z channel"],
    shifts: Float[Tensor, "batch x y z head_and_axis"],
) -> Float[Tensor, "batch x y z channel_and_head"]:
    """The state at each head's displacement, less its value in place, in the shifts' precision.

    `state` reaches equally far past the cells on all sides, and no displacement reaches farther.
    """
    reach = (state.shape[1] - shifts.shape[1]) // 2
    # On a CPU, grid_sample shares out only the batch among threads, so the heads join that.
    copies = state[:, None].expand(-1, shifts.shape[-1] // 3, *state.shape[1:]).flatten(0, 1)
    sampled = grid_sample(copies.movedim(-1, 1), _places(shifts, reach), align_corners=True)
    return _differences(sampled, state[:, *[slice(reach, -reach)] * 3], shifts.dtype)


@compilable
def _places(shifts: Tensor, reach: int) -> Float[Tensor, "batch_and_head x y z 3"]:
    """As grid_sample takes them: the axes backwards, each from -1 to 1."""
    shape = shifts.shape[1:4]
    # With channels first, every line of arithmetic below runs over whole rows.
    shifts = shifts.movedim(-1, 1).to(torch.float32, memory_format=torch.contiguous_format)
    shifts = reach * torch.tanh(shifts.unflatten(1, (-1, 3)) * (DISPLACEMENT_SCALE / reach))
    places = []
    for axis, (size, shift) in enumerate(zip(shape[::-1], shifts.unbind(2), strict=True)):
        cells = torch.arange(reach, reach + size, device=shifts.device).view(-1, *[1] * axis)
        places.append((shift + cells) * (2 / (size + 2 * reach - 1)) - 1)
    return torch.stack(places, -1).flatten(0, 1)


@compilable
def _differences(sampled: Tensor, here: Tensor, dtype: torch.dtype) -> Tensor:
    differences = (
        sampled.unflatten(0, (len(here), -1)).transpose(1, 2) - here.movedim(-1, 1)[:, :, None]
    )
    return differences.flatten(1, 2).to(dtype).movedim(1, -1).contiguous()
