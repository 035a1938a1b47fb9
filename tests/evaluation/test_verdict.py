"""The verdict on models of a random flow whose law is known: exact, damaged and undertrained."""

import functools
import math

import numpy as np
import pytest
import torch
from toy_flows import dataset, quick_train
from toy_models import Damped, problem, workspace

from scalesplit import Field, build_report
from scalesplit.evaluation.driver import Driver
from scalesplit.evaluation.study import Effort, run_study
from scalesplit.evaluation.verdict.judgement import judge
from scalesplit.evaluation.verdict.long_run import run_long
from scalesplit.evaluation.verdict.reference import Reference
from scalesplit.grid.regions import whole
from scalesplit.model.frames import HeldFrames
from scalesplit.model.split import Prediction
from scalesplit.report import rendering

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
SIDE, MEMORY = 10, 0.7
FIELDS = (Field("heat"), Field("velocity", 1))
WAVES = np.stack(np.meshgrid(*[np.fft.fftfreq(SIDE, 1 / SIDE)] * 3, indexing="ij"))
RADII = np.linalg.norm(WAVES, axis=0)
CELLS = np.indices((SIDE,) * 3)


def filtered(values, gains):
    return np.fft.ifftn(np.fft.fftn(values, axes=(-3, -2, -1)) * gains, axes=(-3, -2, -1)).real


def eddies(noise, walls):
    """Smooth and free of divergence; or still at walls in z, with heat that rises."""
    gains = 6 * np.exp(-(RADII**2) / 6) * (RADII > 0) * (np.abs(WAVES).max(0) < SIDE / 2)
    values = filtered(noise, gains)
    if walls:
        values[0] += values[3]
        return values * np.sin(np.pi * CELLS[2] / (SIDE - 1))
    slopes = [filtered(values[1:], 1j * wave) for wave in WAVES]
    values[1:] = [slopes[j][k] - slopes[k][j] for j, k in ((1, 2), (2, 0), (0, 1))]
    return values


def simulated(count, walls=False, growth=1.0, seed=0):
    """Each frame forgets a share of the last, and fresh eddies take its place."""
    noises = np.random.default_rng(seed).standard_normal((count, 4, *RADII.shape))
    fresh = np.stack([eddies(noise, walls) for noise in noises])
    for index in range(1, count):
        fresh[index] = MEMORY * fresh[index - 1] + math.sqrt(1 - MEMORY**2) * fresh[index]
    frames = np.float32(fresh * growth ** np.arange(count).reshape(-1, 1, 1, 1, 1))
    return dataset(frames, (True, True, not walls), FIELDS)


class Exact(Damped):
    """The flow's own law, with a `damage` of each new state and the step's number."""

    def __init__(self, data, damage=lambda state, _: state, kick=1.0, growth=1.0):
        super().__init__(data)
        design = self.specification.architecture.model_copy(update={"noise_channels": 4})
        self.specification = self.specification.model_copy(update={"architecture": design})
        self.damage, self.kick, self.growth = damage, kick, growth
        self.generator = np.random.default_rng(1)

    def step(self, sources, executor):
        everywhere, step = whole(RADII.shape), getattr(sources["state"], "step", 0) + 1
        state = self.growth * MEMORY * sources["state"].read(0, everywhere).numpy()
        if sources["noise"].read(0, everywhere).any():
            fresh = eddies(self.generator.standard_normal(state.shape), not self.grid.periodic[2])
            state = state + self.kick * self.growth**step * math.sqrt(1 - MEMORY**2) * fresh
        frames = HeldFrames(torch.tensor(self.damage(state, step)).float()[None], self.grid)
        frames.step = step
        return Prediction(frames)


BOX, CHANNEL = simulated(100), simulated(100, walls=True)


def studied(model, data, long_steps=60, steps=1):
    return run_study(model, data, workspace(), Effort(steps, long_steps, 1, 1))


@functools.cache
def reference(data):
    return Reference(problem(data), data, 0, workspace(), all(data.grid.periodic))


def judged(model, data, steps=40):
    run = run_long(Driver(model, data, workspace()), reference(data), data.pairs(), steps)
    return judge(run, gains=True, other_divergence=None)


def topics(verdict):
    return {miss.comparison.quantity.topic.name for miss in verdict.misses}


@pytest.mark.parametrize("data", [BOX, CHANNEL], ids=["box", "channel"])
def test_an_exact_model_passes_and_its_ensemble_knows_its_error(data):
    study = studied(Exact(data), data, 48, steps=4)
    assert study.verdict[:3] == ("holds", 48, [])
    assert np.divide(*study.ensemble.spread_and_error()) == pytest.approx(np.ones(4), abs=0.2)


def channel(index, values):
    return np.eye(4)[index].reshape(4, 1, 1, 1) * values


@pytest.mark.parametrize(
    ("data", "damage", "topic"),
    [
        (BOX, lambda u, _: 0.88 * u, "energy"),
        (BOX, lambda u, _: filtered(u, np.where(RADII > 3.5, 0.7, 1)), "spectrum"),
        (BOX, lambda u, _: u + channel(0, 0.01 * (-1) ** CELLS.sum(0)), "checkerboard"),
        (BOX, lambda u, _: u + channel(1, 0.1), "mean"),
        (
            BOX,
            lambda u, _: u + channel(1, 0.1 * np.roll(u[1], 1, 0) * u[2] ** 2),
            "gradient flatness",
        ),
        (BOX, lambda u, _: u + channel(1, 0.4 * np.sin(0.4 * np.pi * CELLS[0])), "divergence"),
        (CHANNEL, lambda u, _: u + 0.01 * np.roll(u, -1, 3) * (CELLS[2] == 0), "boundary variance"),
        (CHANNEL, lambda u, _: u - channel(0, 0.15 * u[3]), "flux"),
    ],
)
def test_no_damaged_model_passes(data, damage, topic):
    verdict = judged(Exact(data, damage), data)
    assert verdict.fails and topic in topics(verdict)
    assert verdict.word == "breaks" or topic not in ("divergence", "boundary variance")


def test_a_slight_divergence_that_no_statistic_shows_breaks_the_verdict():
    slight = channel(1, 0.003 * np.sin(0.4 * np.pi * CELLS[0]))
    verdict = judged(Exact(BOX, lambda u, step: u + slight * (step > 5)), BOX, 8)
    assert verdict[:3] == ("breaks", 5, [])


def test_a_scalar_that_leaves_its_bounds_breaks_the_verdict():
    frames = np.stack([BOX.frame(index) for index in range(20)])
    frames[:, 0] = frames[:, 0].clip(0)
    data = dataset(frames, fields=FIELDS)
    model = Exact(data, lambda u, _: np.concatenate([u[:1].clip(-0.05), u[1:]]))
    run = run_long(Driver(model, data, workspace()), reference(data), data.pairs(), 2)
    assert [(step, found.kind) for step, found in run.broken] == [(1, "bounds")]


def test_a_late_drift_ends_the_trusted_steps_before_it():
    verdict = judged(Exact(BOX, lambda u, step: u * (1 + 0.1 * (step > 40))), BOX, 80)
    assert verdict.word == "drifts" and 20 <= verdict.trusted_steps <= 40


def test_a_rollout_that_is_lost_is_cut_short():
    model = Damped(BOX, 0.9)
    assert run_long(Driver(model, BOX, workspace()), reference(BOX), BOX.pairs(), None).steps < 50


def test_a_frozen_flow_fails_though_each_frame_is_right():
    verdict = judged(Damped(BOX), BOX, 8)
    assert verdict.trusted_steps == 0 and "squared change in a step" in topics(verdict)


def test_a_model_that_draws_too_little_has_a_narrow_ensemble(monkeypatch):
    monkeypatch.setattr(rendering, "PIXELS", 24)
    data = simulated(20, walls=True)
    report = build_report(Exact(data, kick=0.5), data, steps=2, long_steps=20, pairs=1)
    cards = {finding.topic: finding for finding in report.findings}
    assert cards["Ensemble's spread"].verdict == "too narrow" and cards["Long rollout"].alarming
    assert report.curves["spread_over_error"].lines["surrogate"][0] == pytest.approx(0.5, abs=0.1)
    assert any(row[-1].startswith("fails") for row in report.tables["verdict"].rows)


@pytest.mark.parametrize("updates", [1, 20])
def test_an_undertrained_model_fails(tmp_path, updates):
    settings = {"parent": None, "fine_tuning.steps": updates, "fine_tuning.symmetries": None}
    model = quick_train(BOX, tmp_path, "default", settings | {"closure_steps": 20})
    assert judged(model.best_from_one_frame(), BOX, 8).fails
    effort = Effort(steps=1, long_steps=8, rollouts=1, pairs=2)
    assert run_study(model, BOX, workspace(), effort).verdict.fails


@pytest.mark.parametrize("growth", [0.96, 1.04])
def test_a_flow_that_grows_or_decays_is_not_wrong_for_it(growth):
    data = simulated(40, growth=growth)
    model = Exact(data, growth=growth)
    # The growing flow leaves the range of its training data at about step 90.
    model.child.normalization.peak.fill_(10.0)
    verdict = judged(model, data, 120)
    assert not verdict.fails and verdict.trusted_steps == 39
    # Holding the first frame's level is the fault here.
    assert "energy" in topics(judged(Exact(data), data, 39))


def test_a_smooth_decay_is_followed_by_its_own_rate_alone():
    factors = np.array([1, 0.95, 0.95, 0.95]).reshape(4, 1, 1, 1)
    data = dataset(np.float32([BOX.frame(0) * factors**step for step in range(16)]), fields=FIELDS)
    assert judged(Damped(data, 0.95), data, 20)[:2] == ("follows", 15)
    assert judged(Damped(data, 0.96), data, 15).word == "drifts"


def test_a_short_record_proves_nothing():
    data = simulated(6)
    verdict = studied(Exact(data), data, 5).verdict
    assert not verdict.passes


def test_a_collapse_past_the_simulations_end_is_flagged():
    data = simulated(14, growth=1.05)
    model = Exact(data, lambda u, step: u * (0.3 if step > 13 else 1), growth=1.05)
    verdict = judged(model, data, 16)
    assert verdict.fails and not verdict.misses and verdict.departure.step == 14


def test_right_statistics_do_not_pass_a_model_that_predicts_nothing():
    model = Exact(BOX)
    run = run_long(Driver(model, BOX, workspace()), reference(BOX), BOX.pairs(), 4)
    assert judge(run, gains=False, other_divergence=None)[:2] == ("no gain", 0)


def test_a_spin_up_is_left_out_of_the_reference():
    frames = np.stack([BOX.frame(index) * min(0.2 + index / 10, 1) for index in range(100)])
    data = dataset(frames, fields=FIELDS)
    assert reference(data).settles_at >= 8 and judged(Exact(data), data).word == "holds"
