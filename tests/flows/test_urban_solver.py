"""The wind solver against analytic solutions and conservation laws."""

import dataclasses
import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from scalesplit.errors import ScaleSplitError
from scalesplit.flows import urban
from scalesplit.flows.urban_equations import Physics
from scalesplit.flows.urban_solver import WindSolver

CPU = torch.device("cpu")
IDEAL = Physics(viscosity=0, smagorinsky=0, roughness=0, calm_transfer=0, stanton=0)


def empty_box(shape, spacing, physics, wind=(0.0, 0.0)):
    profile = torch.tensor(wind, dtype=torch.float64)[:, None].repeat(1, shape[2])
    return WindSolver(torch.zeros(shape, dtype=torch.bool), spacing, profile, physics)


def add_eddy(solver, stream, axes):
    """Add the velocity of a stream function of position in the plane of two axes."""
    first, second = axes
    corners = [
        torch.arange(count + 1.0, dtype=torch.float64) * step if axis in axes else torch.zeros(1)
        for axis, (count, step) in enumerate(zip(solver.solid.shape, solver.spacing, strict=True))
    ]
    position = torch.meshgrid(*(values.double() for values in corners), indexing="ij")
    values = stream(position[first], position[second])
    change = [torch.zeros_like(part) for part in solver.state[:3]]
    change[first] += values.diff(dim=second) / solver.spacing[second]
    change[second] -= values.diff(dim=first) / solver.spacing[first]
    solver.disturb(change)


def one_cell(first, second):
    """A single eddy that fills a square of side pi."""
    return first.sin() * second.sin()


@pytest.mark.parametrize("axes", [(0, 1), (0, 2), (1, 2)])
def test_a_taylor_green_eddy_decays_at_the_viscous_rate(axes):
    shape = [2, 2, 2]
    shape[axes[0]], shape[axes[1]] = 16, 24
    physics = dataclasses.replace(IDEAL, viscosity=0.05)
    solver = empty_box(shape, tuple(math.pi / count for count in shape), physics)
    add_eddy(solver, one_cell, axes)
    start = solver.frame()[1:]
    for _ in range(10):
        solver.advance(0.2)
    torch.testing.assert_close(solver.frame()[1:], start * math.exp(-0.2), atol=3e-3, rtol=0)


def test_an_internal_wave_has_its_buoyancy_frequency():
    solver = empty_box((16, 2, 16), (math.pi / 16,) * 3, IDEAL)
    heights = (torch.arange(16) + 0.5) * math.pi / 16
    solver.state[3] += heights * IDEAL.air_temperature / IDEAL.gravity  # N = 1/s
    add_eddy(solver, lambda x, z: 0.01 * one_cell(x, z), (0, 2))
    start = solver.frame()[1:]
    for time in 0.1 * np.arange(1, 46):
        solver.advance(0.1)
        share = (solver.frame()[1:] * start).sum() / start.square().sum()
        assert share == pytest.approx(math.cos(time / math.sqrt(2)), abs=0.02)


def test_an_oblique_wind_carries_a_vortex_along_and_out():
    def vortex_at(centre_x, centre_y):
        solver = empty_box((40, 32, 2), (1.0, 1.0, 1.0), IDEAL, wind=(-2.0, 1.0))
        add_eddy(
            solver,
            lambda x, y: 2 * (-((x - centre_x) ** 2 + (y - centre_y) ** 2) / 16).exp(),
            (0, 1),
        )
        return solver

    solver = vortex_at(26, 12)
    wind = torch.tensor([-2.0, 1.0, 0.0]).reshape(3, 1, 1, 1)
    strength = (solver.frame()[1:] - wind).norm()
    solver.advance(6.0)
    assert (solver.frame() - vortex_at(14, 18).frame()).norm() < 0.04 * strength
    solver.advance(20.0)
    assert (solver.frame()[1:] - wind).norm() < 0.03 * strength


def test_steps_are_third_order_accurate():
    def run(steps):
        solver = empty_box((24, 24, 2), (1.0, 1.0, 1.0), IDEAL, wind=(2.0, 0.0))
        add_eddy(solver, lambda x, y: 2 * (-((x - 10) ** 2 + (y - 12) ** 2) / 6).exp(), (0, 1))
        for _ in range(steps):
            solver.step(1.5 / steps)
        return solver.frame()

    coarse, middle, fine = run(3), run(6), run(12)
    assert math.log2((coarse - middle).norm() / (middle - fine).norm()) == pytest.approx(3, abs=0.3)


def test_the_ground_drags_by_the_logarithmic_law():
    physics = dataclasses.replace(IDEAL, roughness=0.05)
    solver = empty_box((200, 2, 50), (4.0, 4.0, 2.0), physics, wind=(3.0, 0.0))
    solver.step(0.01)
    lowest, above = solver.frame()[1, 100, 0, :2]
    friction_speed = 0.4 * 3.0 / math.log(1.05 / 0.05)
    assert (above - lowest) * 2.0 / 0.01 == pytest.approx(friction_speed**2, rel=0.01)


def test_still_air_gains_the_heat_of_every_surface():
    solid = torch.zeros(6, 6, 5, dtype=torch.bool)
    solid[2:4, 1:4, :2] = True
    physics = Physics(gravity=0)
    solver = WindSolver(solid, (2.0, 3.0, 1.0), torch.zeros(2, 5, dtype=torch.float64), physics)
    solver.advance(0.1)
    area = 12 * 18 + 2 * (4 + 9) * 2
    heat = (solver.frame()[0][~solid] - physics.air_temperature).sum() * 6
    assert heat == pytest.approx(0.1 * physics.calm_transfer * 15 * area, rel=2e-3)


@settings(max_examples=6)
@given(st.sampled_from([0, 90, 180, 270, 270.01]) | st.floats(-360, 720), st.integers(0, 99))
def test_mass_is_balanced_for_any_wind_and_district(direction, seed):
    grid = urban.district_grid(16)
    solver = urban.start_solver(grid, direction, 0, seed, CPU)
    solver.advance(6.0)
    solid, wind = solver.solid.numpy(), urban.inflow_profile(grid, direction)
    gain, entering, leaving = 0, 0, 0
    for axis, step in enumerate(grid.spacing):
        faces = np.moveaxis(solver.state[axis].double().numpy(), axis, 0)
        walls = np.moveaxis(solid, axis, 0)
        assert not faces[1:][walls].any() and not faces[:-1][walls].any()
        gain = gain + np.moveaxis(faces[:-1] - faces[1:], 0, axis) / step
        inward = np.stack([faces[0], -faces[-1]]) / step
        entering, leaving = entering + inward.clip(min=0).sum(), leaving - inward.clip(max=0).sum()
    supply = sum(
        abs(wind[axis]).sum() * grid.shape[1 - axis] / grid.spacing[axis] for axis in (0, 1)
    )
    assert abs(gain).max() < 2e-5
    assert entering == pytest.approx(supply, rel=1e-6)
    assert leaving == pytest.approx(supply, rel=1e-6)


def test_a_mirrored_district_in_a_mirrored_wind_gives_the_mirrored_flow():
    grid = urban.district_grid(16)
    solid = urban.start_solver(grid, 0, 0, 0, CPU).solid
    frames = []
    for mask, direction in ((solid, 240), (solid.flip(0, 1), 60)):
        wind = torch.from_numpy(urban.inflow_profile(grid, direction))
        solver = WindSolver(mask, grid.spacing, wind, Physics())
        solver.advance(6.0)
        frames.append(solver.frame())
    signs = torch.tensor([1, -1, -1, 1]).reshape(4, 1, 1, 1)
    torch.testing.assert_close(frames[0], signs * frames[1].flip(1, 2), atol=1e-6, rtol=0)


def test_a_diverged_run_stops_with_a_message():
    solver = empty_box((4, 4, 4), (1.0, 1.0, 1.0), IDEAL)
    solver.state[0][2, 2, 2] = math.nan
    with pytest.raises(ScaleSplitError, match="diverged"):
        solver.advance(1.0)


@pytest.mark.cuda
@pytest.mark.parametrize("size", [16, 48])  # Uncompiled and compiled.
def test_cuda_matches_the_cpu(size):
    frames = []
    for device in (CPU, torch.device("cuda")):
        solver = urban.start_solver(urban.district_grid(size), 235.0, 0, 0, device)
        solver.advance(3.0)
        assert solver.frame().device.type == device.type
        frames.append(solver.frame().cpu())
    torch.testing.assert_close(*frames, atol=5e-3, rtol=0)
