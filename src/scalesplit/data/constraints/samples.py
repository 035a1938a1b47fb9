"""The few steps from which constraints are found."""

import functools
import math
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Float

from scalesplit.data.constraints.measures import Read, fluid_values
from scalesplit.data.dataset import Dataset, Pair
from scalesplit.grid.regions import Region

# So many steps in all, but at least one of each case.
STEPS = 8
# While they are no larger than this together, the frames are read only once.
HELD_VALUES = 2**24


class Frame:
    def __init__(self, data: Dataset, trajectory: int, index: int, hold: bool = False) -> None:
        self.grid = data.grid_of(trajectory)
        mask = data.case_data(trajectory)[0].statics.mask(data.case_data(trajectory)[1])
        self.solid: Callable[[Region], np.ndarray] | None = None if mask is None else mask.read
        whole = functools.cache(lambda: data.frame(index, trajectory))
        self.read: Read = lambda region: (
            whole()[:, *region] if hold else data.read(index, region, trajectory)
        )

    @functools.cached_property
    def summary(self) -> Float[np.ndarray, "mean_spread_lowest_highest channel"]:
        """Of the fluid cells."""
        offset, parts = None, []
        for values in fluid_values(self.read, self.grid.shape, self.solid):
            offset = values[:, :1].astype(np.float64) if offset is None else offset
            shifted, count = values - offset, np.full(len(values), values.shape[1])
            squares = np.einsum("ij,ij->i", shifted, shifted)
            parts.append((count, shifted.sum(1), squares, values.min(1), values.max(1)))
        assert offset is not None
        counts, sums, squares, lowest, highest = np.swapaxes(parts, 0, 1)
        mean = sums.sum(0) / counts.sum(0)
        spread = np.sqrt(np.maximum(squares.sum(0) / counts.sum(0) - mean**2, 0))
        return np.stack([mean + offset[:, 0], spread, lowest.min(0), highest.max(0)])


class Samples:
    """Steps spread over the given pairs. Constraints are judged on their ends.

    A simulation's first frame often breaks them, and no model is asked to predict that one.
    """

    def __init__(self, data: Dataset, pairs: Sequence[Pair]) -> None:
        cases = defaultdict(list)
        for pair in pairs:
            cases[data.case_of(pair.trajectory)].append(pair)
        places = np.linspace(1, 0, max(STEPS // len(cases), 1))
        picked = [
            own[index]
            for own in cases.values()
            for index in np.unique((places * (len(own) - 1)).round().astype(int))
        ]
        cells = sum(math.prod(data.grid_of(pair.trajectory).shape) for pair in picked)
        hold = 2 * cells * len(data.channels) <= HELD_VALUES
        self.data, self.pairs = data, pairs
        self.starts = [Frame(data, pair.trajectory, pair.start, hold) for pair in picked]
        self.ends = [Frame(data, pair.trajectory, pair.end, hold) for pair in picked]
        self.has_solids = any(frame.solid is not None for frame in self.ends)

    @functools.cached_property
    def summaries(self) -> Float[np.ndarray, "mean_spread_lowest_highest frame channel"]:
        return np.stack([frame.summary for frame in self.ends], 1)

    @functools.cached_property
    def scales(self) -> Float[np.ndarray, " channel"]:
        """Each channel's spread; 1 if it is constant."""
        spread = np.sqrt(np.square(self.summaries[1]).mean(0))
        return np.where(spread > 0, spread, 1.0)

    @functools.cached_property
    def rounding(self) -> Float[np.ndarray, " channel"]:
        """How far rounding may move a sum of a few of a channel's values."""
        return 8 * np.finfo(np.float32).eps * np.abs(self.summaries[2:]).max((0, 1))
