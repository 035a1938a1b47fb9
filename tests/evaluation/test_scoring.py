import numpy as np
import pytest
from toy_flows import dataset, drifting, quick_train

from scalesplit import Field, ScaleSplitError, evaluate

SOLID = np.zeros((12, 10, 8), bool)
SOLID[3:6, 2:5, :4] = True
FRAMES = np.stack([drifting(times=range(7), seed=seed) + 1 for seed in range(3)])
FRAMES[..., SOLID] = 50


def flow(frames, **options):
    return dataset(frames, solid=SOLID, **options)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return quick_train(flow(FRAMES), tmp_path_factory.mktemp("run"))


def nmse(prediction, truth):
    prediction, truth = prediction[:, ~SOLID].astype(float), truth[:, ~SOLID].astype(float)
    return ((prediction - truth) ** 2).sum(1) / (truth**2).sum(1)


def test_scores_follow_appendix_c_over_fluid_cells(model):
    scores, test = evaluate(model, flow(FRAMES), steps=2), FRAMES[2]
    single = np.array([nmse(model.predict(test[t]), test[t + 1]) for t in range(6)])
    assert scores["one_step_nmse"] == pytest.approx(single.mean())
    assert scores["one_step_nrmse"] == pytest.approx(np.sqrt(single).mean())
    assert scores["channels"]["velocity_y"]["one_step_nmse"] == pytest.approx(single[:, 2].mean())
    assert scores["persistence_nmse"] == pytest.approx(np.mean(list(map(nmse, test, test[1:]))))
    rollouts = [list(map(nmse, model.rollout(test[t], 2), test[t + 1 :])) for t in (0, 3)]
    assert scores["rollout_nmse"] == pytest.approx(np.mean(rollouts))
    held = [nmse(test[t], test[t + step]) for t in (0, 3) for step in (1, 2)]
    assert scores["rollout_persistence_nmse"] == pytest.approx(np.mean(held))


def test_rollouts_shorten_to_fit_and_say_so(model, capsys):
    assert evaluate(model, flow(FRAMES))["rollout_steps"] == 6
    assert "shortened from 15 steps to 6" in capsys.readouterr().err


def test_training_frames_are_never_scored_wherever_they_turn_up(model):
    expected = evaluate(model, flow(FRAMES))["one_step_nmse"]
    assert evaluate(model, flow(FRAMES[::-1]))["one_step_nmse"] == expected
    with pytest.raises(ScaleSplitError, match="has not seen"):
        evaluate(model, flow(FRAMES[0]))


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda: flow(FRAMES, fields=(Field("heat"), Field("velocity", 1))), "channels"),
        (lambda: dataset(FRAMES), "static inputs"),
        (lambda: flow(FRAMES, periodic=(True, True, False)), "periodic axes"),
        (lambda: flow(FRAMES + 1, times=3.0 * np.arange(7)), "time step of 3"),
    ],
)
def test_data_that_do_not_fit_are_refused(model, other, message):
    with pytest.raises(ScaleSplitError, match=message):
        evaluate(model, other())
