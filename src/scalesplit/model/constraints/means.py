"""Holding the domain means that the data conserve.

No patch shows a domain's mean, so nothing in training holds it, and in a long rollout it drifts.
"""

import functools
import math
from collections.abc import Sequence

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn

from scalesplit.data.constraints.kinds import Constraints, Wall
from scalesplit.grid.grid import Grid
from scalesplit.grid.regions import Region
from scalesplit.model.constraints.bounds import room
from scalesplit.model.constraints.pencils import Pencils
from scalesplit.model.constraints.walls import keeping_walls
from scalesplit.model.executor import Executor
from scalesplit.model.frames import Frames, Values
from scalesplit.model.normalization import PerChannel


class ConservedMeans(nn.Module):
    # One for the channels whose mean stays as it is, else zero.
    steady: PerChannel

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("steady", torch.zeros(channels, 1, 1, 1))

    def hold(
        self,
        frames: Frames,
        state: Frames,
        constraints: Constraints,
        channels: Sequence[str],
        executor: Executor,
    ) -> tuple[Frames, Float[Tensor, " channel"]]:
        """`frames` with the means of `state`, and by how much that moved each.

        The shift is uniform, but fades towards walls and bounds so as to keep those.
        """
        grid, pencils = frames.grid, Pencils(executor, frames.grid, len(channels))
        regions = pencils.regions

        def mean(parts: list[Tensor]) -> PerChannel:
            return (torch.stack(parts).sum(0) / math.prod(grid.shape)).view_as(self.steady).float()

        def total(values: Values) -> Tensor:
            return values.sum((2, 3)).double().sum(1)

        changes = [total(pencils.read(frames, r) - pencils.read(state, r)) for r in regions]
        correction = -self.steady * mean(changes)
        if not (constraints.walls or constraints.bounds):
            frames.add(correction, regions)
            return frames, correction.flatten()

        profiles = _profiles(constraints.walls, tuple(channels), grid)
        bounded = {channels.index(bounds.channel): bounds for bounds in constraints.bounds}

        def shape_in(region: Region) -> Values:
            values = pencils.read(frames, region)
            x, y, z = (
                pencils.constant(lines[:, span], values)
                for lines, span in zip(profiles, region, strict=True)
            )
            shape = x[:, :, None, None] * (y[:, :, None] * z[:, None])[:, None]
            if not bounded:
                return shape
            return torch.stack(
                [
                    own * room(values[index], bounded[index]) if index in bounded else own
                    for index, own in enumerate(shape)
                ]
            )

        only = shape_in(regions[0]) if len(regions) == 1 else None
        size = mean([total(shape_in(region) if only is None else only) for region in regions])
        # No cell of a bounded channel may be moved by more than its room.
        limits = np.array([0.5 if index in bounded else np.inf for index in range(len(channels))])
        limit = pencils.constant(limits, size).view_as(size)
        factor = (correction / size.clamp(min=1e-30)).clamp(-limit, limit)

        def shifted(_: int, region: Region) -> Values:
            shape = shape_in(region) if only is None else only
            return pencils.read(frames, region) + shape * factor

        return executor.collect(shifted, grid, 1, regions), (factor * size).flatten()


@functools.lru_cache(maxsize=4)
def _profiles(walls: tuple[Wall, ...], channels: tuple[str, ...], grid: Grid) -> list[np.ndarray]:
    """For each axis and channel, the line nearest to all ones that is zero at the walls."""
    own = [[wall for wall in walls if wall.channel == channel] for channel in channels]
    return [np.stack([keeping_walls(each, grid, axis).sum(1) for each in own]) for axis in range(3)]
