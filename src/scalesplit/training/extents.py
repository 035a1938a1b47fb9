"""The training and validation pairs, in a group for each extent that the cases have."""

import functools
from collections import defaultdict

import numpy as np

from scalesplit.data.dataset import Dataset, Pair
from scalesplit.data.splits import Split
from scalesplit.execution.pairs import FramePairs, earlier_frames
from scalesplit.execution.workspace import Workspace
from scalesplit.grid.grid import Shape
from scalesplit.model.split import SplitModel

# A model that takes the earlier frame is also taught without it, in one round of so many.
ROUNDS = 3


class Extent:
    """Rows begin with the training pairs, once each; `model` shares the run's weights."""

    def __init__(
        self, model: SplitModel, data: Dataset, split: Split, workspace: Workspace
    ) -> None:
        self.pairs, self.workspace = split.train, workspace
        pairs = split.train + split.validation
        self.all_pairs, self.cases = pairs, [data.case_of(pair.trajectory) for pair in pairs]
        self.model = model.on(data.grid_of(pairs[0].trajectory))
        self.training = np.arange(len(split.train))
        self.validation = np.arange(len(split.train), len(pairs))
        earlier = None
        if model.specification.architecture.previous:
            before = functools.cache(functools.partial(earlier_frames, data))
            # An earlier frame of the test set would teach the model something about that set.
            allowed = {(pair.trajectory, frame) for pair in pairs for frame in pair[1:3]}
            found = [before(pair.trajectory).get(pair.start) for pair in pairs]
            earlier = [
                frame if (pair.trajectory, frame) in allowed else None
                for pair, frame in zip(pairs, found, strict=True)
            ] + [None] * len(split.train)
            alone = len(pairs) + self.training
            self.training = np.concatenate([*[self.training] * (ROUNDS - 1), alone])
            pairs = pairs + split.train
        self.fine = FramePairs.of(data, pairs, model.problem, earlier).mapped(workspace.hold)

    @functools.cached_property
    def coarse(self) -> FramePairs:
        shape = self.model.coarse_shape
        assert shape is not None
        return self.fine.mapped(lambda frames: self.workspace.coarsen(frames, shape))


def extents_of(
    model: SplitModel, data: Dataset, split: Split, workspace: Workspace
) -> list[Extent]:
    groups: dict[Shape, tuple[list[Pair], list[Pair]]] = defaultdict(lambda: ([], []))
    for role, pairs in enumerate((split.train, split.validation)):
        for pair in pairs:
            groups[data.grid_of(pair.trajectory).shape][role].append(pair)
    return [Extent(model, data, Split(*parts, []), workspace) for parts in groups.values()]
