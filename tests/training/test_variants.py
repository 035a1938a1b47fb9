"""The settings behind the ablations, and the stages that runs share."""

import numpy as np
import pytest
import torch
from toy_flows import dataset, quick_train
from toy_models import pairs_of

from scalesplit import ScaleSplitError
from scalesplit.execution.workspace import Workspace
from scalesplit.grid.regions import whole
from scalesplit.grid.resampling import interpolation_matrices, restriction_matrices
from scalesplit.memory import Budget
from scalesplit.paper.footprint import peak_bytes, update_bytes
from scalesplit.paper.published import MHD64
from scalesplit.training.run_folder import read_history

DATA = dataset()
CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def shelf(tmp_path_factory):
    return tmp_path_factory.mktemp("shelf")


@pytest.fixture(scope="module")
def reference(shelf, tmp_path_factory):
    return quick_train(DATA, tmp_path_factory.mktemp("reference"), shelf=shelf)


def same(first, second):
    return all(map(torch.equal, first.state_dict().values(), second.state_dict().values()))


def test_shared_stages_give_the_run_that_training_them_would(reference, shelf, tmp_path, capsys):
    again = quick_train(DATA, tmp_path, shelf=shelf)
    assert capsys.readouterr().err.count("taken from an earlier run") == 2
    assert same(again, reference)
    assert len({record.stage for record in read_history(tmp_path).records}) == 3


@pytest.mark.parametrize(
    ("change", "shared"),
    [
        ({"settings": {"coarse": 8}}, ["Child pretraining"]),
        ({"settings": {"child.patch": 6}}, ["Parent"]),
        ({"settings": {"data_fraction": 0.5}}, []),
        ({"seed": 1}, []),
    ],
)
def test_only_equal_stages_are_shared(reference, shelf, change, shared, tmp_path, capsys):
    quick_train(DATA, tmp_path, shelf=shelf, **change)
    lines = capsys.readouterr().err.splitlines()
    assert [line.partition(":")[0] for line in lines if "earlier run" in line] == shared


@pytest.mark.parametrize(("coupling", "frozen"), [("joint", False), ("target", True)])
def test_only_joint_training_changes_the_parent(reference, shelf, coupling, frozen, tmp_path):
    model = quick_train(DATA, tmp_path, settings={"coupling": coupling}, shelf=shelf)
    ours, theirs = (part.parent.network.blocks[0].spectral for part in (model, reference))
    assert same(model.parent, reference.parent) == same(ours, theirs) == frozen
    assert not same(model.child, reference.child)


@pytest.mark.parametrize(("target", "frame"), [(False, 2), (True, 3)])
def test_the_coarse_input_or_target_is_the_condition(target, frame, tmp_path):
    model = quick_train(DATA, tmp_path, settings={"parent": None, "condition": "input"})
    workspace, steps = Workspace(Budget(), CPU), pairs_of(DATA)
    coarse = steps.mapped(lambda frames: workspace.coarsen(frames, model.coarse_shape))
    told = model.conditions(coarse.inputs, workspace, coarse.target if target else None)
    up, down = (
        make(DATA.grid, model.coarse_shape)
        for make in (interpolation_matrices, restriction_matrices)
    )
    expected = np.einsum("ia,jb,kc,qabc->qijk", *map(np.matmul, up, down), DATA.frame(frame))
    np.testing.assert_allclose(told.read(2, whole(DATA.shape)), expected, atol=1e-4)


def test_a_silent_residual_child_leaves_the_forecast(tmp_path):
    settings = {"child.predicts": "residual", "pretraining": None}
    model = quick_train(DATA, tmp_path, settings=settings)
    for parameter in model.child.network.project.parameters():
        parameter.data.zero_()
    with_child = model.predict(DATA.frame(0))
    model.child = None
    np.testing.assert_allclose(with_child, model.predict(DATA.frame(0)), atol=1e-5)


@pytest.mark.parametrize(
    "settings",
    [{"child.predicts": "residual"}, {"condition": "input"}, {"parent": None, "coupling": "joint"}],
)
def test_settings_that_contradict_each_other_are_refused(settings):
    with pytest.raises(ScaleSplitError, match="The recipe has"):
        MHD64.with_settings(settings)


def test_the_peak_counts_what_is_alive_at_once():
    def work():
        kept = torch.zeros(1000)
        return kept, [torch.zeros(5000).numel() for _ in range(3)]

    assert peak_bytes(work, CPU) == 4 * 6000


def test_an_updates_memory_is_its_weights_and_grows_with_the_batch(reference):
    step = pairs_of(DATA, DATA.pairs()[:1])
    one, two, three = (
        update_bytes(reference.child, MHD64.fine_tuning.model_copy(update={"batch": batch}), step)
        for batch in (4, 8, 12)
    )
    assert three - two == pytest.approx(two - one, rel=0.1)
    assert 2 * one - two >= 3 * sum(weights.nbytes for weights in reference.child.parameters())
