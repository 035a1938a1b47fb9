import itertools
import math

import numpy as np
import pytest
import torch

from scalesplit.flows import isotropic
from scalesplit.flows.isotropic import NavierStokes
from scalesplit.flows.spectral import runge_kutta

CPU = torch.device("cpu")
POINTS = 16
VISCOSITY = 0.05
X, Y, Z = torch.meshgrid(
    [torch.arange(POINTS, dtype=torch.float64) * 2 * math.pi / POINTS] * 3, indexing="ij"
)


def make_solver(viscosity=VISCOSITY, *, forced=False, device=CPU, dtype=torch.float64):
    return NavierStokes(POINTS, viscosity, device, forced=forced, dtype=dtype)


def random_velocity(solver):
    envelope = (solver.modes.squared > 0) / (1 + solver.modes.squared)
    return solver.modes.random_solenoidal(envelope, torch.Generator().manual_seed(0))


def test_abc_flow_decays_while_a_uniform_wind_carries_it():
    wind = torch.tensor([0.3, -0.5, 0.7], dtype=torch.float64)[:, None, None, None]

    def exact(time):
        x, y, z = 2 * (torch.stack([X, Y, Z]) - wind * time)
        abc = [z.sin() + 0.4 * y.cos(), 0.7 * x.sin() + z.cos(), 0.4 * y.sin() + 0.7 * x.cos()]
        return wind + torch.stack(abc) * math.exp(-4 * VISCOSITY * time)

    solver = make_solver()
    velocity = runge_kutta(solver.rate, solver.modes.from_grid(exact(0)), 1.0, 50)
    torch.testing.assert_close(solver.modes.to_grid(velocity), exact(1), atol=1e-7, rtol=0)


def test_taylor_green_pressure():
    solver = make_solver()
    velocity = torch.stack([X.sin() * Y.cos() * Z.cos(), -X.cos() * Y.sin() * Z.cos(), 0 * Z])
    pressure = solver.modes.to_grid(solver.pressure(solver.modes.from_grid(velocity))[None])[0]
    expected = ((2 * X).cos() + (2 * Y).cos()) * ((2 * Z).cos() + 2) / 16
    torch.testing.assert_close(pressure, expected)


def test_pressure_solves_its_poisson_equation_without_aliasing():
    solver = make_solver()
    modes, velocity = solver.modes, random_velocity(solver)
    # On twice the points, NumPy's products are exact.
    wide = 2 * POINTS
    waves = np.stack(np.meshgrid(*[np.fft.fftfreq(wide, 1 / wide)] * 3, indexing="ij"))
    spectrum = np.fft.fftn(modes.low_pass(velocity, wide), axes=(1, 2, 3))
    gradient = np.fft.ifftn(1j * waves[:, None] * spectrum, axes=(2, 3, 4)).real
    source = np.fft.fftn(np.einsum("ij...,ji...", gradient, gradient), norm="forward")
    expected = source[tuple(modes.integers.numpy())]
    np.testing.assert_allclose(modes.squared * solver.pressure(velocity), expected, atol=1e-12)


def test_time_stepping_is_fourth_order():
    solver = make_solver(forced=True)
    start = random_velocity(solver)
    coarse, medium, fine = (runge_kutta(solver.rate, start, 0.5, steps) for steps in (8, 16, 32))
    order = math.log2((coarse - medium).norm() / (medium - fine).norm())
    assert order == pytest.approx(4, abs=0.2)


@pytest.mark.parametrize("viscosity", [0.0, VISCOSITY])
def test_energy_falls_by_the_dissipation_alone(viscosity):
    solver = make_solver(viscosity)
    velocity, energies, dissipations = random_velocity(solver), [], []
    for _ in range(41):
        energies.append(solver.modes.to_grid(velocity).square().sum(0).mean() / 2)
        vorticity = solver.modes.to_grid(solver.modes.curl(velocity))
        dissipations.append(viscosity * vorticity.square().sum(0).mean())
        velocity = runge_kutta(solver.rate, velocity, 0.01, 1)
    lost = torch.trapezoid(torch.stack(dissipations), dx=0.01)
    assert energies[0] - energies[-1] == pytest.approx(lost.item(), rel=1e-4, abs=1e-9)


def test_forcing_holds_the_energy_of_the_large_scales_and_touches_no_others():
    solver = make_solver(forced=True)
    start = random_velocity(solver)
    large = solver.modes.squared <= 4
    force = solver.rate(start) - make_solver().rate(start)
    assert not force[:, ~large].any()
    before, after = (
        solver.modes.to_grid(velocity * large).square().mean()
        for velocity in (start, runge_kutta(solver.rate, start, 0.5, 25))
    )
    assert after == pytest.approx(before.item(), rel=1e-6)


def test_frames_are_steady_and_move_half_a_cell():
    flow = isotropic.create(size=16, seed=0, device=CPU)
    frames = torch.stack(list(itertools.islice(flow.trajectory(0).frames, 40)))
    assert frames.shape == (40, 4, 16, 16, 16)
    assert frames.dtype == torch.float32
    cells = frames[:, 1:].square().mean((1, 2, 3, 4)).sqrt() * flow.interval / flow.grid.spacing[0]
    assert cells.mean() == pytest.approx(0.55, rel=0.06)
    assert cells.std() < 0.03
    # Pressure comes first: it is lowest in vortex cores, so it is skewed.
    assert frames[:, 0].pow(3).mean() / frames[:, 0].std() ** 3 < -0.2
    assert torch.cosine_similarity(frames[0].flatten(), frames[-1].flatten(), dim=0) < 0.7


@pytest.mark.cuda
@pytest.mark.parametrize("size", [16, 23])
def test_cuda_matches_the_cpu(size, monkeypatch):
    # A full spin-up would let chaos amplify round-off.
    monkeypatch.setattr(isotropic, "SPIN_UP_TIME", 0.5)
    monkeypatch.setattr(isotropic, "SETTLING_TIME", 0.5)
    on_cpu, on_cuda = (
        next(isotropic.create(size=size, seed=1, device=torch.device(name)).trajectory(0).frames)
        for name in ("cpu", "cuda")
    )
    assert on_cuda.is_cuda
    torch.testing.assert_close(on_cuda.cpu(), on_cpu, atol=1e-3, rtol=0)
