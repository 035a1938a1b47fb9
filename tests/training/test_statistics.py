import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from toy_flows import dataset, drifting, quick_train
from toy_models import pairs_of, untrained

from scalesplit import evaluate
from scalesplit.training.statistics import conserved_means, fit_normalization


def fitted(data, pairs):
    child = untrained(data).child
    fit_normalization(child, [(data.pairs()[:pairs], pairs_of(data))])
    return child.normalization


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (0.05, 300), (1e-25, 0), (1e15, 0)])
def test_statistics_match_float64_on_the_training_frames_alone(scale, offset, monkeypatch):
    monkeypatch.setattr("scalesplit.execution.moments.SUM_BLOCK", 200)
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


def is_conserved(means):
    levels = {
        (0, frame): torch.tensor([[mean], [1.0]]).double() for frame, mean in enumerate(means)
    }
    return conserved_means(levels, torch.float32).item()


@given(st.floats(1e-4, 1), st.integers(30, 2000), st.integers(8, 200), st.floats(0, 6))
def test_a_mean_that_swings_is_never_held(size, period, frames, phase):
    means = size * np.sin(2 * np.pi * np.arange(frames) / period + phase)
    assert not is_conserved(means) or means.std() < 3e-6


def test_a_mean_that_only_jitters_is_held():
    assert is_conserved(np.full(2, 3.0))
    assert is_conserved(3 + 1e-4 * np.random.default_rng(0).normal(size=40))
    assert not is_conserved(3 + 1e-4 * np.arange(40))


def test_only_conserved_means_are_held_and_the_correction_is_reported(tmp_path):
    frames = drifting() + np.float32(3)
    frames[:, 1] += 0.001 * np.arange(12, dtype=np.float32).reshape(-1, 1, 1, 1)
    model = quick_train(data := dataset(frames), tmp_path, "default")
    model.child.normalization.change.mean += 0.25
    moved = (model.predict(frames[0]) - frames[0]).mean((1, 2, 3))
    np.testing.assert_allclose(moved, [0, 0.25, 0, 0], atol=0.02)
    np.testing.assert_allclose(moved[[0, 2, 3]], 0, atol=1e-6)
    corrections = evaluate(model, data)["mean_corrections"]
    assert list(corrections) == ["pressure", "velocity_y", "velocity_z"]
    assert corrections["pressure"]["per_step"] == pytest.approx(0.25, abs=0.02)
