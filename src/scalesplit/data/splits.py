"""Which pairs of frames train a model, which select it, and which test it."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from scalesplit.data.dataset import Dataset, Pair
from scalesplit.data.provenance import digest, frame_digest, middle_digest
from scalesplit.errors import ScaleSplitError


class Split(NamedTuple):
    train: list[Pair]
    validation: list[Pair]
    test: list[Pair]


def split_pairs(data: Dataset, *, by_case: bool = True) -> Split:
    """The data's own split; else whole cases test, or the end of each case.

    No pair crosses from one part to another. Runs of format 1 were split without `by_case`.
    """
    given = data.given_split or {}
    placed = {trajectory for part in given.values() for trajectory in part}
    free = [trajectory for trajectory in range(data.trajectory_count) if trajectory not in placed]
    roles = {role: list(given.get(role, ())) for role in Split._fields}
    roles["train"] = sorted([*roles["train"], *free])
    if by_case and not roles["test"]:
        held = _inner_cases(data, roles["train"], {data.case_of(number) for number in free})
        roles["test"] = [number for number in free if data.case_of(number) in held]
        roles["train"] = sorted(set(roles["train"]) - set(roles["test"]))
    missing = [role for role in ("validation", "test") if not roles[role]]
    parts = {role: _pairs(data, roles[role]) for role in Split._fields}
    shares = [_hold_back(data, case, missing) for case in _by_case(data, roles["train"]).values()]
    # Some cases may be too short to spare frames of their own.
    if not (by_case and all(all(share.values()) for share in shares)):
        shares = [_hold_back(data, roles["train"], missing)]
    for role in ("train", *missing):
        parts[role] = sorted(pair for share in shares for pair in share[role])
    if not roles["train"]:
        raise ScaleSplitError(f"No case of {data.name} is left to train on; see their `split`.")
    if empty := [role for role in Split._fields if not parts[role]]:
        frames = sum(map(data.frame_count, range(data.trajectory_count)))
        raise ScaleSplitError(
            f"{data.name} has too few frames ({frames}): no pair is left for the {empty[0]} set. "
            f"Training, validation and test need {data.lag + 1} consecutive frames each."
        )
    return Split(**parts)


def _hold_back(data: Dataset, trajectories: list[int], roles: list[str]) -> dict[str, list[Pair]]:
    """The last tenth goes to the last role, the tenth before it to the other, the rest to train.

    Tenths are of the trajectories where there are enough, and else of each one's frames.
    """
    parts: dict[str, list[Pair]] = {role: [] for role in (*reversed(roles), "train")}
    if len(trajectories) > len(roles):
        held = max(len(trajectories) // 10, 1)
        for role in reversed(roles):
            parts[role], trajectories = _pairs(data, trajectories[-held:]), trajectories[:-held]
        return parts | {"train": _pairs(data, trajectories)}
    for trajectory in trajectories:
        pairs, stop = data.pairs(trajectory), data.frame_count(trajectory)
        held = max(stop // 10, data.case_data(trajectory)[0].lag + 1)
        for role, part in parts.items():
            start = 0 if role == "train" else stop - held
            part += [pair for pair in pairs if start <= pair.start and pair.end < stop]
            stop = start
    return parts


def _inner_cases(data: Dataset, trajectories: list[int], allowed: set[int]) -> set[int]:
    """A tenth of the cases, evenly spread, whose parameters lie within those of the others."""
    groups = _by_case(data, trajectories)
    if len(groups) < 3:
        return set()
    rows = {case: data.parameters(group[0]) for case, group in groups.items()}
    names = sorted(set.intersection(*map(set, rows.values())))
    cases = sorted(rows, key=lambda case: [rows[case][name] for name in names])
    values = np.array([[rows[case][name] for name in names] for case in cases])
    at_ends = values == values.min(0), values == values.max(0)
    kept, count = np.ones(len(cases), bool), max(len(cases) // 10, 1)
    for pick in range(1, count + 1):
        # A case at the end of a range may go only if another one stays there.
        needed = np.any([(end & (end[kept].sum(0) == 1)).any(1) for end in at_ends], axis=0)
        if (open_ := np.flatnonzero(kept & ~needed & np.isin(cases, list(allowed)))).size:
            distance = np.abs(open_ - (len(cases) - 1) * pick / (count + 1))
            kept[open_[np.lexsort((-open_, distance, np.sum(at_ends, (0, 2))[open_]))[0]]] = False
    return set(itertools.compress(cases, ~kept))


def _by_case(data: Dataset, trajectories: Iterable[int]) -> dict[int, list[int]]:
    groups = defaultdict(list)
    for trajectory in trajectories:
        groups[data.case_of(trajectory)].append(trajectory)
    return groups


def reduced(pairs: Sequence[Pair], fraction: float) -> list[Pair]:
    """A share of the training pairs, as in appendix C.1: whole trajectories, else the latest."""
    trajectories = sorted({pair.trajectory for pair in pairs})
    kept = set(trajectories[: max(round(fraction * len(trajectories)), 1)])
    chosen = [pair for pair in pairs if pair.trajectory in kept]
    if fraction * len(trajectories) >= 1:
        return chosen
    return chosen[-max(round(fraction * len(pairs)), 1) :]


def reduced_by_case(data: Dataset, pairs: Sequence[Pair], fraction: float) -> list[Pair]:
    """That share of every case, so that no parameter value is lost."""
    return sorted(
        pair for case in pairs_by_case(data, pairs).values() for pair in reduced(case, fraction)
    )


def pairs_by_case(data: Dataset, pairs: Iterable[Pair]) -> dict[int, list[Pair]]:
    cases = defaultdict(list)
    for pair in pairs:
        cases[data.case_of(pair.trajectory)].append(pair)
    return cases


def describe(pairs: Sequence[Pair]) -> str:
    trajectories = sorted({pair.trajectory for pair in pairs})
    count = f"{len(pairs)} pair{'s' * (len(pairs) != 1)}"
    if len(trajectories) > 1:
        return f"{count} from {len(trajectories)} trajectories"
    return f"{count} (frames {pairs[0].start} to {pairs[-1].end} of trajectory {trajectories[0]})"


def fingerprint(data: Dataset, split: Split) -> str:
    """Equal only for the same frames, cells and time steps, split in the same way."""
    frames = {place: frame_digest(data, *place) for place in _places(data)}
    pairs = [[(*pair[:3], f"{pair.interval:.5g}") for pair in part] for part in split]
    cells = [f"{size:.5g}" for size in data.grid.spacing], data.grid.periodic
    return digest(repr((frames, pairs, cells, sorted(data.channels))).encode())


def has_fingerprint(data: Dataset, split: Split, stored: str) -> bool:
    return stored == fingerprint(data, split) or has_first_fingerprint(data, stored)


def has_first_fingerprint(data: Dataset, stored: str) -> bool:
    """Whether `stored` is the weaker fingerprint that format 1 took of the data."""
    split = split_pairs(data, by_case=False)
    middles = {place: middle_digest(data, *place) for place in _places(data)}
    return stored == digest(repr((middles, [[p[:3] for p in part] for part in split])).encode())


def _places(data: Dataset) -> list[tuple[int, int]]:
    trajectories = range(data.trajectory_count)
    return [(index, frame) for index in trajectories for frame in range(data.frame_count(index))]


def _pairs(data: Dataset, trajectories: Iterable[int]) -> list[Pair]:
    return [pair for trajectory in trajectories for pair in data.pairs(trajectory)]
