"""Which pairs of frames may score a model: none that training saw, under any name."""

import contextlib
import functools
from collections.abc import Callable, Collection, Sequence
from typing import Literal, NamedTuple

from scalesplit.data import provenance, splits
from scalesplit.data.dataset import Dataset, Pair
from scalesplit.data.opening import from_arrays
from scalesplit.errors import ScaleSplitError
from scalesplit.execution.limits import Limits
from scalesplit.grid.grid import Shape
from scalesplit.grid.resampling import coarsen_grid, restrict
from scalesplit.model.executor import SUM_BLOCK
from scalesplit.model.split import SplitModel

Role = Literal["test", "validation"]


class HeldOut(NamedTuple):
    pairs: list[Pair]
    # To hold against each start; None for the model's own data, which training has checked.
    limits: Limits | None

    @property
    def exceeded(self) -> list[str]:
        return self.limits.exceeded if self.limits else []


def held_out(
    model: SplitModel, data: Dataset, split: Role = "test", extrapolate: bool = False
) -> HeldOut:
    """The split of the model's own data; of other data, every pair that training did not see."""
    if split not in ("test", "validation"):
        raise ScaleSplitError(f"split must be 'test' or 'validation', not {split!r}.")
    if data.prediction is not None:
        raise ScaleSplitError(f"{data.name} is a prediction, so it cannot score a model.")
    record, parts = model.specification.provenance, own_split(model, data)
    own = parts and getattr(parts, split)
    trajectories = (data.given_split or {}).get(split) or range(data.trajectory_count)
    candidates = own or [pair for trajectory in trajectories for pair in data.pairs(trajectory)]
    seen = set(record.seen_frames)
    if own and split == "validation":
        # A run that lists no validation frames does not tell them from those that trained it.
        seen = seen - set(record.validation_frames) if record.validation_frames else set()
    pairs = unseen(data, candidates, seen, record.coarse_shapes, partly=not own)
    if not pairs:
        raise ScaleSplitError(f"{data.name} has no pair of frames that the model has not seen.")
    limits = Limits(extrapolate)
    for choose in (min, max):
        limits.require_interval(model.problem, choose(pair.interval for pair in pairs), data.name)
    if own and len({data.case_of(index) for index in range(data.trajectory_count)}) > 1:
        for trajectory in {pair.trajectory for pair in pairs}:
            case = data.case_name(data.case_of(trajectory))
            limits.require_parameters(model.problem, data.parameters(trajectory), (), case)
    typed = any(part.store.options.parameters for part in data.parts)
    return HeldOut(pairs, None if own and not (limits.exceeded or typed) else limits)


def own_split(model: SplitModel, data: Dataset) -> splits.Split | None:
    """How training split the data; None for any data but the model's own."""
    stored = model.specification.provenance.fingerprint
    # Data too short to split cannot be the training data.
    with contextlib.suppress(ScaleSplitError):
        parts = splits.split_pairs(data)
        if stored == splits.fingerprint(data, parts):
            return parts
        if splits.has_first_fingerprint(data, stored):
            return splits.split_pairs(data, by_case=False)
    return None


def unseen(
    data: Dataset,
    pairs: Sequence[Pair],
    seen: Collection[str],
    coarse_shapes: Sequence[Shape] = (),
    partly: bool = False,
) -> list[Pair]:
    """The pairs with neither frame in `seen`, as it is or as a coarse field of those shapes."""
    was_seen: Callable[[int, int], bool] = functools.cache(
        lambda trajectory, frame: (
            provenance.recognise(data, trajectory, frame, seen, partly)
            or any(
                provenance.recognise(_coarse(data, trajectory, frame, shape), 0, 0, seen, partly)
                for shape in coarse_shapes
                if all(map(int.__le__, shape, data.grid_of(trajectory).shape))
            )
        )
    )
    return [
        pair
        for pair in pairs
        if not (was_seen(pair.trajectory, pair.start) or was_seen(pair.trajectory, pair.end))
    ]


def _coarse(data: Dataset, trajectory: int, frame: int, shape: Shape) -> Dataset:
    """What `convert --coarse` makes of the frame."""
    grid = data.grid_of(trajectory)
    values = restrict(lambda region: data.read(frame, region, trajectory), grid, shape, SUM_BLOCK)
    return from_arrays(
        values[None], fields=data.fields, grid=coarsen_grid(grid, shape), mask="none"
    )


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
