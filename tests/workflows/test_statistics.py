"""Statistics of any flow, against NumPy on all frames at once."""

import json
import os
import signal

import numpy as np
import pytest
import xarray
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter
from toy_flows import FIELDS, dataset, drifting
from toy_models import Damped, untrained

import scalesplit
from scalesplit import DivergedError, Field, Grid, ScaleSplitError, from_arrays
from scalesplit.cli.main import main
from scalesplit.data.readers.predictions import is_prediction
from scalesplit.evaluation.statistics.sampling import TimeAverage
from scalesplit.execution.storage import save
from scalesplit.workflows.convert import convert

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
FRAMES = drifting(times=range(6))
DATA = dataset(FRAMES)


@pytest.fixture(scope="module", params=["closure", "network"])
def model(request):
    network = {"kind": "local", "width": 4, "depth": 1}
    own = (
        {"closure": True} if request.param == "closure" else {"previous": True, "noise_channels": 2}
    )
    model = untrained(DATA, parent=None, child={"network": network}, **own)
    if model.closure is not None:
        for name, value in {"deviation": 0.02, "reflections": 0.5, "hindsight": 1}.items():
            getattr(model.closure, name).fill_(value)
    model.child.normalization.change.scale.fill_(0.05)
    return model


@pytest.mark.parametrize(("memory", "count"), [(0.0, 20), (0.8, 100), (0.9, 1001)])
def test_the_error_is_the_scatter_of_the_mean_over_many_series(memory, count):
    noise = np.random.default_rng(0).standard_normal((count + 100, 600))
    average = TimeAverage()
    for sample in lfilter([1], [1, -memory], noise, axis=0)[100:]:
        average.add(sample)
    for function in (np.asarray, lambda mean: np.exp(mean / 10)):
        value, error = average.estimate(function)
        assert np.sqrt(np.mean(error**2)) == pytest.approx(value.std(), rel=0.25)


@given(st.lists(st.floats(-1e3, 1e3), min_size=1, max_size=70))
def test_batches_stay_few_and_keep_the_mean(samples):
    average = TimeAverage(most=8)
    for sample in samples:
        average.add(np.float64(sample))
    assert len(average.sums) <= 8
    assert average.estimate().value == pytest.approx(np.mean(samples), abs=1e-9)


def test_moments_are_weighted_by_volume_and_skip_solids(monkeypatch):
    monkeypatch.setattr("scalesplit.evaluation.physics.profiles.BLOCK_CELLS", 300)
    monkeypatch.setattr("scalesplit.evaluation.statistics.sampling.PLACES_AT_ONCE", 3)
    frames = np.float64(drifting(times=range(5)))
    frames[:, 0] = 101325 + 0.03 * frames[:, 0] * np.arange(1, 6)[:, None, None, None] ** 2
    z, solid = np.arange(8) ** 1.5, np.zeros(frames.shape[2:], bool)
    solid[2:5, 3:6, :3] = True
    frames[:, :, solid] = 0
    grid = Grid((range(12), range(10), z), "xy")
    found = scalesplit.statistics(from_arrays(frames, fields=FIELDS, grid=grid, solid=solid))
    weights = np.broadcast_to(np.gradient(z) * ~solid, frames[:, 0].shape)
    samples = frames.swapaxes(0, 1)
    for level in (slice(None), 1):
        values, volumes = samples[..., level].reshape(4, -1), weights[..., level].ravel()
        mean, covariance = (
            (found.profile_mean[:, 1], found.profile_covariance[..., 1])
            if level == 1
            else (found["mean"], found.covariance)
        )
        np.testing.assert_allclose(mean, np.average(values, 1, volumes), rtol=0, atol=1e-7)
        np.testing.assert_allclose(covariance, np.cov(values, ddof=0, aweights=volumes), atol=1e-6)
    # The pressure's range grew 25 times, so its bins have widened.
    centres = found.value[0].values
    edges = np.append(centres, 2 * centres[-1] - centres[-2]) - (centres[1] - centres[0]) / 2
    expected, _ = np.histogram(samples[0], edges, weights=weights, density=True)
    np.testing.assert_allclose(found.pdf[0], expected, atol=1e-6)
    assert found.pdf[0].sum() * (edges[1] - edges[0]) == pytest.approx(1)
    assert {"spectrum_x", "spectrum_y"} == {name for name in found if name[:-1] == "spectrum_"}
    assert all(f"{name}_error" in found for name in found if not name.endswith("_error"))


def test_a_wave_has_its_energy_spectrum_and_gradients():
    x = 2 * np.pi * np.arange(32) / 32
    frames, sizes = np.zeros((4, 4, 32, 8, 8), np.float32), np.array([1, 2, 3, 2])
    frames[:, 1] = sizes[:, None, None, None] * np.sin(4 * x)[:, None, None]
    found = scalesplit.statistics(dataset(frames)).sel(vector="velocity", field="velocity")
    energy = np.mean(sizes**2) / 4
    assert found.energy == pytest.approx(energy)
    np.testing.assert_allclose(
        found.spectrum * found.k[1], np.eye(found.k.size)[1] * energy, 0, 1e-6
    )
    assert found.flatness == pytest.approx(4.5 * np.mean(sizes**4) / np.mean(sizes**2) ** 2)
    assert found.covariance_fluctuation[1, 1] == pytest.approx(np.std(sizes**2 / 2))


def test_a_rollouts_statistics_are_those_of_its_frames(model):
    functions = {"peak": lambda state: state.max((1, 2, 3))}
    options = {"members": 2, "seed": 3}
    found = scalesplit.statistics(DATA, model, steps=5, spin_up=2, functions=functions, **options)
    frames = np.stack(list(model.rollout(FRAMES[-1], 7, previous=FRAMES[-2], **options)))[2:]
    assert not np.allclose(frames[:, 0], frames[:, 1])
    np.testing.assert_allclose(found.variance, frames.var((0, 1, 3, 4, 5)), rtol=1e-4)
    peaks = frames.max((3, 4, 5))
    np.testing.assert_allclose(found.peak, peaks.mean((0, 1)), rtol=1e-5)
    np.testing.assert_allclose(found.peak_fluctuation, peaks.std((0, 1)), rtol=1e-3)


@pytest.mark.parametrize(
    ("number", "stop", "at"),
    [(signal.SIGTERM, SystemExit, 7), (signal.SIGINT, KeyboardInterrupt, 2)],
)
def test_a_stopped_run_keeps_what_it_has_and_resumes_exactly(model, tmp_path, number, stop, at):
    calls = []

    def probe(state):
        calls.append(None)
        if len(calls) == 2 * at:
            os.kill(os.getpid(), number)
        return state[0, 0, 0, 0]

    out, options = tmp_path / "flow.nc", {"members": 2, "functions": {"probe": probe}, "every": 2}
    with pytest.raises(stop):
        scalesplit.statistics(DATA, model, out=out, steps=9, **options)
    assert xarray.load_dataset(out).attrs.items() >= {"frames": at, "complete": 0}.items()
    with pytest.raises(ScaleSplitError, match="another --seed"):
        scalesplit.statistics(DATA, model, out=out, steps=9, seed=1, **options)
    for steps in (9, 11):
        scalesplit.statistics(DATA, model, out=out, steps=steps, **options)
    assert len(calls) == 2 * 11
    assert xarray.load_dataset(out).equals(scalesplit.statistics(DATA, model, steps=11, **options))


def test_a_prescribed_force_goes_on_where_it_stopped(tmp_path):
    data = dataset(FRAMES[:, :2], fields=(Field("dye"), Field("force")), forcing="force")
    model = Damped(data)
    model.step = lambda sources, executor: Damped.step(
        model, {"state": sources["forcing"]}, executor
    )
    for steps in (2, 5):
        found = scalesplit.statistics(data, model, start=0, steps=steps, out=tmp_path / "flow.nc")
    assert found.variance[0] == pytest.approx(FRAMES[:5, 1].var())
    with pytest.raises(ScaleSplitError, match="forcing for 5 steps"):
        scalesplit.statistics(data, model, start=0, steps=6)


def test_the_commands_mark_only_what_a_model_made(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    convert(DATA, "flow.h5")
    save(model, tmp_path / "run")
    for command in (
        "predict run flow.h5 --statistics --steps 4 --members 2 --out ours.nc",
        "statistics flow.h5 --run run --steps 4 --members 2 --out same.nc",
        "statistics flow.h5 --average-over xz --out theirs.nc",
    ):
        with pytest.raises(SystemExit) as stop:
            main(command.split())
        assert not stop.value.code
    ours, same, theirs = (xarray.load_dataset(f"{name}.nc") for name in ("ours", "same", "theirs"))
    assert ours.equals(same) and json.loads(ours.scalesplit_prediction)["extrapolated"] == []
    assert is_prediction(tmp_path / "ours.nc") and not is_prediction(tmp_path / "theirs.nc")
    np.testing.assert_allclose(theirs.profile_mean, FRAMES.mean((0, 2, 4)), atol=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"out": "mine.nc", "overwrite": True}, "not written by scalesplit"),
        ({"out": "flow.csv"}, r"end .* in \.nc"),
        ({"steps": 7}, "has 6 frames"),
        ({"spin_up": 6}, "has 6 frames"),
        ({"steps": 0}, "whole number"),
        ({"members": 2}, "only itself"),
        ({"average_over": "height"}, "takes axes"),
        ({"functions": {"mean": np.mean}}, "cannot be called 'mean'"),
        ({"functions": {"word": str}}, "must return a real number"),
    ],
)
def test_bad_requests_are_refused(tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.nc").write_text("mine")
    with pytest.raises(ScaleSplitError, match=message):
        scalesplit.statistics(DATA, **options)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_bad_frames_and_a_divergence_give_no_statistics(tmp_path):
    frames = FRAMES.copy()
    frames[3, 1, 2, 2, 2] = np.nan
    with pytest.raises(ScaleSplitError, match=r"Frame 3 .* NaN"):
        scalesplit.statistics(dataset(frames))
    with pytest.raises(DivergedError):
        scalesplit.statistics(DATA, Damped(DATA, 3.0), out=tmp_path / "flow.nc")
    assert not list(tmp_path.iterdir())
