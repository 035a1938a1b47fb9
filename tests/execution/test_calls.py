"""What researchers' own programs do with a model."""

import numpy as np
import pytest
import torch
import toy_town
import xarray
from hypothesis import given
from hypothesis import strategies as st
from toy_flows import dataset, drifting, quick_train

import scalesplit
from scalesplit import Field, Grid, ScaleSplitError
from scalesplit.execution.workspace import Workspace

FRAMES = drifting()
RICH = {"child.network.sweep": 2, "parent.network.sweep": 1, "previous": True, "noise_channels": 2}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    model = quick_train(dataset(), tmp_path_factory.mktemp("run"), "default", RICH)
    generator = torch.Generator().manual_seed(0)
    for weights in model.parameters():
        weights.data += 0.02 * torch.randn(weights.shape, generator=generator)
    return model


def labelled(values, model, *batch):
    axes = {axis: list(line) for axis, line in zip("xyz", model.grid.coordinates, strict=True)}
    coordinates = {"channel": list(model.channels), **axes}
    return xarray.DataArray(values, coordinates, (*batch, *coordinates))


def test_a_batch_is_its_entries(model):
    batch, earlier = FRAMES[1:7].reshape(2, 3, *FRAMES.shape[1:]), FRAMES[:6]
    together = model.predict(batch, previous=earlier.reshape(batch.shape))
    np.testing.assert_array_equal(together[1, 0], model.predict(FRAMES[4], previous=FRAMES[3]))
    assert not np.array_equal(together[1, 0], model.predict(FRAMES[4]))
    assert [step.shape for step in model.rollout(batch, 2)] == [batch.shape] * 2


@given(st.permutations(["run", "channel", "x", "y", "z"]), st.permutations(range(4)), st.booleans())
def test_a_labelled_array_is_read_by_its_labels(model, order, channels, reverse):
    def shuffled(array):
        return array.isel(channel=channels, y=slice(None, None, -1 if reverse else 1)).transpose(
            *order
        )

    expected = shuffled(labelled(model.predict(FRAMES[:1]), model, "run"))
    xarray.testing.assert_equal(
        model.predict(shuffled(labelled(FRAMES[:1], model, "run"))), expected
    )


def test_labels_that_do_not_fit_are_refused(model):
    state = labelled(FRAMES[0], model)
    for wrong, message in [
        (state.assign_coords(x=2 * state.x), "other cells along x"),
        (state.assign_coords(channel=["heat", *model.channels[1:]]), "has the channels"),
        (state.rename(z="level"), "needs x, y, z"),
    ]:
        with pytest.raises(ScaleSplitError, match=message):
            model.predict(wrong)
    assert next(model.rollout(state, 1, members=2)).dims == ("member", *state.dims)


def test_torch_func_transforms_agree_with_differences(model):
    state, direction, weights = (torch.tensor(drifting(seed=seed)[0]) for seed in range(3))
    _, pushed = torch.func.jvp(model, (state,), (direction,))
    (pulled,) = torch.func.vjp(model, state)[1](weights)
    slope = (
        model.predict(state + 2e-4 * direction) - model.predict(state - 2e-4 * direction)
    ) / 4e-4
    # Clipping and interpolation have kinks, at which a difference is no derivative.
    assert (pushed - slope).abs().median() < 0.02 * (slope - direction).abs().median()
    assert (pushed * weights).sum().item() == pytest.approx((pulled * direction).sum().item(), 1e-3)
    batch = torch.tensor(FRAMES[:3])
    torch.testing.assert_close(
        torch.func.vmap(model)(batch), model.predict(batch), atol=1e-4, rtol=0
    )


def test_near_states_stay_near(model):
    nudge = 1e-5 * drifting(seed=1)[0]
    apart = model.predict(FRAMES[0] + nudge) - model.predict(FRAMES[0])
    assert np.linalg.norm(apart) < 2 * np.linalg.norm(nudge)


def test_a_seed_gives_the_same_members_for_any_tiling(model, monkeypatch):
    *_, last = model.rollout(FRAMES[0], 2, members=2, seed=1)
    assert np.abs(last[0] - last[1]).max() > 1e-3
    assert not np.array_equal(last, list(model.rollout(FRAMES[0], 2, members=2, seed=2))[-1])
    monkeypatch.setattr(Workspace, "tile_cells", lambda *_: 200)
    monkeypatch.setattr("scalesplit.memory.Budget.block_cells", lambda *_: 350)
    np.testing.assert_allclose(
        list(model.rollout(FRAMES[0], 2, members=2, seed=1))[-1], last, atol=1e-4
    )


def test_a_box_twice_as_long_holds_the_same_flow_twice(tmp_path):
    # A coarser x would drop its last wave on one extent and not on the other.
    model = quick_train(dataset(), tmp_path, "default", {"coarse": (12, 4, 4)})
    model.parent.network.filter.widen.weight.data.zero_()
    wide = model.on(Grid.uniform((24, 10, 8)))
    twice = wide.predict(np.tile(FRAMES[0], (1, 2, 1, 1)))
    np.testing.assert_allclose(twice, np.tile(model.predict(FRAMES[0]), (1, 2, 1, 1)), atol=1e-4)
    assert wide.parent.network.lift.weight is model.parent.network.lift.weight
    with pytest.raises(ScaleSplitError, match="other cells along x"):
        model.on(Grid.uniform((24, 10, 8), (0.5, 1, 1)))
    longer = dataset(np.tile(drifting(seed=1, times=range(2)), (1, 1, 2, 1, 1)))
    assert scalesplit.evaluate(model, longer)["one_step_nmse"] > 0


@pytest.mark.parametrize(
    ("state", "message"),
    [(0.01 * FRAMES[0], "deviation"), (3 * FRAMES[0], "deviation"), (FRAMES[0] + 20, "mean")],
)
def test_a_state_far_outside_the_training_range_is_refused(model, state, message, tmp_path):
    data = dataset(np.stack([state, state + 0.01 * FRAMES[1]]))
    for call in (
        lambda: model.predict(state),
        lambda: model.rollout(state, 1),
        lambda: scalesplit.evaluate(model, data),
        lambda: scalesplit.predict_to_file(model, data, tmp_path / "out.nc", steps=1),
    ):
        with pytest.raises(ScaleSplitError, match=f"far outside the training data: .*{message}"):
            call()
    assert "far outside" in scalesplit.evaluate(model, data, extrapolate=True)["extrapolated"][0]
    out = scalesplit.predict_to_file(model, data, tmp_path / "out.nc", steps=1, extrapolate=True)
    assert "far outside" in scalesplit.open_dataset(out).prediction["extrapolated"][0]


@pytest.mark.parametrize("options", [{"times": 5.0 * np.arange(12)}, {"lag": 2}])
def test_another_time_step_is_refused(model, options, tmp_path):
    with pytest.raises(ScaleSplitError, match="time step of"):
        scalesplit.predict_to_file(model, dataset(**options), tmp_path / "out.nc")


def test_channels_are_matched_by_name(model):
    other = drifting(seed=1, times=range(3))
    fields = (Field("velocity", 1), Field("dye"), Field("pressure"))
    reordered = dataset(other[:, [1, 2, 3, 1, 0]], fields=fields)
    assert scalesplit.evaluate(model, reordered) == scalesplit.evaluate(model, dataset(other))


def test_a_small_signal_on_a_large_offset_keeps_its_digits(tmp_path):
    exact, offsets = FRAMES.astype(float), np.reshape([101325, 0, 0, 0], (4, 1, 1, 1))
    exact[:, 0] *= 0.01
    settings = {"precision": "float32"}
    plain = quick_train(dataset(np.float32(exact)), tmp_path / "plain", "default", settings)
    shifted = quick_train(data := dataset(exact + offsets), tmp_path / "run", "default", settings)
    expected = plain.predict(exact[0])
    np.testing.assert_allclose(
        (shifted.predict(exact[0] + offsets) - offsets)[0], expected[0], atol=1e-3
    )
    out = scalesplit.predict_to_file(
        shifted, data, tmp_path / "out.h5", start=0, steps=1, seed=None
    )
    np.testing.assert_allclose(
        scalesplit.open_dataset(out).frame(1)[0] - 101325, expected[0], atol=1e-3
    )
    drawn = [next(plain.rollout(exact[0], 1)), next(shifted.rollout(exact[0] + offsets, 1))]
    assert drawn[1][0].std() == pytest.approx(drawn[0][0].std(), rel=0.05)
    scores = [
        scalesplit.evaluate(*pair)["channels"]["pressure"]["persistence_correlation"]
        for pair in ((shifted, data), (plain, dataset(np.float32(exact))))
    ]
    assert scores[0] == pytest.approx(scores[1], rel=1e-5)


def test_a_users_metric_joins_the_scores(model):
    other = drifting(seed=1, times=range(3))
    worst = {"worst": lambda prediction, truth: np.abs(prediction - truth).max()}
    scores = scalesplit.evaluate(model, dataset(other), metrics=worst)["metrics"]
    expected = np.abs(np.diff(other, axis=0)).max((1, 2, 3, 4)).mean()
    assert scores["persistence_worst"] == pytest.approx(expected)
    assert scores["worst_by_step"][0] == pytest.approx(
        np.abs(model.predict(other[0]) - other[1]).max()
    )


@pytest.mark.parametrize(
    "call",
    [
        lambda model: model.predict("frame"),
        lambda model: model.predict(FRAMES[0], parameter={"viscosity": 1}),
        lambda model: model.predict(FRAMES[0], parameters={"viscosity": 1}),
        lambda model: model.predict(FRAMES[0], forcing=FRAMES[0]),
        lambda model: model.predict(FRAMES[:2], previous=FRAMES[:3]),
        lambda model: model.predict(np.ma.masked_greater(FRAMES[0], 1)),
        lambda model: model.rollout(FRAMES[0], 2.5),
        lambda model: model.rollout(FRAMES[0], None),
        lambda model: model.predict(FRAMES[0], interval="1"),
        lambda model: model.predict(FRAMES[0], previous=0 * FRAMES[0]),
        lambda model: model.on((8, 8, 8)),
        lambda model: scalesplit.evaluate(model, dataset(), split="val"),
        lambda model: scalesplit.evaluate(model, FRAMES),
        lambda model: scalesplit.train(FRAMES, "run"),
    ],
)
def test_a_slip_is_a_clear_error(model, call):
    with pytest.raises(ScaleSplitError):
        call(model)


def test_arrays_meet_the_limits_on_wind_and_buildings_too(tmp_path):
    data = toy_town.town((270,), frames=12)
    model, state = quick_train(data, tmp_path, "default"), data.frame(0)
    stronger = state * np.float32([1, 1.5, 1.5, 1.5]).reshape(4, 1, 1, 1)
    with pytest.raises(ScaleSplitError, match="inflow of the state has a mean speed"):
        model.predict(stronger)
    static = toy_town.town(solids=[toy_town.block(levels=5)]).read_static(np.s_[:, :, :])
    with pytest.raises(ScaleSplitError, match="other buildings"):
        model.predict(state, static=static)
