"""Holding the energy of the largest scales, where the solver's forcing conserves it.

Many solvers stir a box by amplifying its longest waves just enough to keep their energy. Nothing
pulls that energy back to a level, so the least error in each step would add up without end.
"""

from jaxtyping import Float
from torch import Tensor

from scalesplit.grid.regions import Region, whole
from scalesplit.model.closure.bands import Bands
from scalesplit.model.closure.closure import TINY, Closure
from scalesplit.model.executor import Executor
from scalesplit.model.frames import Frames, Values


def squared_waves(bands: Bands, corner: Region) -> Float[Tensor, "x y z"]:
    x, y, z = (waves[span] ** 2 for waves, span in zip(bands.waves, corner, strict=True))
    return x[:, None, None] + y[:, None] + z


def hold_stirred_energy(
    closure: Closure, frames: Frames, state: Frames, executor: Executor
) -> Frames:
    """`frames` with as much energy in the stirred modes as `state` has."""
    if not closure.stirred.any():
        return frames
    transforms = closure.transforms(frames.grid, executor)
    x, y, z = (
        int((waves**2 < closure.stirred.max().item()).sum()) for waves in transforms.bands.waves
    )
    corner = whole((x, y, z))
    squares = squared_waves(transforms.bands, corner).to(executor.device)
    lowest, highest = closure.stirred[..., None, None, None]

    def stirred(field: Frames) -> Values:
        modes = transforms.lowest_modes(lambda box: closure.scaled(field, None, None, box), corner)
        return modes * ((squares > lowest) & (squares < highest))

    after, before = map(stirred, (frames, state))
    now, wanted = (closure.pooling @ one.square().sum((1, 2, 3)) + TINY for one in (after, before))
    shift = after * ((wanted / now).sqrt() - 1).view_as(closure.scale) * closure.scale

    def held(_: int, region: Region) -> Values:
        values = frames.read(0, region).to(executor.device)
        return values + transforms.from_lowest_modes(shift, corner, region)

    return executor.collect(held, frames.grid, 1, transforms.regions)
