"""Time steps as an operator sees them: where each starts, and what goes with it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from scalesplit.data.dataset import Dataset, Pair
from scalesplit.execution.frames import Frames, StoredFrames
from scalesplit.execution.workspace import Workspace
from scalesplit.grid.grid import Shape


def _first() -> np.ndarray:
    return np.zeros(1, int)


@dataclass(frozen=True)
class FramePairs:
    """Step `i` goes from row `starts[i]` of `state` to row `ends[i]`, over `intervals[i]`.

    Its static inputs are row `trajectories[i]` of `static`, and its condition is row `i`. By
    default there is one step, from the only row, whose end is unknown.
    """

    state: Frames
    static: Frames | None
    intervals: np.ndarray
    starts: np.ndarray = field(default_factory=_first)
    ends: np.ndarray = field(default_factory=_first)
    trajectories: np.ndarray = field(default_factory=_first)
    condition: Frames | None = None

    @classmethod
    def of(cls, data: Dataset, pairs: Sequence[Pair]) -> "FramePairs":
        """The pairs of a data set, left on disk."""
        ends = [[(pair.trajectory, pair.start), (pair.trajectory, pair.end)] for pair in pairs]
        frames, rows = np.unique(np.reshape(ends, (-1, 2)), axis=0, return_inverse=True)
        trajectories, places = np.unique([pair.trajectory for pair in pairs], return_inverse=True)
        return cls(
            state=stored_frames(data, frames.tolist()),
            static=stored_static(data, trajectories.tolist()),
            intervals=np.array([pair.interval for pair in pairs]),
            starts=rows.ravel()[0::2],
            ends=rows.ravel()[1::2],
            trajectories=places,
        )

    def __len__(self) -> int:
        return len(self.starts)

    def held(self, workspace: Workspace) -> "FramePairs":
        static = self.static and workspace.hold(self.static)
        return replace(self, state=workspace.hold(self.state), static=static)

    def coarsened(self, shape: Shape, workspace: Workspace) -> "FramePairs":
        static = self.static and workspace.coarsen(self.static, shape)
        return replace(self, state=workspace.coarsen(self.state, shape), static=static)


def stored_frames(data: Dataset, frames: Sequence[Sequence[int]]) -> Frames:
    """Rows for the given (trajectory, frame) pairs."""
    return StoredFrames(
        lambda row, region: data.read(frames[row][1], region, frames[row][0]),
        data.grid,
        len(frames),
        len(data.channels),
    )


def stored_static(data: Dataset, trajectories: Sequence[int]) -> Frames | None:
    if not data.static_channels:
        return None
    return StoredFrames(
        lambda row, region: data.read_static(region, trajectories[row]),
        data.grid,
        len(trajectories),
        len(data.static_channels),
    )
