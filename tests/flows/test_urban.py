"""The urban flow as `simulate` receives it."""

import itertools
import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from scalesplit.data.fields import DISTANCE, SOLID, channel_names
from scalesplit.errors import ScaleSplitError
from scalesplit.flows import urban
from scalesplit.flows.urban_district import draw_district

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def run():
    flow = urban.create(size=20, seed=0, device=CPU)
    trajectory = flow.trajectory(0)
    return flow, torch.stack(list(itertools.islice(trajectory.frames, 16))), trajectory.static


@pytest.fixture
def no_spin_up(monkeypatch):
    monkeypatch.setattr(urban, "SPIN_UP_CROSSINGS", 0)


def test_frames_match_their_description(run):
    flow, frames, static = run
    assert channel_names(flow.fields) == ("temperature", "velocity_x", "velocity_y", "velocity_z")
    assert flow.static_channels == (SOLID, DISTANCE)
    assert flow.grid.periodic == (False, False, False)
    assert frames.shape[1:] == (4, *flow.grid.shape)
    assert frames.dtype == static.dtype == torch.float32
    assert torch.equal(static[1] < 0, static[0] == 1)


def test_solids_are_still_and_keep_their_temperature(run):
    _, frames, static = run
    inside = frames[:, :, static[0] == 1]
    assert inside.numel() > 0
    assert (inside[:, 0] == 313).all() and (inside[:, 1:] == 0).all()


def test_air_stays_between_the_inflow_and_surface_temperatures(run):
    _, frames, static = run
    air = frames[:, 0, static[0] == 0]
    assert air.min() > 298 - 1e-3
    assert 299 < air.max() < 313


def test_every_cross_section_carries_the_inflow(run):
    flow, frames, _ = run
    inflow = urban.inflow_profile(flow.grid, 270)[0].mean()
    np.testing.assert_allclose(frames[:, 1].mean(dim=(2, 3)), inflow, rtol=1e-5)


def test_wakes_recirculate_and_are_unsteady_under_a_steady_inflow(run):
    _, frames, static = run
    lee = int(static[0].nonzero()[:, 0].max()) + 1
    gustiness = frames[:, 1:].std(dim=0).norm(dim=0) / urban.ROOF_SPEED
    assert frames[:, 1, lee:].mean(dim=0).min() < -0.5
    assert gustiness[lee:].max() > 0.15
    assert gustiness[0].max() < 0.01


@pytest.mark.parametrize(
    ("direction", "towards"), [(270, (1, 0)), (0, (0, -1)), (90, (-1, 0)), (225, (0.5**0.5,) * 2)]
)
def test_directions_are_meteorological(direction, towards):
    grid = urban.district_grid(64)
    wind = urban.inflow_profile(grid, direction)
    at_roofs = [np.interp(14.4, grid.coordinates[2], part) for part in wind]
    assert at_roofs == pytest.approx(5 * np.array(towards), rel=1e-3)


def test_trajectories_go_through_directions_then_layouts(no_spin_up):
    flow = urban.create(size=16, seed=3, device=CPU, directions=(270, 180), layouts=2)
    runs = [flow.trajectory(index) for index in range(5)]
    frames = [next(run.frames) for run in runs]
    same_district = [torch.equal(run.static, runs[0].static) for run in runs]
    assert same_district == [True, True, False, False, True]
    assert [frame[1:].mean(dim=(1, 2, 3)).argmax() for frame in frames] == [0, 1, 0, 1, 0]
    assert not torch.equal(frames[0], frames[4])


def test_the_seed_decides_the_flow(no_spin_up):
    def second_frame(seed):
        frames = urban.create(size=16, seed=seed, device=CPU).trajectory(0).frames
        return next(itertools.islice(frames, 1, None))

    assert torch.equal(second_frame(1), second_frame(1))
    assert not torch.equal(second_frame(1), second_frame(2))


@given(st.integers(16, 100), st.integers(0, 1000))
def test_buildings_stand_on_the_ground_clear_of_the_sides(size, seed):
    grid = urban.district_grid(size)
    solid = draw_district(grid, np.random.default_rng(seed))
    assert math.prod(grid.shape) == pytest.approx(size**3, rel=0.15)
    assert 0.1 < solid[..., 0].mean() < 0.4
    assert solid[2:-2, 2:-2, :-2].sum() == solid.sum()
    assert (solid[..., 1:] <= solid[..., :-1]).all()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"size": 8}, "size"),
        ({"directions": ()}, "directions"),
        ({"directions": (math.nan,)}, "directions"),
        ({"layouts": 0}, "layouts"),
    ],
)
def test_bad_options_are_refused(options, cause):
    with pytest.raises(ScaleSplitError, match=cause):
        urban.create(**{"size": 16, "seed": 0, "device": CPU, **options})


def test_a_larger_district_has_more_buildings_of_the_same_sizes():
    def buildings(extent):
        grid = urban.district_grid(48, extent)
        assert grid.spacing == pytest.approx(urban.district_grid(48).spacing)
        solids = [draw_district(grid, np.random.default_rng(seed), extent) for seed in range(12)]
        count = sum(ndimage.label(solid)[1] for solid in solids)
        return count, np.sum(solids) / count

    (few, usual), (many, volume) = buildings((1, 1, 1)), buildings((2, 2, 1))
    assert many >= 4 * few
    assert volume == pytest.approx(usual, rel=0.1)
