"""One model for many cases: parameters, forcing and extents."""

import numpy as np
import pytest
import torch
from toy_flows import dataset, drifting, quick_train

import scalesplit
from scalesplit import Field, ScaleSplitError
from scalesplit.data.checks import inspection
from scalesplit.workflows.convert import convert

LONGER = {"fine_tuning.steps": 150, "fine_tuning.learning_rate": 0.02, "previous": False}
RATES = [0.02, 0.05, 0.08, 0.11, 0.14]
TIMES = np.arange(8).reshape(-1, 1, 1, 1, 1)


def decaying(rate, seed):
    return np.float32(drifting(times=[0], channels=1, seed=seed) * np.exp(-rate * TIMES))


@pytest.fixture(scope="module")
def family(tmp_path_factory):
    frames = np.stack([decaying(rate, seed) for seed, rate in enumerate(RATES)])
    data = dataset(frames, fields=[Field("dye")], parameters={"rate": RATES, "mass": 2.0})
    return quick_train(data, tmp_path_factory.mktemp("run"), "default", LONGER), data


def test_an_unseen_parameter_gives_its_own_decay(family):
    model, data = family
    (case,) = scalesplit.evaluate(model, data)["cases"]
    assert case["parameters"]["rate"] == 0.08
    state = decaying(0, seed=9)[0]
    following = model.predict(np.stack([state] * 2), parameters={"rate": [0.04, 0.12]})
    rates = -np.log((following * state).sum((1, 2, 3, 4)) / (state**2).sum())
    np.testing.assert_allclose(rates, [0.04, 0.12], atol=0.02)
    rate = torch.tensor(0.08, requires_grad=True)
    model(torch.tensor(state), parameters={"rate": rate}).square().sum().backward()
    assert rate.grad < 0


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({}, "lacks the parameter 'rate'"),
        ({"rate": 0.05, "rat": 1}, "no parameter 'rat'"),
        ({"rate": 0.2}, "rate = 0.2, but the model learned 0.02 to 0.14"),
        ({"rate": 0.05, "mass": 3}, "mass = 3, but the model learned 2 alone"),
        ({"rate": float("nan")}, "'rate' cannot be nan"),
    ],
)
def test_a_wrong_parameter_is_refused_by_name(family, parameters, message):
    with pytest.raises(ScaleSplitError, match=message):
        family[0].predict(decaying(0, 0)[0], parameters=parameters)


def test_a_prescribed_force_is_read_and_never_predicted(tmp_path):
    force = np.concatenate([drifting(times=[0], channels=1, seed=seed) for seed in range(20)])
    dye = 0.2 * np.cumsum(force, 0)
    fields = [Field("dye"), Field("source")]
    data = dataset(np.concatenate([dye, force], 1), fields=fields, forcing="source")
    model = quick_train(data, tmp_path / "run", "default", LONGER)
    scores = scalesplit.evaluate(model, data)
    assert model.channels == ("dye",)
    assert scores["one_step_nmse"] < 0.2 * scores["persistence_nmse"]
    *_, last = model.rollout(dye[10], 3, forcing=force[10:14])
    np.testing.assert_array_equal(
        last, list(model.rollout(dye[10], 3, forcing=lambda n: force[10 + n]))[-1]
    )
    # The file need not say which field is prescribed: the model knows.
    unmarked = dataset(np.concatenate([force, dye], 1), fields=fields[::-1])
    out = scalesplit.predict_to_file(model, unmarked, tmp_path / "out.h5", start=10, steps=3)
    np.testing.assert_array_equal(scalesplit.open_dataset(out).frame(3), last)
    with pytest.raises(ScaleSplitError, match="holds the forcing for 2 steps"):
        scalesplit.predict_to_file(model, data, tmp_path / "late.h5", start=17, steps=3)
    with pytest.raises(ScaleSplitError, match="needed at 4 times"):
        model.rollout(dye[10], 3, forcing=force[10:13])
    with pytest.raises(ScaleSplitError, match="source lies far outside"):
        model.predict(dye[10], forcing=10 * force[10])
    with pytest.raises(ScaleSplitError, match="pass forcing= with source"):
        model.predict(dye[10])


def test_cases_of_different_extents_train_together(tmp_path):
    listing = ""
    for seed, shape in enumerate([(12, 10, 8), (18, 10, 8)]):
        convert(dataset(drifting(shape, seed=seed)), tmp_path / f"{seed}.h5")
        listing += f'[[case]]\npath = "{seed}.h5"\n'
    (tmp_path / "cases.toml").write_text(listing)
    data = scalesplit.open_dataset(tmp_path / "cases.toml")
    settings = LONGER | {"parent_training.steps": 20}
    cases = scalesplit.evaluate(quick_train(data, tmp_path / "run", "default", settings))["cases"]
    assert [case["one_step_nmse"] < 0.5 * case["persistence_nmse"] for case in cases] == [True] * 2


def test_members_spread_as_far_as_an_unknown_kick_does(tmp_path):
    kicks = np.random.default_rng(0).normal(0, 0.3, (12, 1, 12, 10, 8))
    frames = np.float32(drifting(times=[0], channels=1) + kicks.cumsum(0))
    settings = LONGER | {"noise_channels": 1, "fine_tuning.noise": 0, "child.network.width": 16}
    model = quick_train(dataset(frames, fields=[Field("dye")]), tmp_path, "default", settings)
    (members,) = model.rollout(frames[5], 1, members=8)
    assert members.var(0, ddof=1).mean() ** 0.5 == pytest.approx(0.3, rel=0.25)


def test_a_force_that_the_model_does_not_read_is_not_ignored(family, tmp_path):
    model = family[0]
    frames = np.concatenate([decaying(0.05, 0)] * 2, 1)
    options = {"fields": [*model.problem.fields, Field("push")], "parameters": {"rate": 0.05}}
    convert(dataset(frames, forcing="push", **options), path := tmp_path / "forced.h5")
    with pytest.raises(ScaleSplitError, match="field 'push', which the model does not read") as why:
        scalesplit.predict_to_file(model, path, tmp_path / "out.h5", start=0, steps=1)
    without = scalesplit.open_dataset(path, fields=str(why.value).split()[-1].rstrip("."))
    assert scalesplit.predict_to_file(
        model, without, tmp_path / "out.h5", start=0, steps=1
    ).exists()


def test_inspect_shows_that_a_prediction_was_extrapolated(family, tmp_path):
    convert(family[1], tmp_path / "family.h5")
    faster = scalesplit.open_dataset(tmp_path / "family.h5", parameters={"rate": 0.2})
    out = scalesplit.predict_to_file(family[0], faster, tmp_path / "out.nc", extrapolate=True)
    text = inspection.as_text(inspection.inspect(scalesplit.open_dataset(out), 10**6))
    assert "made by a model" in text and "You asked for rate = 0.2, but" in text
    assert "mass = 2, trajectory 3" in inspection.as_text(inspection.inspect(family[1], 10**6))
