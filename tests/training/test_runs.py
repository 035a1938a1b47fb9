"""What a run remembers, and what becomes of it."""

import json

import numpy as np
import pytest
import torch
from toy_flows import DEFAULT, dataset, drifting, quick_train

import scalesplit
from scalesplit import ScaleSplitError
from scalesplit.training.run_folder import RunFolder, read_history
from scalesplit.training.update import Update
from scalesplit.workflows.convert import convert


@pytest.mark.parametrize(
    ("option", "named"),
    [({"step": 7}, "--step"), ({"spacing": 3}, "--spacing"), ({"periodic": "xy"}, "--periodic")],
)
def test_another_reading_option_is_another_run(option, named, tmp_path):
    path = convert(dataset(), tmp_path / "flow.h5")
    quick_train(scalesplit.open_dataset(path), tmp_path / "run", "default")
    with pytest.raises(ScaleSplitError, match=f"another {named}"):
        quick_train(scalesplit.open_dataset(path, **option), tmp_path / "run", "default")


def test_copies_of_training_frames_never_test(tmp_path):
    frames = drifting(times=range(16))
    windows = np.stack([frames[first : first + 6] for first in (0, 3, 6, 9)])
    model = quick_train(data := dataset(windows), tmp_path / "run", "default")
    # The last window is frames 9 to 14, and the one that validates reaches frame 11.
    assert scalesplit.evaluate(model, data)["split"].startswith("test: 2 pairs (frames 3 to 5")
    with pytest.raises(ScaleSplitError, match="Every test pair"):
        quick_train(
            dataset(np.stack([frames[:6], frames[9:15], frames[1:7]])),
            tmp_path / "copied",
            "default",
        )


def test_a_swapped_parent_brings_what_it_saw_as_coarse_fields(tmp_path):
    frames = drifting(times=range(30)) * np.linspace(1, 1.1, 30, dtype="f4").reshape(-1, 1, 1, 1, 1)
    quick_train(short := dataset(frames[:12]), tmp_path / "run", "default")
    coarse = scalesplit.open_dataset(convert(dataset(frames), tmp_path / "coarse.h5", coarse=6))
    quick_train(coarse, tmp_path / "parent", "default")
    with pytest.raises(ScaleSplitError, match="has not seen"):
        scalesplit.evaluate(scalesplit.load(tmp_path / "run", parent=tmp_path / "parent"), short)


def test_predict_does_not_inherit_the_frames_of_training(tmp_path):
    path = convert(dataset(drifting(times=range(14))), tmp_path / "flow.h5")
    model = quick_train(scalesplit.open_dataset(path, frames="0:10"), tmp_path / "run", "default")
    out = scalesplit.open_dataset(
        scalesplit.predict_to_file(model, path, tmp_path / "out.h5", steps=1)
    )
    assert out.times().tolist() == [13, 14]
    with pytest.raises(ScaleSplitError, match="is a prediction"):
        scalesplit.evaluate(model, out)


def test_another_tools_files_are_never_replaced(tmp_path):
    for name in ("run.json", "model.json", "report.html"):
        (tmp_path / name).write_text('{"other tool": 1}')
    with pytest.raises(ScaleSplitError, match="is not a run"):
        quick_train(dataset(), tmp_path, overwrite=True)
    quick_train(dataset(), run := tmp_path / "run", "default")
    (run / "report.html").write_text("mine")
    quick_train(dataset(), run, "default", seed=1, overwrite=True)
    assert (run / "report.html").read_text() == "mine"


@pytest.mark.parametrize("victim", [(Update, "__call__"), (RunFolder, "_remove_own_files")])
def test_a_finished_model_stays_until_its_replacement_is_complete(victim, tmp_path, monkeypatch):
    state = drifting()[0]
    before = quick_train(dataset(), tmp_path, "default").predict(state)

    def fail(*_, **__):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(*victim, fail)
        quick_train(dataset(), tmp_path, "default", seed=1, overwrite=True)
    np.testing.assert_array_equal(scalesplit.load(tmp_path).predict(state), before)
    after = quick_train(dataset(), tmp_path, "default", seed=1, overwrite=True)
    assert not np.array_equal(after.predict(state), before)
    assert json.loads((tmp_path / "run.json").read_text())["request"]["seed"] == 1
    assert not (tmp_path / ".successor").exists()


def test_more_minutes_go_on_from_the_finished_run(tmp_path):
    settings = {"fine_tuning.steps": 30}
    quick_train(dataset(), tmp_path, "default", settings, minutes=5)
    first = read_history(tmp_path).records
    quick_train(dataset(), tmp_path, "default", settings, minutes=8)
    records = read_history(tmp_path).records
    assert records[: len(first)] == first
    assert (records[-1].step, records[-1].validation < first[-1].validation) == (60, True)
    with pytest.raises(ScaleSplitError, match="finished run with minutes 8"):
        quick_train(dataset(), tmp_path, "default", settings, minutes=6)


class Stencil(torch.nn.Module):
    halo = 1

    def __init__(self, inputs, outputs, side=3):
        super().__init__()
        self.layer = torch.nn.Conv3d(inputs, outputs, side)

    def forward(self, fields):
        return self.layer(fields)


class Pointwise(Stencil):
    halo = 0


def test_a_users_modules_are_child_and_parent_and_load_by_name(tmp_path):
    settings = {key: value for key, value in DEFAULT.items() if "network" not in key}
    settings |= {"child.network": Stencil, "parent.network": Pointwise}
    settings |= {"parent.network.options.side": 1, "fine_tuning.steps": 150}
    model = scalesplit.train(data := dataset(), tmp_path, settings=settings, device="cpu")
    assert isinstance(model.child.network.module, Stencil)
    scores = scalesplit.evaluate(scalesplit.load(tmp_path), data)
    assert scores["one_step_nmse"] < 0.5 * scores["persistence_nmse"]
    stored = tmp_path / "model.json"
    stored.write_text(stored.read_text().replace('"Stencil"', '"os:system"'))
    with pytest.raises(ScaleSplitError, match=r"no network 'os:system'.*register"):
        scalesplit.load(tmp_path)
