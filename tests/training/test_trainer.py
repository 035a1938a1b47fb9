import os
import resource
import signal

import numpy as np
import pytest
import torch
from toy_flows import RECIPES, dataset, drifting, quick_train

import scalesplit
from scalesplit import Field, ScaleSplitError
from scalesplit.execution.workspace import Workspace
from scalesplit.training import loop
from scalesplit.training.run_folder import RunFolder, read_history
from scalesplit.training.update import Update

each_recipe = pytest.mark.parametrize("recipe", RECIPES)
LONGER = {"parent_training.steps": 60, "fine_tuning.steps": 250, "fine_tuning.learning_rate": 0.02}


def assert_same_weights(first, second):
    torch.testing.assert_close(first.state_dict(), second.state_dict(), rtol=0, atol=0)


def at_update(monkeypatch, number, action):
    calls, original = iter(range(1, 10**6)), Update.__call__

    def counted(self, *arguments):
        if next(calls) == number:
            action()
        return original(self, *arguments)

    monkeypatch.setattr(Update, "__call__", counted)


def interrupt():
    os.kill(os.getpid(), signal.SIGTERM)


@each_recipe
def test_training_beats_persistence_in_either_precision(recipe, tmp_path):
    data = dataset(np.stack([drifting(times=2 * np.arange(8), seed=seed) for seed in range(8)]))
    quick_train(data, tmp_path, recipe, LONGER)
    exact, reduced = (
        scalesplit.evaluate(scalesplit.load(tmp_path, precision=precision), data)
        for precision in ("float32", "bfloat16")
    )
    assert exact["one_step_nmse"] < 0.5 * exact["persistence_nmse"]
    assert reduced["one_step_nmse"] == pytest.approx(exact["one_step_nmse"], rel=0.02)


@each_recipe
@pytest.mark.parametrize("number", [2, 4, 7])
def test_an_interrupted_run_resumes_to_the_same_weights(recipe, number, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "UPDATES_BETWEEN_VALIDATIONS", 2)
    unbroken = quick_train(dataset(), tmp_path / "unbroken", recipe)
    at_update(monkeypatch, number, interrupt)
    with pytest.raises(SystemExit):
        quick_train(dataset(), tmp_path / "broken", recipe)
    with pytest.raises(ScaleSplitError, match="not a finished run"):
        scalesplit.load(tmp_path / "broken")
    assert_same_weights(quick_train(dataset(), tmp_path / "broken", recipe), unbroken)


@each_recipe
def test_training_from_disk_equals_training_in_memory(recipe, tmp_path, monkeypatch):
    held = quick_train(dataset(), tmp_path / "held", recipe)
    monkeypatch.setattr(Workspace, "_try_holding", lambda *_: None)
    assert_same_weights(quick_train(dataset(), tmp_path / "streamed", recipe), held)


def test_the_best_validation_wins_across_a_resume(tmp_path, monkeypatch):
    scores, seen = iter([9, 3, 1, 2, 4]), []

    def scripted(samplers, *_):
        seen.append(samplers[0].operator.network.lift.weight.clone())
        return next(scores), 1.0

    monkeypatch.setattr(loop, "validate", scripted)
    monkeypatch.setattr(loop, "UPDATES_BETWEEN_VALIDATIONS", 1)
    at_update(monkeypatch, 3, interrupt)
    alone = {"parent": None, "pretraining": None}
    settings = {
        key: value for key, value in RECIPES["paper"].items() if key.startswith(("child", "fine"))
    }
    with pytest.raises(SystemExit):
        scalesplit.train(
            dataset(), tmp_path, recipe="paper", settings=settings | alone, device="cpu"
        )
    model = scalesplit.train(
        dataset(), tmp_path, recipe="paper", settings=settings | alone, device="cpu"
    )
    assert [record.validation for record in read_history(tmp_path).records] == [9, 3, 1, 2, 4]
    assert torch.equal(model.child.network.lift.weight, seen[2])


def test_the_time_limit_spans_resumes(tmp_path, monkeypatch):
    # A clock on which each update takes a second.
    now = [0.0]
    monkeypatch.setattr("scalesplit.training.records.monotonic", lambda: now[0])
    original = Update.__call__

    def slow(self, *arguments):
        now[0] += 1
        if now[0] == 20:
            interrupt()
        return original(self, *arguments)

    monkeypatch.setattr(Update, "__call__", slow)
    endless = {
        f"{stage}.steps": None for stage in ("parent_training", "pretraining", "fine_tuning")
    }
    with pytest.raises(SystemExit):
        quick_train(dataset(), tmp_path, settings=endless, minutes=1)
    quick_train(dataset(), tmp_path, settings=endless, minutes=1)
    assert 50 <= now[0] <= 60


def test_nothing_is_overwritten_unasked(tmp_path):
    (tmp_path / "thesis.tex").write_text("mine")
    with pytest.raises(ScaleSplitError, match="is not a run"):
        quick_train(dataset(), tmp_path, overwrite=True)
    run = tmp_path / "run"
    first = quick_train(dataset(), run)
    (run / "notes.txt").write_text("mine too")
    assert_same_weights(quick_train(dataset(), run), first)
    with pytest.raises(ScaleSplitError, match="finished run with seed 0"):
        quick_train(dataset(), run, seed=1)
    with pytest.raises(ScaleSplitError, match="finished run with other data"):
        quick_train(dataset(drifting(seed=1)), run)
    with pytest.raises(ScaleSplitError, match="Bad recipe setting"):
        quick_train(dataset(), run, settings={"oops": 1}, overwrite=True)
    assert_same_weights(scalesplit.load(run, device="cpu"), first)
    second = quick_train(dataset(), run, seed=1, overwrite=True)
    assert not torch.equal(second.child.network.lift.weight, first.child.network.lift.weight)
    assert (run / "notes.txt").read_text() == "mine too"


def test_two_commands_cannot_share_a_run(tmp_path):
    with RunFolder(tmp_path).locked(), pytest.raises(ScaleSplitError, match="Another command"):
        quick_train(dataset(), tmp_path)


def test_a_full_disk_leaves_the_last_checkpoint_to_resume_from(tmp_path, monkeypatch, capsys):
    unbroken = quick_train(dataset(), tmp_path / "unbroken")
    monkeypatch.setattr(loop, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    monkeypatch.setattr(loop, "CHECKPOINT_SHARE", float("inf"))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    # Larger files fail part of the way through, as on a full disk.
    at_update(monkeypatch, 6, lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9999, limits[1])))
    try:
        with pytest.raises(ScaleSplitError, match="Could not write"):
            quick_train(dataset(), tmp_path / "broken")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert RunFolder(tmp_path / "broken").read_progress().step == 1
    assert_same_weights(quick_train(dataset(), tmp_path / "broken"), unbroken)


def test_a_damaged_checkpoint_or_changed_data_stop_a_resume(tmp_path, monkeypatch):
    at_update(monkeypatch, 2, interrupt)
    with pytest.raises(SystemExit):
        quick_train(dataset(), tmp_path)
    with pytest.raises(ScaleSplitError, match="unfinished run with other data"):
        quick_train(dataset(drifting(seed=1)), tmp_path)
    checkpoint = tmp_path / "checkpoint.safetensors"
    checkpoint.write_bytes(checkpoint.read_bytes()[:-100])
    with pytest.raises(ScaleSplitError, match=r"checkpoint\.safetensors is damaged"):
        quick_train(dataset(), tmp_path)


def test_tensorboard_reads_every_validation(tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    quick_train(dataset(), tmp_path, "default", tensorboard=True)
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    records = [r for r in read_history(tmp_path).records if r.stage == "fine_tuning"]
    logged = [event.value for event in events.Scalars("fine_tuning/validation")]
    assert logged == pytest.approx([record.validation for record in records])


def test_a_nan_loss_stops_the_run_and_keeps_the_checkpoint(tmp_path):
    with pytest.raises(ScaleSplitError, match="NaN or infinite"):
        quick_train(dataset(), tmp_path, settings={"fine_tuning.learning_rate": 1e30})
    assert RunFolder(tmp_path).read_progress().stage == 2


def test_a_model_too_large_for_the_memory_is_refused(tmp_path):
    with pytest.raises(ScaleSplitError, match="needs about"):
        quick_train(
            dataset(), tmp_path / "run", settings={"fine_tuning.batch": 65536}, memory="4GiB"
        )
    assert not (tmp_path / "run").exists()


@each_recipe
def test_units_and_offsets_do_not_matter(recipe, tmp_path):
    frames, factors = drifting(), np.float32([0.5, 1e-20, 1e-20, 1e-20]).reshape(4, 1, 1, 1)
    offsets = np.float32([300, 0, 0, 0]).reshape(4, 1, 1, 1)
    settings = {"precision": "float32", "selection": "normalized"}
    # After four updates, SOAP's eigenvectors are mostly rounding, which differs with the units.
    settings |= {"parent_training.optimizer": "adamw", "fine_tuning.optimizer": "adamw"}
    plain = quick_train(dataset(frames), tmp_path / "plain", recipe, settings)
    scaled = quick_train(dataset(frames * factors + offsets), tmp_path / "scaled", recipe, settings)
    actual = (scaled.predict(frames[0] * factors + offsets) - offsets) / factors
    np.testing.assert_allclose(actual, plain.predict(frames[0]), atol=0.01)


@each_recipe
def test_constant_channels_and_solids_stay_exactly_as_they_are(recipe, tmp_path):
    frames = drifting()
    solid = np.zeros(frames.shape[2:], bool)
    solid[2:11, :9, :] = True
    frames[:, 0], frames[:, 3] = 1.2, 0
    frames[:, 1:, solid] = 0
    data = dataset(frames, periodic=(False,) * 3, solid=solid)
    model = quick_train(data, tmp_path, recipe)
    *_, last = model.rollout(frames[0], 3)
    np.testing.assert_array_equal(last[[0, 3]], frames[0, [0, 3]])
    np.testing.assert_array_equal(last[:, solid], frames[0][:, solid])
    assert np.isfinite(last).all()
    assert scalesplit.evaluate(model, data)["channels"]["velocity_z"]["one_step_nmse"] is None


@each_recipe
@pytest.mark.parametrize("settings", [{}, {"child": None}], ids=["whole", "parent-alone"])
def test_zero_kelvin_in_solids_does_not_cool_the_fluid(recipe, settings, tmp_path):
    frames = drifting()
    solid = np.zeros(frames.shape[2:], bool)
    solid[2:7, :5, :] = True
    frames[:, 0] += 300
    frames[:, :, solid] = 0
    data = dataset(frames, periodic=(False,) * 3, solid=solid)
    following = quick_train(data, tmp_path, recipe, settings).predict(frames[0])
    np.testing.assert_array_equal(following[:, solid], 0)
    fluid = frames[:, 0, ~solid]
    assert np.abs(following[0, ~solid] - fluid[1]).max() < 2 * np.ptp(fluid)


@each_recipe
@pytest.mark.parametrize("shape", [(9, 7, 2), (5, 21, 11)])
def test_a_lone_scalar_on_an_odd_grid(recipe, shape, tmp_path):
    data = dataset(drifting(shape, channels=1), (True, False, True), (Field("dye"),))
    model = quick_train(data, tmp_path, recipe)
    assert np.isfinite(model.predict(data.frame(0))).all()
    records = read_history(tmp_path).records
    assert records[-1].validation != records[-2].validation


@pytest.mark.cuda
@each_recipe
@pytest.mark.parametrize("compiled", [False, True])
def test_graph_replay_on_cuda_trains_like_the_cpu(recipe, compiled, tmp_path):
    settings = {"precision": "float32", "parent_training.steps": 12, "fine_tuning.steps": 12}
    # The two devices draw different noise.
    settings |= {"parent_training.noise": 0, "fine_tuning.noise": 0}
    quick_train(dataset(), tmp_path / "cpu", recipe, settings)
    quick_train(
        dataset(), tmp_path / "cuda", recipe, settings | {"compile": compiled}, device="cuda"
    )
    cpu, cuda = (
        [r.validation for r in read_history(tmp_path / d).records] for d in ("cpu", "cuda")
    )
    assert cuda == pytest.approx(cpu, rel=0.02)
