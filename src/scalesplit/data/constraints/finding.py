"""The constraints of a data set: those that it obeys, with the user's changes."""

import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from scalesplit.data.constraints import bounds
from scalesplit.data.constraints.divergence import find_divergence
from scalesplit.data.constraints.kinds import Bounds, Constraints, Divergence, Wall
from scalesplit.data.constraints.means import has_closed_domain, steady_channels
from scalesplit.data.constraints.samples import Samples
from scalesplit.data.constraints.walls import wall_candidates
from scalesplit.data.dataset import Dataset, Pair
from scalesplit.data.fields import channel_slices
from scalesplit.data.inference.divergence import NEARLY_FREE

# An axis with fewer points has no room for two walls and a flow between them.
FEWEST_POINTS = 4


class Candidates:
    """All that could be held, each with its level in the data and whether the data obey it."""

    def __init__(
        self, data: Dataset, pairs: Sequence[Pair], extremes: np.ndarray | None = None
    ) -> None:
        """`extremes` spares a pass over the frames: each channel's lowest and highest value."""
        self.data, self.samples, self._extremes = data, Samples(data, pairs), extremes

    @functools.cached_property
    def divergences(self) -> list[Divergence]:
        found = (
            find_divergence(self.samples, field.name, span)
            for field, span in channel_slices(self.data.fields).items()
            if field.rank == 1
        )
        return list(filter(None, found))

    @functools.cached_property
    def walls(self) -> list[Wall]:
        grids = [frame.grid for frame in self.samples.ends]
        return [
            wall
            for axis, end in itertools.product(range(3), (0, -1))
            if not (self.samples.has_solids or grids[0].periodic[axis])
            and all(grid.shape[axis] >= FEWEST_POINTS for grid in grids)
            for wall in wall_candidates(self.samples, axis, end)
        ]

    def judged(self, proposal: Bounds) -> Bounds:
        if self._extremes is None:
            self._extremes = bounds.all_extremes(self.samples)
        return bounds.judged(
            proposal, *self._extremes[:, self.data.channels.index(proposal.channel)]
        )

    def found(self) -> Constraints:
        """What the data obey, and a divergence that they nearly obey, which is only measured."""
        walls, limits = tuple(wall for wall in self.walls if wall.held), []
        for field in self.data.fields:
            proposed = [] if field.rank else bounds.propose_bounds(self.samples, field.name, walls)
            limits += [each for each in map(self.judged, proposed) if each.held][:1]
        nearly = tuple(each for each in self.divergences if each.level < NEARLY_FREE)
        return Constraints(divergences=nearly, walls=walls, bounds=tuple(limits))


def list_constraints(data: Dataset, ranges: Mapping[str, Sequence[float]]) -> list[dict[str, Any]]:
    """For `inspect`, which knows each channel's range already."""
    pairs = [pair for each in range(data.trajectory_count) for pair in data.pairs(each)]
    # Those ranges include what the files hold in solids, and the first frames.
    extremes = None if data.static_channels else np.transpose([ranges[c] for c in data.channels])
    entries: list[tuple[str, str, float | None, bool]] = [
        (each.name, each.description, each.level, each.held)
        for each in Candidates(data, pairs, extremes).found().every
    ]
    if has_closed_domain(data.grid, data.static_channels):
        entries += [
            (f"mean:{c}", f"a constant mean of {c}", None, True) for c in steady_channels(data)
        ]
    return [dict(zip(("name", "description", "level", "held"), e, strict=True)) for e in entries]
