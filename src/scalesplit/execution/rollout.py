"""Rollouts from frames on disk, which never need a whole frame in memory."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch

from scalesplit.execution.forecaster import Forecaster
from scalesplit.execution.frames import Frames
from scalesplit.execution.pairs import FramePairs
from scalesplit.execution.workspace import Workspace


@torch.no_grad()
def stream_rollout(
    model: Forecaster,
    start: Frames,
    static: Frames | None,
    intervals: Sequence[float],
    workspace: Workspace,
) -> Iterator[Frames]:
    """Yield each predicted frame as row 0 of frames that are the caller's to read or change.

    Raises `DivergedError` instead of yielding a frame that has blown up.
    """
    state = workspace.hold(start)
    for step, interval in enumerate(intervals, start=1):
        following = workspace.allocate(model.grid, 1, start.channels)
        model.advance(FramePairs(state, static, np.array([interval])), following, workspace)
        for region in workspace.regions(model.grid, start.channels):
            model.require_bounded(following.read(0, region), step)
        state = following
        yield state
