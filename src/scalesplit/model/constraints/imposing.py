"""All constraints in turn. Each leaves those before it as they are."""

from collections.abc import Mapping

import torch
from torch import Tensor

from scalesplit.data.constraints.kinds import Constraints, Wall
from scalesplit.grid.regions import Region
from scalesplit.model.constraints.bounds import hold_bounds
from scalesplit.model.constraints.pencils import Pencils
from scalesplit.model.constraints.projection import project
from scalesplit.model.constraints.walls import hold_walls
from scalesplit.model.executor import Executor
from scalesplit.model.frames import Frames, Values
from scalesplit.model.normalization import fluid_cells
from scalesplit.model.specification import Problem


def impose(
    frames: Frames,
    sources: Mapping[str, Frames],
    constraints: Constraints,
    problem: Problem,
    executor: Executor,
) -> tuple[Frames, dict[str, Tensor]]:
    """The corrected frame, and by kind the root mean square of what each channel was moved by."""
    added: dict[str, Tensor] = {}
    if not constraints.every:
        return frames, added
    channels = problem.channels
    pencils = Pencils(executor, frames.grid, len(channels))

    def walls_of(channel: str) -> list[Wall]:
        return [wall for wall in constraints.walls if wall.channel == channel]

    if constraints.walls:
        frames = hold_walls(frames, sources["state"], constraints.walls, channels, pencils)
        added["wall"] = pencils.added()
    for divergence in constraints.divergences:
        first = channels.index(f"{divergence.field}_x")
        walls = list(map(walls_of, channels[first : first + 3]))
        frames = project(frames, first, divergence, walls, pencils)
    if constraints.divergences:
        added["divergence"] = pencils.added()
    solids = sources["static"] if problem.has_solids else None
    if constraints.divergences and solids is not None:
        frames = _with_solids(frames, sources["state"], solids, pencils)
    for bounds in constraints.bounds:
        index = channels.index(bounds.channel)
        frames = hold_bounds(frames, index, bounds, walls_of(bounds.channel), solids, pencils)
    if constraints.bounds:
        added["bounds"] = pencils.added()
    return frames, added


def _with_solids(frames: Frames, state: Frames, static: Frames, pencils: Pencils) -> Frames:
    """The projection moves solid cells too. Putting them back leaves a divergence beside them."""

    def restored(_: int, region: Region) -> Values:
        new, old, solid = (pencils.read(each, region) for each in (frames, state, static))
        return torch.where(fluid_cells(solid), new, old)

    return pencils.executor.collect(restored, frames.grid, 1, pencils.regions)
