import numpy as np
import pytest
import torch
from toy_flows import dataset, drifting

from scalesplit.execution.bulk import HEADROOM, WEAKEST_SCALE, Bulk
from scalesplit.execution.frames import HeldFrames
from scalesplit.execution.pairs import FramePairs
from scalesplit.grid.regions import blocks

TIMES = np.arange(12, dtype=np.float32).reshape(-1, 1, 1, 1)


def corrected(change):
    """A frame and its corrected `change`. In the data, channel 1 warms and channel 2 grows."""
    frames = drifting() + np.float32(3)
    frames[:, 1] += 0.001 * TIMES
    frames[:, 2] *= 1 + 0.05 * TIMES
    data = dataset(frames)
    steps, bulk = FramePairs.of(data, data.pairs()), Bulk([0] * 4)
    bulk.fit(steps, np.arange(len(steps)))
    following = HeldFrames(torch.tensor(change(frames[0]))[None], data.grid)
    bulk.correct(steps, following, blocks(data.shape, 200))
    return frames[0], following.values[0].numpy()


def test_only_means_that_the_data_keep_are_kept():
    before, after = corrected(lambda state: state + 0.5)
    assert (after - before).mean((1, 2, 3)) == pytest.approx([0, 0.5, 0.5, 0], abs=1e-5)


@pytest.mark.parametrize(
    ("factor", "kept"), [(0.5, 0.5), (1.03, 1.03), (1.06, HEADROOM**0.5), (2, 2 * WEAKEST_SCALE)]
)
def test_energy_past_the_datas_is_damped_gently_unless_the_data_grow(factor, kept):
    before, after = corrected(lambda state: factor * state)
    growth = after.std((1, 2, 3)) / before.std((1, 2, 3))
    assert growth == pytest.approx([kept, kept, factor, kept], rel=1e-4)


def test_a_vectors_components_share_a_ceiling_too():
    frames = drifting()
    # Two components peak in turn, and the energy stays the same.
    frames[:, 1], frames[:, 2] = (frames[:, 1] * wave(TIMES) for wave in (np.cos, np.sin))
    data = dataset(frames)
    steps, bulk = FramePairs.of(data, data.pairs()), Bulk([0, 1])
    bulk.fit(steps, np.arange(len(steps)))
    energy = frames[0, 1:].var((1, 2, 3)).sum()
    assert bulk.ceiling[1, 1:].square().sum().item() == pytest.approx(HEADROOM * energy, rel=1e-4)
