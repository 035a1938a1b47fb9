import numpy as np
import pytest
from toy_flows import dataset, drifting

from scalesplit.execution.pairs import FramePairs
from scalesplit.model.normalization import Normalization


def fitted(data, pairs):
    normalization = Normalization(4, len(data.static_channels))
    normalization.fit(
        FramePairs.of(data, data.pairs()), np.arange(pairs), 1.0, bool(data.static_channels)
    )
    return normalization


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (0.05, 300), (1e-25, 0), (1e15, 0)])
def test_statistics_match_float64_on_the_training_frames_alone(scale, offset, monkeypatch):
    monkeypatch.setattr("scalesplit.model.normalization.SUM_BLOCK", 200)
    frames = drifting() * np.float32(scale) + np.float32(offset)
    frames[6:] *= 3
    normalization, exact = fitted(dataset(frames), 5), frames[:6].astype(float)
    for scaling, values in (
        (normalization.state, exact),
        (normalization.change, np.diff(exact, axis=0)),
    ):
        mean, deviation = values.mean((0, 2, 3, 4)), values.std((0, 2, 3, 4))
        np.testing.assert_allclose(scaling.mean.flatten(), mean, rtol=1e-6, atol=1e-6 * scale)
        np.testing.assert_allclose(scaling.scale.flatten(), deviation, rtol=1e-5)


def test_what_solids_hold_does_not_enter_the_fluids_statistics():
    frames = drifting() + 300
    solid = np.zeros(frames.shape[2:], bool)
    solid[:4, :5] = True
    frames[..., solid] = 0
    normalization, fluid = (
        fitted(dataset(frames, solid=solid), 11),
        frames[..., ~solid].astype(float),
    )
    np.testing.assert_allclose(normalization.state.mean.flatten(), fluid.mean((0, 2)), rtol=1e-6)
    np.testing.assert_allclose(normalization.state.scale.flatten(), fluid.std((0, 2)), rtol=1e-4)
