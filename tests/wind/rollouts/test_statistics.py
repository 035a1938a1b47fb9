import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from toy_models import Damped, workspace
from toy_town import FIELDS, GRID, Z, block, town, wind

from scalesplit import Grid, ScaleSplitError, from_arrays
from scalesplit.execution.stores import stored_frames
from scalesplit.grid.regions import blocks
from scalesplit.model.frames import HeldFrames
from scalesplit.wind.climate.comfort import Climate
from scalesplit.wind.climate.sectors import Sector, angle_between
from scalesplit.wind.rollouts.inflow import Inflow, measure_inflow
from scalesplit.wind.rollouts.options import wind_options
from scalesplit.wind.rollouts.site import Site
from scalesplit.wind.rollouts.statistics import WindStatistics, agreement
from scalesplit.wind.rollouts.study import WindStudy
from scalesplit.wind.rollouts.survey import Survey


def gathered(data, cells=10**6, **options):
    found = WindStatistics(
        Survey(Site.of(data), wind_options(**options)), blocks(data.shape, cells)
    )
    for frame in range(data.frame_count()):
        found.add(stored_frames(data, [(0, frame)]), frame)
    return found


def inflow(direction, speed=5.0):
    return Inflow(direction, speed, (), np.zeros((3, 1)), np.zeros(3))


def test_statistics_of_a_pulsing_shear():
    found = gathered(town(), probes=["110,6", "110,6,8"])
    street = ~block()[..., 0]
    assert (np.isfinite(found.mean) == street).all()
    # At 1.5 m the speed is 2.75, and 2.475 or 3.025 in turn.
    np.testing.assert_allclose(found.mean[street], 2.75, rtol=1e-6)
    np.testing.assert_allclose(found.gust[street], 2.75 + 3.5 * 0.275, rtol=1e-6)
    np.testing.assert_array_equal(found.exceedance[:, 0, 0], [0.5, 0, 0, 0])
    np.testing.assert_allclose(found.profile, 2 + Z[0, 0] / 2, rtol=1e-6)
    np.testing.assert_allclose(found.probe_series[:2], [[3.025, 6.6], [2.475, 5.4]], rtol=1e-6)
    np.testing.assert_allclose(found.probe_profiles[1, 0], 0.2 + Z[0, 0] / 20, rtol=1e-5)


def test_the_gust_formula_decides_the_effective_speed():
    assert gathered(town()).effective[0, 0] == pytest.approx(2.75)
    assert gathered(town(), peak_factor=2, gust_ratio=1.1).effective[0, 0] == pytest.approx(3.0)


@given(st.integers(0, 2), st.floats(0.3, 9), st.integers(5, 500), st.integers(0, 99))
def test_any_vertical_stretching_and_cut_matches_plain_interpolation(up, height, cells, seed):
    random = np.random.default_rng(seed)
    levels = 0.25 + np.cumsum([0, *random.uniform(1.5, 3, 7)])
    solid = block()
    values = random.uniform(1, 2, (3, 4, *GRID.shape)).astype(np.float32) * ~solid
    axes = list(GRID.coordinates[:2])
    axes.insert(up, tuple(levels))
    grid = Grid(tuple(axes), GRID.periodic)
    turned = np.moveaxis(values, 4, 2 + up)
    data = from_arrays(turned, fields=FIELDS, grid=grid, solid=np.moveaxis(solid, 2, up))
    found = gathered(data, cells, height=height)
    speed = np.linalg.norm(values[:, 1:].astype(float), axis=1)
    series = np.apply_along_axis(lambda column: np.interp(height, levels, column), 3, speed)
    street = ~solid[..., 0]
    assert found.survey.site.up == up
    np.testing.assert_allclose(found.mean[street], series.mean(0)[street], atol=1e-5)
    np.testing.assert_allclose(found.deviation[street], series.std(0)[street], atol=1e-5)


def test_heights_count_from_the_terrain():
    steps = 1 + np.arange(12).reshape(-1, 1, 1) // 2
    found = gathered(town(solids=[np.broadcast_to(np.arange(8) < steps, GRID.shape)]))
    np.testing.assert_allclose(found.mean[:, 0], 2 + (2 * steps.ravel() + 1.5) / 2, rtol=1e-6)


def test_a_solid_floor_is_the_ground_and_roofs_are_left_out_unless_asked_for():
    solid = block()
    solid[..., 0] = True
    flat, surface = (gathered(town(solids=[solid]), ground=kind) for kind in (None, "surface"))
    assert flat.mean[0, 0] == pytest.approx(2 + 3.5 / 2)
    assert np.isnan(flat.mean[5, 4])
    assert surface.mean[5, 4] == pytest.approx(2 + 7.5 / 2)


def test_agreement_by_hand():
    survey = Survey(Site.of(town(solids=[block(slice(0, 2), slice(0, 10))])), wind_options())
    simulated = np.full((12, 10), 2.0)
    predicted = simulated * [1, 1, 1, 1, 1, 1.2, 0.8, 0.7, 1.9, 0.4]
    assert agreement(survey, predicted, simulated, 5) == pytest.approx((2, 2, 0.22, 0, 0.7, 0.9))
    # An inflow of 14 allows 0.7, which covers the difference of 0.6 too.
    assert agreement(survey, predicted, simulated, 14).hit_rate == pytest.approx(0.8)
    assert agreement(survey, 0.9 * simulated, simulated, 5).bias == pytest.approx(-0.1)


@given(st.floats(0, 360), st.floats(-90, 90))
def test_the_direction_comes_from_the_inflow(direction, north):
    frame = HeldFrames(torch.from_numpy(wind(direction, block(), 1)), GRID)
    found = measure_inflow(Site.of(town()), frame, wind_options(north=north))
    assert angle_between(found.direction, direction + north) < 1e-3
    assert found.speed == pytest.approx(1.1 * 7, rel=1e-5)


def test_with_y_up_north_is_minus_z():
    values = wind(0, block())[:, [0, 1, 3, 2]].swapaxes(3, 4)[..., ::-1]
    values[:, 3] *= -1
    x, y, z = GRID.coordinates
    solid = block().swapaxes(1, 2)[..., ::-1]
    data = from_arrays(values, fields=FIELDS, grid=Grid((x, z, y), GRID.periodic), solid=solid)
    found = measure_inflow(Site.of(data), stored_frames(data, [(0, 0)]), wind_options())
    assert angle_between(found.direction, 0) < 1e-3
    assert found.inlets == ((slice(0, 12), slice(0, 8), slice(0, 1)),)


def test_classes_weight_the_directions():
    west, east = np.array([[1, 3, 9, 1, np.nan]]), np.array([[1, 1, 1, 7, np.nan]])
    winds, options = [inflow(270), inflow(90)], wind_options()
    for share, last in (0.05, 0), (0.06, 3):
        climate = Climate.of(winds, [Sector(280, 1 - share), Sector(90, share)])
        np.testing.assert_array_equal(
            climate.classes([west, east], options.comfort), [[0, 1, 4, last, np.nan]]
        )
    assert climate.classes([west, east], wind_options(exceedance="10%").comfort)[0, 3] == 0


def test_exceedance_follows_the_distribution_of_speeds():
    # Half the inflow's speed: 4 m/s on the site takes 8 m/s of wind.
    speeds = [np.array([[2.5]])]
    for sector, share in (
        (Sector(270, 0.9, weibull=(6, 2)), 0.9 * np.exp(-((8 / 6) ** 2))),
        (Sector(270, 0.9, speeds=(5, 9)), 0.9 / 4),
        (Sector(270, 0.9, speeds=(7, 7)), 0),
    ):
        assert Climate.of([inflow(270)], [sector]).exceedance(speeds, [4]) == pytest.approx(share)


def test_a_rose_that_the_winds_do_not_cover_says_so():
    rose = [Sector(270, 0.25), Sector(90, 0.75)]
    assert Climate.of([inflow(270)], rose).scope == "this wind only: 25% of the wind rose"
    with pytest.raises(ScaleSplitError, match="no wind near"):
        Climate.of([inflow(0)], rose)


def test_a_study_never_mixes_buildings(tmp_path):
    (rose := tmp_path / "rose.csv").write_text("direction,frequency\nW,3\nS,1\nE,4\n")
    data = town((270, 90, 180, 271), [block(), block(levels=4), block(), block()])
    study = WindStudy(Damped(data), data, workspace(), wind_options(rose=rose, steps=4))
    assert [case.trajectory for case in study.cases] == [0, 2]
    assert study.climate.weights == pytest.approx([0.75, 0.25])
    assert study.climate.scope == "these winds only: 50% of the wind rose"
    # The model keeps the first frame, which is 10% fast, and loses every gust.
    assert study.cases[0].agreement("mean").bias == pytest.approx(0.1, abs=1e-5)
    assert study.cases[0].agreement("gust").bias == pytest.approx(1.1 / 1.35 - 1, abs=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"thresholds": "2,5,4,6"}, "increasing"),
        ({"exceedance": "0.05"}, "ambiguous"),
        ({"height": 40}, "no air"),
        ({"height": float("nan")}, "height"),
        ({"probes": ["122,18"]}, "inside a building"),
        ({"probes": ["0,0"]}, "outside the data"),
        ({"inflow": "fast"}, "NAME=VALUE"),
    ],
)
def test_bad_options_name_their_cause(options, message):
    with pytest.raises(ScaleSplitError, match=message):
        gathered(town(), **options)


def test_options_as_people_type_them():
    typed = wind_options(
        thresholds="2,5; 4; 6; 8", exceedance="5 %", inflow="speed = 7, direction=9"
    )
    assert typed == wind_options(inflow={"speed": 7, "direction": 9})


@pytest.mark.parametrize(("first", "masked_wall"), [(0.0, False), (0.0, True), (3.0, False)])
@given(st.floats(0.005, 0.3), st.floats(0.5, 2.9))
def test_beneath_the_first_level_of_air_the_wind_is_logarithmic(
    first, masked_wall, roughness, height
):
    levels = first + 3.0 * np.arange(8)
    grid, solid = Grid((*GRID.coordinates[:2], levels), GRID.periodic), block()
    solid[..., 0] |= masked_wall
    values = np.zeros((2, 4, *GRID.shape), np.float32)
    values[:, 1] = np.log1p(levels / roughness) * ~solid
    data = from_arrays(values, fields=FIELDS, grid=grid, solid=solid)
    found, expected = gathered(data, height=height), np.log1p(height / roughness)
    assert found.mean[0, 0] == pytest.approx(expected, rel=1e-3)
    assert found.probe_series[0, 0] == pytest.approx(found.mean[0, 0])
    stated = gathered(data, height=height, roughness=0.03).mean[0, 0]
    assert stated == pytest.approx(np.log1p(3 / roughness) * np.log1p(height / 0.03) / np.log(101))
