"""One-step and rollout scores on test data (appendix C), always beside persistence."""

import contextlib
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import torch
from jaxtyping import Float
from torch import Tensor

from scalesplit.data import splits
from scalesplit.data.dataset import Dataset, Pair
from scalesplit.data.opening import open_dataset
from scalesplit.errors import ScaleSplitError
from scalesplit.evaluation.following import MEASURES, PERSISTENCE, SURROGATE, follow
from scalesplit.execution.forecaster import Forecaster
from scalesplit.execution.workspace import Workspace
from scalesplit.memory import Budget
from scalesplit.progress import note, track

Role = Literal["test", "validation"]


def evaluate(
    model: Forecaster,
    data: Dataset | None = None,
    *,
    steps: int | None = None,
    split: Role = "test",
    memory: str | int | None = None,
) -> dict[str, Any]:
    """Score a model on frames that it has not seen; by default on its own data's test set.

    Returns plain JSON values. An error is None where it is undefined: for a channel that is zero
    everywhere, and for a rollout that diverged.
    """
    data = open_for(model) if data is None else data
    pairs = unseen_pairs(model, data, split)
    protocol = model.specification.protocol
    wanted = protocol.steps if steps is None else steps
    if wanted < 1:
        raise ScaleSplitError(f"A rollout needs at least one step, not {wanted}.")
    segments = rollout_segments(pairs, wanted, protocol.segment)
    length = len(segments[0])
    if length < wanted:
        note(f"Rollouts are shortened from {wanted} steps to {length} to fit the {split} set.")
    workspace = Workspace(Budget(memory), model.device)
    # A rollout's first step is also a one-step prediction, so it is made once.
    starts = {segment[0]: segment for segment in segments}
    tables = {
        pair: _score(model, data, starts.get(pair, [pair]), workspace)
        for pair in track(pairs, "Evaluating", len(pairs))
    }
    one_step = torch.stack([table[0] for table in tables.values()])
    rollout = torch.stack([tables[pair] for pair in starts])
    scores: dict[str, Any] = {
        "data": data.name,
        "split": f"{split}: {splits.describe(pairs)}",
        "rollout_steps": length,
        "rollout_count": len(segments),
        "diverged_rollouts": int(rollout.isinf().flatten(1).any(1).sum()),
        **_summary(one_step, rollout),
    }
    scores["channels"] = {
        name: _summary(one_step[..., [index]], rollout[..., [index]])
        for index, name in enumerate(model.channels)
    }
    return scores


def open_for(model: Forecaster, path: str | Path | None = None, **reading: Any) -> Dataset:
    """Open data for a model: by default its own, which are read as they were in training."""
    origin = model.specification.provenance.origin or {}
    if path is None and not origin:
        raise ScaleSplitError("This model learned from arrays in memory; pass the data to use.")
    if path is None or Path(path).resolve() == Path(origin.get("path", "")).resolve():
        return open_dataset(**origin | reading)
    return open_dataset(path, **reading)


def unseen_pairs(model: Forecaster, data: Dataset, split: Role = "test") -> list[Pair]:
    """The split of the model's own data; of other data, every pair that training did not see."""
    model.problem.require_same(data, data.name)
    provenance = model.specification.provenance
    digests = splits.frame_digests(data)
    # Data too short to split cannot be the training data.
    with contextlib.suppress(ScaleSplitError):
        parts = splits.split_pairs(data)
        if splits.fingerprint(digests, parts) == provenance.fingerprint:
            return list(getattr(parts, split))
    seen = set(provenance.seen_frames)
    trajectories = (data.given_split or {}).get(split) or range(data.trajectory_count)
    pairs = [
        pair
        for trajectory in trajectories
        for pair in data.pairs(trajectory)
        if not {digests[trajectory, pair.start], digests[trajectory, pair.end]} & seen
    ]
    if not pairs:
        raise ScaleSplitError(f"{data.name} has no pair of frames that the model has not seen.")
    for choose in (min, max):
        model.problem.require_interval(choose(pair.interval for pair in pairs), data.name)
    return pairs


def rollout_segments(
    pairs: Sequence[Pair], steps: int, frames: int | None = None
) -> list[list[Pair]]:
    """Chains of `steps` pairs, or of as many as there are, that share no frame.

    With `frames`, a chain starts at most every so many frames.
    """
    following = {(pair.trajectory, pair.start): pair for pair in pairs}
    chains = []
    for pair in pairs:
        chain = [pair]
        while len(chain) < steps and (pair.trajectory, chain[-1].end) in following:
            chain.append(following[pair.trajectory, chain[-1].end])
        chains.append(chain)
    length, free = max(map(len, chains)), (-1, -1)
    segments = []
    for chain in chains:
        first = chain[0]
        if len(chain) == length and (first.trajectory, first.start) >= free:
            segments.append(chain)
            free = first.trajectory, max(chain[-1].end + 1, first.start + (frames or 0))
    return segments


def _score(
    model: Forecaster, data: Dataset, segment: Sequence[Pair], workspace: Workspace
) -> Float[Tensor, "step measure model_and_persistence channel"]:
    moments = follow(model, data, segment, workspace)
    return torch.stack([moment.scores((SURROGATE, PERSISTENCE)) for moment in moments])


def _summary(one_step: Tensor, rollout: Tensor) -> dict[str, Any]:
    summary: dict[str, Any] = {}
    singles, steps = (table.nanmean(-1).nanmean(0) for table in (one_step, rollout))
    for name, single, by_step in zip(MEASURES, singles, steps.unbind(1), strict=True):
        summary |= {
            f"one_step_{name}": _number(single[0]),
            f"persistence_{name}": _number(single[1]),
            f"rollout_{name}": _number(by_step[:, 0].mean()),
            f"rollout_persistence_{name}": _number(by_step[:, 1].mean()),
            f"{name}_by_step": list(map(_number, by_step[:, 0])),
            f"persistence_{name}_by_step": list(map(_number, by_step[:, 1])),
        }
    return summary


def _number(value: Tensor) -> float | None:
    return value.item() if math.isfinite(value) else None
