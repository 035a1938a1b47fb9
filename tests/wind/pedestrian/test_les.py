import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scalesplit.wind.pedestrian.les import averaging
from scalesplit.wind.pedestrian.les.approach import KARMAN, Approach, log_profile, mann_box
from scalesplit.wind.pedestrian.les.kernels import OPEN
from scalesplit.wind.pedestrian.les.mesh import LEVELS, Axis, Mesh
from scalesplit.wind.pedestrian.les.poisson import Poisson
from scalesplit.wind.pedestrian.les.solver import open_shares


def sampled(roofs):
    return np.tile(roofs[..., None, None], (4, 4)).astype(np.float32)


def test_the_eddies_have_the_surface_layers_proportions():
    u, v, w = mann_box(128, np.random.default_rng(0))
    # IEC 61400-1 gives 0.7 and 0.5 for Mann's model.
    assert v.std() / u.std() == pytest.approx(0.7, abs=0.07)
    assert w.std() / u.std() == pytest.approx(0.5, abs=0.07)
    assert np.mean(u * w) < -0.3 * u.std() * w.std()


def test_the_inlet_averages_to_the_log_law_with_a_steady_flux():
    mesh = Mesh.around(np.ones((4, 4)))
    approach = Approach(mesh, 0.1, 60, seed=0)
    u = np.stack([approach.at(time)[0] for time in np.arange(60)])
    exact = np.log(1 + mesh.z.centres / 0.1) / np.log(81)
    assert np.allclose(u.mean(axis=0), exact[:, None], atol=1e-4)
    flux = u @ mesh.y.widths @ mesh.z.widths
    assert flux.std() < 0.005 * flux.mean()


@given(st.integers(0, 2**32 - 1))
def test_the_pressure_solver_inverts_the_laplacian_on_any_stretching(seed):
    random = np.random.default_rng(seed)
    x, y, z = (Axis(np.cumsum(random.uniform(0.4, 3, random.integers(3, 9)))) for _ in range(3))
    exact, source = random.normal(size=(len(x), len(z), len(y))), 0
    for index, axis in enumerate((x, z, y)):
        slopes = np.diff(np.moveaxis(exact, index, -1)) / np.diff(axis.centres)
        curvature = np.diff(slopes, prepend=0, append=0) / axis.widths
        source = source + np.moveaxis(curvature, -1, index)
    found = np.empty(exact.shape, np.float32)
    Poisson(Mesh(x, y, z)).solve(source.astype(np.float32), found)
    assert np.allclose(found - found.mean(), exact - exact.mean(), atol=1e-3)


def test_open_shares_add_up_to_a_buildings_frontal_and_plan_area():
    roofs = np.zeros((6, 6, 4, 4))
    roofs[2:4, 2:4] = roofs[2:4, 4, :, :1] = 3.3
    z = Mesh.around(roofs.max(axis=(2, 3))).z
    blocked = 1 - open_shares(roofs, z)
    assert blocked[0, 3].sum(axis=1) @ z.widths == pytest.approx(2.25 * 3.3)
    assert blocked[2, :, 1].sum() == pytest.approx(2 * 2.25)


@pytest.mark.parametrize("roughness", [0.01, 0.2])
def test_empty_ground_keeps_the_log_law_and_its_turbulence(roughness, monkeypatch):
    z = Mesh.around(np.ones((1, 1))).z
    mesh = Mesh(Axis(np.arange(51.0)), Axis(np.arange(30.0)), z)
    monkeypatch.setattr(Mesh, "around", lambda roofs, cell: mesh)
    monkeypatch.setattr(averaging, "SPIN_UP", 50)
    statistics = averaging.simulate_roofs(sampled(np.zeros((50, 29))), roughness, duration=160)
    mean, deviation = statistics[:2, :, 35:45, 4:-4].mean(axis=(2, 3))
    assert np.allclose(mean, log_profile(LEVELS, roughness, 8), rtol=0.08)
    friction = KARMAN / np.log1p(8 / roughness)
    assert np.allclose(deviation[1:] / friction, 2.4, rtol=0.25)


def test_a_draft_resembles_the_full_simulation():
    roofs = np.zeros((16, 16))
    roofs[5:9, 5:11] = 8
    draft = averaging.simulate_roofs(sampled(roofs), 0.02, duration=200, cell=2)[0, 1]
    full = averaging.simulate_roofs(sampled(np.kron(roofs, np.ones((2, 2)))), 0.02, duration=200)
    full = full[0, 1].reshape(16, 2, 16, 2).mean(axis=(1, 3))[roofs == 0]
    assert abs(draft[roofs == 0] - full).mean() < 0.2 * full.mean()
    assert np.corrcoef(draft[roofs == 0], full)[0, 1] > 0.8


def test_air_goes_round_a_block_without_leaking():
    roofs = np.zeros((20, 20))
    roofs[6:14, 6:14] = 8
    solver = averaging.start_solver(sampled(roofs), 0.02, seed=0, period=60)
    mesh, total = solver.mesh, 0
    while solver.time < 30:
        solver.step()
    start = solver.time
    while solver.time < 90:
        total = total + solver.step() * solver.velocity * solver.air / OPEN
    assert not solver.velocity[:, *solver.inside][solver.air[:, *solver.inside] == 0].any()
    flow = total / (solver.time - start)
    widths = mesh.x.widths[:, None, None], mesh.y.widths, mesh.z.widths[:, None]
    divergence = sum(
        (np.roll(part, -1, axis) - part)[solver.inside] / width
        for part, axis, width in zip(flow, (0, 2, 1), widths, strict=True)
    )
    # What is left falls as one over the averaging time.
    assert abs(divergence).max() < 2 / 60
    volumes = widths[0] * widths[1] * widths[2]
    assert abs((divergence * volumes).clip(0).sum()) < 0.02 * 8 * 8
    x, y = (np.searchsorted(axis.centres, at) for axis, at in ((mesh.x, 16), (mesh.y, 10)))
    assert flow[0][solver.inside][x, 2, y] < 0  # The wake turns back.
