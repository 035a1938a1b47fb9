"""Which pairs of frames train a model, which select it, and which test it."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from scalesplit.data.dataset import Dataset, Pair
from scalesplit.errors import ScaleSplitError


class Split(NamedTuple):
    train: list[Pair]
    validation: list[Pair]
    test: list[Pair]


def split_pairs(data: Dataset) -> Split:
    """The data's own split; else the last tenth tests and the tenth before it validates.

    Tenths are of the trajectories where there are enough, and else of each one's frames. No pair
    crosses from one part to another.
    """
    given = data.given_split or {"train": tuple(range(data.trajectory_count))}
    parts = {role: _pairs(data, given.get(role, ())) for role in Split._fields}
    missing = [role for role in ("validation", "test") if not given.get(role)]
    trajectories = list(given.get("train", ()))
    if len(trajectories) > len(missing):
        held = max(len(trajectories) // 10, 1)
        for role in reversed(missing):
            parts[role], trajectories = _pairs(data, trajectories[-held:]), trajectories[:-held]
        parts["train"] = _pairs(data, trajectories)
    else:
        pairs, parts["train"] = parts["train"], []
        for trajectory in trajectories:
            stop = data.frame_count(trajectory)
            held = max(stop // 10, data.lag + 1)
            for role in (*reversed(missing), "train"):
                start = 0 if role == "train" else stop - held
                parts[role] += [
                    pair
                    for pair in pairs
                    if pair.trajectory == trajectory and start <= pair.start and pair.end < stop
                ]
                stop = start
    if empty := [role for role in Split._fields if not parts[role]]:
        frames = sum(map(data.frame_count, range(data.trajectory_count)))
        raise ScaleSplitError(
            f"{data.name} has too few frames ({frames}): no pair is left for the {empty[0]} set. "
            f"Training, validation and test need {data.lag + 1} consecutive frames each."
        )
    return Split(**parts)


def reduced(pairs: Sequence[Pair], fraction: float) -> list[Pair]:
    """A share of the training pairs, as in appendix C.1: whole trajectories, else the latest."""
    trajectories = sorted({pair.trajectory for pair in pairs})
    kept = set(trajectories[: max(round(fraction * len(trajectories)), 1)])
    chosen = [pair for pair in pairs if pair.trajectory in kept]
    if fraction * len(trajectories) >= 1:
        return chosen
    return chosen[-max(round(fraction * len(pairs)), 1) :]


def describe(pairs: Sequence[Pair]) -> str:
    trajectories = sorted({pair.trajectory for pair in pairs})
    count = f"{len(pairs)} pair{'s' * (len(pairs) != 1)}"
    if len(trajectories) > 1:
        return f"{count} from {len(trajectories)} trajectories"
    return f"{count} (frames {pairs[0].start} to {pairs[-1].end} of trajectory {trajectories[0]})"


def frame_digests(data: Dataset) -> dict[tuple[int, int], str]:
    """A hash of the middle of each (trajectory, frame): it survives moving or converting a file."""
    x, y, z = (slice(max(size // 2 - 16, 0), min(size // 2 + 16, size)) for size in data.shape)
    return {
        (trajectory, frame): _digest(data.read(frame, (x, y, z), trajectory).tobytes())
        for trajectory in range(data.trajectory_count)
        for frame in range(data.frame_count(trajectory))
    }


def fingerprint(digests: dict[tuple[int, int], str], split: Split) -> str:
    return _digest(repr((digests, [[pair[:3] for pair in part] for part in split])).encode())


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _pairs(data: Dataset, trajectories: Iterable[int]) -> list[Pair]:
    return [pair for trajectory in trajectories for pair in data.pairs(trajectory)]
