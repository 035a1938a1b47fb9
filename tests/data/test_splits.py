import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from toy_flows import dataset

from scalesplit import ScaleSplitError
from scalesplit.data.splits import reduced, split_pairs


def noise(trajectories, frames, **options):
    return dataset(np.random.default_rng(0).random((trajectories, frames, 4, 3, 3, 3)), **options)


@given(st.integers(1, 12), st.integers(9, 45), st.integers(1, 2))
def test_parts_share_no_frame_and_come_in_order(trajectories, frames, lag):
    train, validation, test = (
        {(pair.trajectory, frame) for pair in part for frame in (pair.start, pair.end)}
        for part in split_pairs(noise(trajectories, frames, lag=lag))
    )
    assert not (train & validation or train & test or validation & test)
    assert max(train) < max(validation) < max(test) == (trajectories - 1, frames - 1)


def test_the_papers_splits_come_out():
    sequence = split_pairs(noise(1, 500))
    assert [(part[0].start, part[-1].end) for part in sequence] == [
        (0, 399),
        (400, 449),
        (450, 499),
    ]
    assert reduced(sequence.train, 1 / 8) == sequence.train[-50:]
    ensemble = split_pairs(noise(10, 100))
    assert [len(part) for part in ensemble] == [8 * 99, 99, 99]
    assert {pair.trajectory for pair in reduced(ensemble.train, 1 / 8)} == {0}


def test_too_few_frames_are_named():
    with pytest.raises(ScaleSplitError, match=r"too few frames \(5\)"):
        split_pairs(noise(1, 5))
