"""Pairs of frames as a model sees them: the named inputs of each step, and where it ends."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Int

from scalesplit.data.dataset import Dataset, Pair
from scalesplit.execution.stores import stored_forcing, stored_frames, stored_static
from scalesplit.model.executor import mapped
from scalesplit.model.frames import ChosenFrames, Frames, UniformFrames
from scalesplit.model.specification import Problem


@dataclass(frozen=True)
class FramePairs:
    """Row `i` of every input and of `target` belongs to step `i`. All lie on one grid."""

    inputs: dict[str, Frames]
    target: Frames

    @classmethod
    def of(
        cls,
        data: Dataset,
        pairs: Sequence[Pair],
        problem: Problem,
        earlier: Sequence[int | None] | None = None,
    ) -> "FramePairs":
        """Left on disk. `earlier` holds the frame before each start, for a model that takes it."""
        trajectories = [pair.trajectory for pair in pairs]
        columns = [[pair.start for pair in pairs], [pair.end for pair in pairs]]
        if earlier is not None:
            starts = zip(earlier, columns[0], strict=True)
            columns.append([start if frame is None else frame for frame, start in starts])
        listed = [place for column in columns for place in zip(trajectories, column, strict=True)]
        places, found = np.unique(listed, axis=0, return_inverse=True)
        starts_at, ends_at, *earlier_at = found.reshape(len(columns), -1)
        frames = stored_frames(data, places.tolist(), problem.dtype)

        def uniform(rows: list[list[float]], dtype: torch.dtype = torch.float32) -> Frames:
            return UniformFrames(torch.tensor(rows, dtype=dtype), frames.grid)

        inputs: dict[str, Frames] = {
            "state": ChosenFrames(frames, starts_at),
            "interval": uniform([[problem.ratio(pair.interval)] for pair in pairs]),
        }
        distinct, rows = np.unique(trajectories, return_inverse=True)
        if static := stored_static(data, distinct.tolist()):
            inputs["static"] = ChosenFrames(static, rows)
        if earlier is not None:
            inputs["previous"] = ChosenFrames(frames, earlier_at[0])
            inputs["has_previous"] = uniform([[frame is not None] for frame in earlier])
        if problem.forcing:
            forcing = stored_forcing(data, places.tolist(), problem.dtype)
            inputs["forcing"] = ChosenFrames(forcing, starts_at)
            inputs["next_forcing"] = ChosenFrames(forcing, ends_at)
        if problem.varied:
            values = map(data.parameters, trajectories)
            table = [[row[name] for name in problem.varied] for row in values]
            inputs["parameters"] = uniform(table, torch.float64)
        return cls(inputs, ChosenFrames(frames, ends_at))

    def __len__(self) -> int:
        return self.target.count

    @property
    def state(self) -> Frames:
        return self.inputs["state"]

    def mapped(self, change: Callable[[Frames], Frames]) -> "FramePairs":
        """With each store changed once: held in memory, say, or coarsened."""
        inputs = mapped({**self.inputs, "target": self.target}, change)
        target = inputs.pop("target")
        return FramePairs(inputs, target)

    def chosen(self, rows: Int[np.ndarray, " row"]) -> "FramePairs":
        inputs = {name: ChosenFrames(frames, rows) for name, frames in self.inputs.items()}
        return FramePairs(dict(inputs), ChosenFrames(self.target, rows))

    def with_input(self, name: str, frames: Frames) -> "FramePairs":
        return FramePairs(self.inputs | {name: frames}, self.target)


def earlier_frames(data: Dataset, trajectory: int) -> dict[int, int]:
    """For each frame that has one, the frame one step before it."""
    return {pair.end: pair.start for pair in data.pairs(trajectory)}


def chains_of(pairs: Sequence[Pair]) -> list[list[int]]:
    """The rows in runs, each of whose pairs starts where the one before ends."""
    rows = {(pair.trajectory, pair.start): row for row, pair in enumerate(pairs)}
    ends = {(pair.trajectory, pair.end) for pair in pairs}
    chains = []
    for start in sorted(rows.keys() - ends):
        chains.append(chain := [rows[start]])
        while (end := (pairs[chain[-1]].trajectory, pairs[chain[-1]].end)) in rows:
            chain.append(rows[end])
    return chains
