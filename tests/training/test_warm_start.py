import pytest
import torch
from toy_flows import RECIPES, dataset, drifting, quick_train

from scalesplit import ScaleSplitError, evaluate
from scalesplit.training.run_folder import read_history

STILL = {f"{stage}.learning_rate": 1e-12 for stage in ("parent_training", "fine_tuning")}


@pytest.mark.parametrize("recipe", RECIPES)
def test_weights_carry_over_and_statistics_do_not(recipe, tmp_path):
    first = quick_train(dataset(), tmp_path / "first", recipe)
    other = dataset(100 * drifting((14, 10, 8), seed=3))
    second = quick_train(other, tmp_path / "second", recipe, STILL, init=tmp_path / "first")
    torch.testing.assert_close(second.child.network.state_dict(), first.child.network.state_dict())
    assert (second.child.normalization.state.scale > 50).all()
    assert "pretraining" not in {
        record.stage for record in read_history(tmp_path / "second").records
    }


def test_what_the_first_run_saw_never_tests_the_second(tmp_path):
    frames = drifting(times=range(20))
    quick_train(dataset(frames), tmp_path / "first")
    with pytest.raises(ScaleSplitError, match="frames that would test"):
        quick_train(dataset(frames[:12]), tmp_path / "second", init=tmp_path / "first")
    second = quick_train(dataset(drifting(seed=1)), tmp_path / "second", init=tmp_path / "first")
    with pytest.raises(ScaleSplitError, match="no pair of frames that the model has not seen"):
        evaluate(second, dataset(frames[:12]))


def test_unfit_starts_are_refused(tmp_path):
    first = tmp_path / "first"
    quick_train(dataset(), first, "paper")
    other = drifting(seed=1)
    for data, out, recipe, message in [
        (dataset(other, periodic=(True, True, False)), "a", "paper", "periodic axes"),
        (dataset(other), "b", "default", "pass the --recipe"),
        (dataset(other), "first", "paper", "would replace"),
    ]:
        with pytest.raises(ScaleSplitError, match=message):
            quick_train(data, tmp_path / out, recipe, init=first, overwrite=True)
    assert [path.name for path in tmp_path.iterdir()] == ["first"]
