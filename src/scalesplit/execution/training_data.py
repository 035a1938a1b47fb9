"""Finding again the frames that a model learned from."""

import contextlib
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from scalesplit.data.dataset import Dataset, Pair
from scalesplit.data.provenance import recognise
from scalesplit.data.splits import split_pairs
from scalesplit.errors import ScaleSplitError
from scalesplit.execution.matching import open_for
from scalesplit.model.split import SplitModel


def training_pairs(model: SplitModel, data: Dataset) -> tuple[Dataset, list[Pair]] | None:
    """Where training read them, or else in `data`; None if neither holds them."""
    record = model.specification.provenance
    seen = set(record.seen_frames) - set(record.validation_frames)
    for source in None, data:
        with contextlib.suppress(ScaleSplitError):
            found = open_for(model, source)
            # Runs of format 1 list no validation frames, and knew no cases.
            pairs = split_pairs(found, by_case=bool(record.validation_frames)).train
            last = {pair.trajectory: pair.end for pair in pairs}
            if used := {index for index, end in last.items() if recognise(found, index, end, seen)}:
                return found, [pair for pair in pairs if pair.trajectory in used]
    return None


def sampled_frames(pairs: Iterable[Pair], most: int) -> dict[int, list[int]]:
    """Of each trajectory, evenly spread from its first frame among the pairs to its last."""
    frames: dict[int, set[int]] = defaultdict(set)
    for pair in pairs:
        frames[pair.trajectory] |= {pair.start, pair.end}
    shares = np.linspace(0, 1, most)
    return {
        trajectory: np.unique(np.quantile(list(held), shares, method="nearest")).tolist()
        for trajectory, held in frames.items()
    }
