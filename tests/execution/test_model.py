import json
import shutil

import numpy as np
import pytest
import torch
from toy_flows import RECIPES, dataset, drifting, quick_train

import scalesplit
from scalesplit import DivergedError, ScaleSplitError
from scalesplit.execution.workspace import Workspace
from scalesplit.grid.resampling import interpolation_matrices, multiply_axes, restrict
from scalesplit.workflows.convert import convert

STATE = drifting()[3]


@pytest.fixture(scope="module", params=RECIPES)
def run(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model") / "run"
    quick_train(dataset(periodic=(True, True, False)), folder, request.param)
    return folder


@pytest.fixture
def model(run):
    return scalesplit.load(run, device="cpu", precision="float32")


def test_arrays_give_arrays_and_tensors_give_tensors(model):
    following = model.predict(STATE)
    assert (following.dtype, following.shape) == (np.float32, STATE.shape)
    np.testing.assert_array_equal(model.predict(torch.from_numpy(STATE)).numpy(), following)
    np.testing.assert_array_equal(model.predict(np.asfortranarray(STATE, ">f8")), following)
    first, second = model.rollout(STATE, steps=2, seed=None)
    np.testing.assert_array_equal(first, following)
    np.testing.assert_array_equal(second, model.predict(following, extrapolate=True))


def test_streaming_through_files_in_small_tiles_changes_nothing(model, monkeypatch):
    expected = model.predict(STATE)
    monkeypatch.setattr(Workspace, "_try_holding", lambda *_: None)
    monkeypatch.setattr(Workspace, "tile_cells", lambda *_: 60)
    monkeypatch.setattr("scalesplit.memory.Budget.block_cells", lambda *_: 300)
    np.testing.assert_allclose(model.predict(STATE), expected, atol=2e-5)


def test_the_gradient_matches_a_finite_difference(model):
    state, direction = torch.tensor(STATE, requires_grad=True), torch.tensor(drifting(seed=1)[0])
    weights = torch.tensor(drifting(seed=2)[0])

    def change(values):
        return ((model(values) - values) * weights).double().sum()

    change(state).backward()
    with torch.no_grad():
        slope = (change(state + 0.003 * direction) - change(state - 0.003 * direction)) / 0.006
    assert (state.grad * direction).sum().item() == pytest.approx(slope.item(), rel=0.03)


def test_wrong_inputs_are_named(model):
    with pytest.raises(ScaleSplitError, match=r"Expected shape \(4, 12, 10, 8\).*\(12, 10, 8, 4\)"):
        model.predict(np.moveaxis(STATE, 0, -1))
    with pytest.raises(ScaleSplitError, match="NaN"):
        model.predict(np.where(STATE > 2, np.nan, STATE))
    with pytest.raises(ScaleSplitError, match="time step of 2"):
        model.predict(STATE, interval=2)


def test_a_diverging_rollout_stops_after_its_good_frames(model):
    model.child.decode = lambda output, core: 3 * core["state"]
    frames = []
    with pytest.raises(DivergedError, match="diverged at step 3"):
        frames.extend(model.rollout(STATE, 10))
    assert len(frames) == 2


def test_a_parent_trained_on_coarse_fields_alone_is_swapped_in(run, model, tmp_path, request):
    frames = drifting(seed=5)
    fine = dataset(frames, periodic=(True, True, False))
    convert(fine, tmp_path / "coarse.h5", coarse=max(model.parent.grid.shape))
    recipe = request.node.callspec.params["run"]
    donor = quick_train(scalesplit.open_dataset(tmp_path / "coarse.h5"), tmp_path / "donor", recipe)
    assert donor.child is None
    swapped = scalesplit.load(run, parent=tmp_path / "donor", device="cpu", precision="float32")
    torch.testing.assert_close(swapped.child.state_dict(), model.child.state_dict())
    torch.testing.assert_close(swapped.parent.state_dict(), donor.parent.cpu().state_dict())
    assert not np.array_equal(swapped.predict(STATE), model.predict(STATE))
    # Without its Child, the model is I P D of equation 2.
    swapped.child = swapped.bulk = None
    coarse = restrict(lambda region: STATE[:, *region], fine.grid, donor.grid.shape, 10**6)
    forecast = donor.use_precision("float32").predict(coarse)
    expected = multiply_axes(forecast, interpolation_matrices(fine.grid, donor.grid.shape))
    np.testing.assert_allclose(swapped.predict(STATE), expected, atol=1e-4)


def test_damaged_and_newer_runs_are_refused(run, tmp_path):
    copy = shutil.copytree(run, tmp_path / "copy")
    weights = copy / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-9])
    with pytest.raises(ScaleSplitError, match=r"model\.safetensors is damaged"):
        scalesplit.load(copy)
    content = json.loads((copy / "model.json").read_text())
    (copy / "model.json").write_text(json.dumps(content | {"format_version": 99}))
    with pytest.raises(ScaleSplitError, match="format version 99"):
        scalesplit.load(copy)


@pytest.mark.cuda
def test_cuda_predicts_what_the_cpu_does(run, model):
    expected = model.predict(STATE)
    for precision, tolerance in (("float32", 2e-3), ("bfloat16", 2e-2)):
        actual = scalesplit.load(run, device="cuda", precision=precision).predict(STATE)
        assert np.linalg.norm(actual - expected) < tolerance * np.linalg.norm(expected)
