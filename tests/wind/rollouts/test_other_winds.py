import json

import numpy as np
import pytest
import torch
import xarray
from hypothesis import given
from hypothesis import strategies as st
from toy_models import Damped, taught
from toy_town import FIELDS, GRID, Z, block, neutral_town, town, wind

from scalesplit import (
    Field,
    Grid,
    ScaleSplitError,
    build_report,
    from_arrays,
    open_dataset,
    predict_to_file,
    predict_wind,
    wind_options,
)
from scalesplit.execution.inflows import covers_direction
from scalesplit.model.frames import HeldFrames
from scalesplit.model.split import Prediction

# In the toy town's last frame: at the reference height, and at that of pedestrians.
SPEED, STREET = 0.9 * 7, 0.9 * 2.75


class Stubborn(Damped):
    """Returns to the one flow that it learned, whatever enters."""

    def __init__(self, data):
        super().__init__(data)
        self.known = torch.from_numpy(data.frame(-1))

    def step(self, sources, executor):
        return Prediction(HeldFrames(self.known[None].clone(), self.grid))


def frames(model, data, folder, inflow, **options):
    wind = wind_options(inflow=inflow)
    out = folder / "out.h5"
    return open_dataset(
        predict_to_file(model, data, out, steps=2, wind=wind, overwrite=True, **options)
    )


def statistics(model, data, folder, extrapolate=False, **wind):
    options = {"steps": 2, "wind": wind_options(**wind), "extrapolate": extrapolate}
    return xarray.load_dataset(
        predict_wind(model, data, folder / "out.nc", overwrite=True, **options)
    )


def test_a_neutral_flow_scales_with_its_speed(tmp_path):
    data = neutral_town()
    model = taught(Stubborn(data), data)
    written = frames(model, data, tmp_path, {"speed": 3 * SPEED})
    expected = data.frame(-1) * np.reshape([9, 3, 3, 3], (4, 1, 1, 1))
    for index in range(3):
        np.testing.assert_allclose(written.frame(index), expected, rtol=1e-5)
    np.testing.assert_allclose(written.times(), [7, 7 + 1 / 3, 7 + 2 / 3], rtol=1e-6)
    assert written.prediction["extrapolated"] == []
    found = statistics(model, data, tmp_path, inflow={"speed": 3 * SPEED})
    assert found.mean_speed[0, 0, 0] == pytest.approx(3 * STREET)
    np.testing.assert_allclose(found.time, [1 / 3, 2 / 3], rtol=1e-6)


def test_an_absolute_pressure_scales_about_its_mean(tmp_path):
    values = wind(270, block()).astype(float)
    values[:, 0] = 101325 + (Z - 8) / 100
    data = from_arrays(values, fields=(Field("pressure"), FIELDS[1]), grid=GRID, solid=block())
    model = Damped(data)
    model.envelope[:, :, 0] = torch.tensor([[101325.0] * 2, [0.05] * 2])
    model.child.normalization.peak.fill_(1e6)
    pressure = frames(model, data, tmp_path, {"speed": 2 * SPEED}).frame(2)[0]
    np.testing.assert_allclose(pressure[0, 0] - 101325, (Z[0, 0] - 8) / 25, atol=0.03)


def test_the_classes_of_a_rose_do_not_depend_on_the_speed_that_is_run(tmp_path):
    (rose := tmp_path / "rose.csv").write_text("direction,frequency,A,k\nW,100,9,2\n")
    data = neutral_town()
    model = taught(Stubborn(data), data)
    for inflow in None, "speed=12":
        found = statistics(model, data, tmp_path, rose=rose, inflow=inflow)
        share = found.comfort_exceedance.sel(threshold=4)[0, 0]
        assert share == pytest.approx(np.exp(-((4 * SPEED / STREET / 9) ** 2)), rel=1e-4)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (town(), "buoyancy"),
        (neutral_town(parameters={"viscosity": 0.01}), "viscosity"),
        (
            from_arrays(wind(270, block()), fields=FIELDS, grid=GRID, solid=block()).with_fields(
                FIELDS[1:], ()
            ),
            "buoyancy",
        ),
    ],
)
def test_other_speeds_are_refused_where_the_flow_does_not_scale(tmp_path, data, cause):
    (rose := tmp_path / "rose.csv").write_text("direction,frequency,A,k\nW,100,9,2\n")
    model = taught(Stubborn(data), data)
    for ask in (
        lambda: frames(model, data, tmp_path, "speed=14"),
        lambda: statistics(model, data, tmp_path, inflow="speed=2"),
        lambda: statistics(model, data, tmp_path, rose=rose),
        lambda: build_report(model, data, wind=wind_options(rose=rose)),
    ):
        with pytest.raises(ScaleSplitError, match=cause):
            ask()
    found = statistics(model, data, tmp_path, extrapolate=True, inflow={"speed": 2 * SPEED})
    assert found.mean_speed[0, 0, 0] == pytest.approx(2 * STREET)
    assert cause in json.loads(found.scalesplit_prediction)["extrapolated"][0]


def test_a_heated_flow_takes_a_speed_between_those_that_it_learned(tmp_path):
    gains = np.reshape([[1, 1, 1, 1], [1, 2, 2, 2]], (2, 1, 4, 1, 1, 1))
    data = from_arrays(gains * wind(270, block()), fields=FIELDS, grid=GRID, solid=block())
    written = frames(taught(Damped(data), data), data, tmp_path, {"speed": 1.5 * SPEED})
    np.testing.assert_allclose(written.frame(2)[1], 1.5 * data.frame(-1)[1], rtol=1e-5)
    np.testing.assert_array_equal(written.times(), [7, 8, 9])
    with pytest.raises(ScaleSplitError, match="drifts to another speed"):
        frames(taught(Stubborn(data), data), data, tmp_path, {"speed": 1.5 * SPEED})


@pytest.mark.parametrize("direction", [180, 200, 250])
def test_a_direction_in_the_trained_range_gives_that_wind(tmp_path, direction):
    data = neutral_town((270, 225, 180))
    model = taught(Damped(data), data)
    written = frames(model, data, tmp_path, {"direction": direction, "speed": 2 * SPEED})
    expected = 2 * wind(direction, block())[-1, 1:]
    np.testing.assert_allclose(written.frame(2)[1:], expected, atol=1e-4)
    # The noise in the pressure shows which trajectory it started from: the nearest.
    nearest = data.frame(-1, 0 if direction == 250 else 2)[0]
    np.testing.assert_allclose(written.frame(2)[0, 1:, 1:], 4 * nearest[1:, 1:], atol=1e-4)
    found = statistics(model, data, tmp_path, inflow={"direction": direction})
    assert found.direction == direction
    assert found.spin_up_steps == (0 if direction == 180 else np.ceil(44 / SPEED))


@pytest.mark.parametrize("inflow", ["direction=240", "direction=180", "direction=90", "-6,0,0"])
def test_a_direction_outside_it_is_refused(tmp_path, inflow):
    data = neutral_town()
    for ask in frames, statistics:
        with pytest.raises(ScaleSplitError, match=r"outside the trained range.* 270°"):
            ask(taught(Stubborn(data), data), data, tmp_path, inflow=inflow)
    assert not list(tmp_path.iterdir())


def test_a_model_that_veers_back_is_refused(tmp_path):
    data = neutral_town((270, 180))
    with pytest.raises(ScaleSplitError, match="drifts to another direction"):
        frames(taught(Stubborn(data), data), data, tmp_path, "direction=240")
    assert not list(tmp_path.iterdir())


@given(st.floats(0, 360), st.floats(10, 180), st.floats(-180, 180))
def test_the_range_spans_only_narrow_gaps(first, gap, offset):
    def heading(angle):
        return np.array([np.cos(np.radians(angle)), np.sin(np.radians(angle)), 0])

    covered = covers_direction(
        np.array([heading(first), heading(first + gap)]), heading(first + offset)
    )
    away = min(abs(offset), abs(offset - gap), abs(offset - gap + 360))
    if away < 4.9 or (gap <= 90 and 0 <= offset <= gap):
        assert covered
    elif away > 5.1 and (gap > 96 or not 0 <= offset <= gap):
        assert not covered


@pytest.mark.parametrize(
    ("direction", "gain", "message"), [(240, 1, "30° from"), (270, 1.5, "mean speed")]
)
def test_data_with_another_wind_are_refused(tmp_path, direction, gain, message):
    model = taught(Damped(town()), town())
    data = from_arrays(gain * wind(direction, block()), fields=FIELDS, grid=GRID, solid=block())
    for ask in (
        lambda: predict_to_file(model, data, tmp_path / "out.h5"),
        lambda: statistics(model, data, tmp_path),
        lambda: build_report(model, data),
    ):
        with pytest.raises(ScaleSplitError, match=message):
            ask()


def test_uniform_values_must_be_like_the_learned_inflow(tmp_path):
    data = town()
    model = taught(Damped(data), data)
    model.envelope[:, :, 0] = torch.tensor([[290.0] * 2, [0, 1e-3]])
    for inflow, message in ("5.4,0,0", "another profile"), ("temperature=280", "temperature = 280"):
        with pytest.raises(ScaleSplitError, match=message):
            frames(model, data, tmp_path, inflow)
    held = frames(model, data, tmp_path, "velocity_x=11,temperature=280", extrapolate=True)
    np.testing.assert_allclose(
        held.frame(2)[:, 0].T, np.tile([280, 11, 0, 0], (8, 10, 1)), atol=1e-4
    )


def test_statistics_meet_the_limits_of_every_prediction(tmp_path):
    data = neutral_town()
    model = taught(Damped(data), data)
    with pytest.raises(ScaleSplitError, match="time step"):
        statistics(model, neutral_town(step=2), tmp_path)
    model.envelope[1, 1] = 0.1
    with pytest.raises(ScaleSplitError, match="far outside"):
        statistics(model, data, tmp_path, inflow="start")


def test_statistics_on_another_extent(tmp_path):
    values, solid = np.tile(wind(270, block()), (2, 1, 1)), np.tile(block(), (2, 1, 1))
    grid = Grid.uniform(solid.shape, GRID.spacing, False, (2, 2, 1))
    wide = from_arrays(values, fields=FIELDS, grid=grid, solid=solid)
    found = statistics(Damped(town()), wide, tmp_path, inflow="start")
    np.testing.assert_allclose(
        found.mean_speed[0].T, np.where(solid[..., 0], np.nan, STREET), rtol=1e-5
    )
