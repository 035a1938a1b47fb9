"""The error on frames that trained a model, beside that on the frames that only validated it."""

import math
from typing import NamedTuple

import numpy as np

from scalesplit.data import splits
from scalesplit.data.dataset import Pair
from scalesplit.evaluation.driver import Driver
from scalesplit.evaluation.held_out import own_split, unseen
from scalesplit.evaluation.views import spread
from scalesplit.model.split import SplitModel

MOST_PAIRS = 6
# Pairs differ by about this share at least, which one or two of them cannot show.
LEAST_SCATTER = 0.2


class Gap(NamedTuple):
    """Each error is a one-step NMSE over that of persistence, as a geometric mean of `pairs`."""

    training: float
    validation: float
    pairs: int
    # Of the logarithm of their ratio.
    standard_error: float


def measure_gap(model: SplitModel, driver: Driver) -> Gap | None:
    """None for data other than the model's own, and where an error is zero or infinite.

    Each validation pair is set beside one of the latest training pairs of its own case, which are
    the most like it where the flow changes with time.
    """
    data, record = driver.data, model.specification.provenance
    if (parts := own_split(model, data)) is None:
        return None
    trained = splits.pairs_by_case(data, parts.train)
    matches = [
        match
        for case, pairs in splits.pairs_by_case(data, parts.validation).items()
        for match in zip(reversed(trained.get(case, parts.train)), pairs, strict=False)
    ]
    seen = set(record.seen_frames)
    only_trained = seen - set(record.validation_frames) if record.validation_frames else set()
    # A run may have used a share of its training frames, and may have dropped copies of them.
    matches = [
        (training, validation)
        for training, validation in matches
        if not unseen(data, [training], seen) and unseen(data, [validation], only_trained)
    ]

    def share(pair: Pair) -> float:
        error, persistence = driver.score([pair])[0, 0, :2].nanmean(-1)
        return float((error / persistence).log())

    logs = np.array([list(map(share, matches[at])) for at in spread(len(matches), MOST_PAIRS)])
    if not (len(logs) and np.isfinite(logs).all()):
        return None
    scatter = max(float(np.diff(logs).std(ddof=1)) if len(logs) > 1 else 0, LEAST_SCATTER)
    training, validation = np.exp(logs.mean(0)).tolist()
    return Gap(training, validation, len(logs), scatter / math.sqrt(len(logs)))
