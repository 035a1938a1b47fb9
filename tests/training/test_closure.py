"""The closure on linear flows with known statistics, beside networks with known faults."""

import math

import numpy as np
import pytest
import torch
from toy_flows import dataset, quick_train
from toy_models import specification, workspace

import scalesplit
from scalesplit import Field
from scalesplit.data.splits import split_pairs
from scalesplit.execution.surrogate import Surrogate
from scalesplit.model.frames import HeldFrames
from scalesplit.training import session
from scalesplit.training.closure.fitting import fit_closure
from scalesplit.training.extents import extents_of

SIDE, DYE = 8, (Field("dye"),)
K = np.fft.fftfreq(SIDE, 1 / SIDE)
SQUARES = K[:, None, None] ** 2 + K[:, None] ** 2 + K**2


def noise(generator, inside=SQUARES > 0):
    return np.fft.ifftn(np.fft.fftn(generator.standard_normal(SQUARES.shape)) * inside).real


def forced(count, kept=0.8, lingering=0.0, seed=0, inside=SQUARES > 0):
    """u' = kept × u + f, with a hidden force of unit variance a mode, which lingers."""
    generator, state, force, frames = np.random.default_rng(seed), 0, 0, []
    for _ in range(count + 50):
        force = lingering * force + math.sqrt(1 - lingering**2) * noise(generator, inside)
        frames.append(state := kept * state + force)
    return np.float32(frames[50:])[:, None]


def fitted(frames, forecast, steps=200):
    """A model whose networks are the function `forecast`."""
    data = dataset(frames, fields=DYE)
    model = Surrogate(specification(data, parent=None, closure=True))
    model.child.normalization.peak.fill_(1e9)
    model._forecast = lambda sources, _: HeldFrames(
        forecast(sources["state"].read(0, np.s_[:, :, :]))[None], model.grid
    )
    (extent,) = extents_of(model, data, split_pairs(data), workspace())
    fit_closure(extent, steps, math.inf, lambda: 0.0, 0)
    return model


def energy(frames):
    return np.mean(np.square(frames))


@pytest.fixture(scope="module")
def hidden_force():
    frames = forced(120, lingering=0.7)
    # The best estimate from one frame takes the force's mean for a weaker damping.
    factor = (0.8 + 0.7) / (1 + 0.8 * 0.7)
    return frames, fitted(frames, lambda state: factor * state, steps=400)


def test_a_long_rollout_has_the_analytic_variance(hidden_force):
    frames, model = hidden_force
    variance = (1 + 0.8 * 0.7) / (1 - 0.8**2) / (1 - 0.8 * 0.7)
    assert energy(list(model.rollout(frames[-1], 250))[50:]) == pytest.approx(variance, rel=0.1)
    assert energy(list(model.rollout(frames[-1], 100, seed=None))[-1]) < 0.01 * variance


def test_the_previous_frame_reveals_the_force(hidden_force):
    _, model = hidden_force
    unseen = forced(30, lingering=0.7, seed=1)
    alone = energy(model.predict(unseen[1:-1]) - unseen[2:])
    recalled = energy(model.predict(unseen[1:-1], previous=unseen[:-2]) - unseen[2:])
    # Nothing can know the force's fresh part, whose variance is 1 - 0.7².
    assert recalled == pytest.approx(1 - 0.7**2, rel=0.07)
    assert alone > 1.3 * recalled
    assert model.gains_from_previous


def test_an_ensembles_spread_is_the_error_of_its_mean(hidden_force):
    _, model = hidden_force
    unseen = forced(16, lingering=0.7, seed=2)
    for members, truth in zip(model.rollout(unseen[0], 15, members=4), unseen[1:], strict=True):
        spread = members.var(0, ddof=1).mean() * 5 / 4
        assert 0.8 < math.sqrt(spread / energy(members.mean(0) - truth)) < 1.2


@pytest.mark.parametrize("rate", [0.97, 1.03])
def test_a_flow_that_decays_or_grows_still_does(rate):
    frames = np.float32(forced(70, kept=0.98) * rate ** np.arange(70).reshape(-1, 1, 1, 1, 1))
    model = fitted(frames, lambda state: 0.96 * rate * state)
    *_, last = model.rollout(frames[30], 80)
    assert math.log(energy(last) / energy(frames[30])) / 160 == pytest.approx(
        math.log(rate), rel=0.2
    )


def test_nothing_pulls_a_rollout_to_the_level_of_training(hidden_force):
    frames, model = hidden_force
    strong, stronger = (next(model.rollout(size * frames[0], 1, seed=1)) for size in (100, 300))
    assert energy(stronger) / energy(strong) == pytest.approx(9, rel=0.01)


def test_a_conserved_energy_of_the_largest_scales_stays_where_it_starts():
    inside = (SQUARES >= 1) & (SQUARES <= 2)

    def large(frames):
        return np.fft.ifftn(np.fft.fftn(frames, axes=(-3, -2, -1)) * inside, axes=(-3, -2, -1)).real

    frames = 4 * forced(40, kept=0.9, inside=inside)
    frames /= np.sqrt(np.square(frames).mean((1, 2, 3, 4), keepdims=True))
    frames += forced(40, seed=1, inside=SQUARES > 2) / 3
    model = fitted(frames, lambda state: 0.85 * state, steps=60)
    for size in (0.5, 2):
        *_, last = model.rollout(size * frames[0], 20)
        assert energy(large(last)) == pytest.approx(size**2, rel=1e-3)
    assert not fitted(forced(40), lambda state: 0.8 * state, steps=60).closure.stirred.any()


def test_modes_that_the_solver_keeps_empty_stay_empty():
    kept = np.abs(K) <= 2
    inside = kept[:, None, None] & kept[:, None] & kept
    frames = forced(20, inside=inside)
    model = fitted(frames, lambda state: 0.8 * state + 0.05 * state.abs(), steps=30)
    *_, last = model.rollout(frames[0], 5)
    assert np.abs(np.fft.fftn(last[0], norm="ortho")[~inside]).max() < 1e-3


@pytest.mark.parametrize("drift", [0, 0.002])
def test_a_wobbling_mean_cannot_run_away_but_a_drifting_one_goes_on(drift):
    generator = np.random.default_rng(0)
    means = drift * np.arange(-15, 15) if drift else 0.01 * generator.standard_normal(30)
    frames = np.float32(forced(30) + means.reshape(-1, 1, 1, 1, 1))

    def forecast(state):
        return 0.8 * (state - state.mean()) + (1 if drift else 1.2) * state.mean() + drift

    *_, last = fitted(frames, forecast, steps=150).rollout(frames[-1], 60)
    assert last.mean() == pytest.approx(74 * drift, abs=0.01)


def test_a_run_that_stops_while_fitting_resumes_to_the_same_closure(tmp_path, monkeypatch):
    data = dataset(forced(12), fields=DYE)
    whole = quick_train(data, tmp_path / "whole", "default")

    def stop(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(session, "fit_closure", stop)
        quick_train(data, tmp_path / "stopped", "default")
    monkeypatch.setattr(session.StageRun, "run", stop)
    quick_train(data, tmp_path / "stopped", "default")
    resumed = scalesplit.load(tmp_path / "stopped")
    assert whole.closure.deviation.any()
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), rtol=0, atol=0)
