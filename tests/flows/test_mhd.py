import itertools
import math

import numpy as np
import pytest
import torch

from scalesplit.errors import ScaleSplitError
from scalesplit.flows import mhd
from scalesplit.flows.mhd import Magnetohydrodynamics
from scalesplit.flows.spectral import Modes, runge_kutta

CPU = torch.device("cpu")


def ideal_solver(points):
    return Magnetohydrodynamics(points, CPU, damping=0.0, dtype=torch.float64)


def evolve(solver, state, duration, steps):
    return runge_kutta(lambda now: solver.rate(now, 0 * now[:3]), state, duration, steps)


def smooth_state(solver):
    """Large-scale, order-one disturbances of every field, with a compressive velocity."""
    modes, generator = solver.modes, torch.Generator().manual_seed(0)
    first, second, third = (
        modes.random_solenoidal((modes.squared > 0) & (modes.squared < 3), generator)
        for _ in range(3)
    )
    state = 0.5 * torch.cat([first[:1], second, third.roll(1, 0)])
    state[1, modes.squared == 0] = 1
    return state


@pytest.mark.parametrize("wave", ["alfven", "fast", "slow"])
def test_oblique_waves_travel_at_their_speed(wave):
    density, field = 1.5, np.array([1.3, 0.0, 0.0])
    wavevector = np.array([2.0, 1.0, 1.0])
    normal = wavevector / np.linalg.norm(wavevector)
    alfven = field / math.sqrt(density)
    along, total = alfven @ normal, 1 + alfven @ alfven
    if wave == "alfven":
        speed, velocity = along, np.cross(normal, field)
    else:
        sign = 1 if wave == "fast" else -1
        speed = math.sqrt((total + sign * math.sqrt(total**2 - 4 * along**2)) / 2)
        velocity = speed**2 * normal - along * alfven
    compression = normal @ velocity / speed
    polarization = [compression, *(field * compression - velocity * (field @ normal) / speed)]
    amplitudes = 1e-6 * np.array([*polarization, *velocity])[:, None, None, None]
    background = np.array([math.log(density), *field, 0, 0, 0])[:, None, None, None]
    position = np.indices((10, 10, 10)) * 2 * math.pi / 10

    def exact(time):
        phase = np.tensordot(wavevector, position, 1) - speed * np.linalg.norm(wavevector) * time
        return torch.from_numpy(background + amplitudes * np.cos(phase))

    solver = ideal_solver(10)
    state = evolve(solver, solver.modes.from_grid(exact(0)), 1.0, 30)
    torch.testing.assert_close(solver.modes.to_grid(state), exact(1), atol=1e-10, rtol=0)


def test_nonlinear_evolution_conserves_mass_momentum_energy_and_div_b():
    solver = ideal_solver(24)

    def invariants(state):
        density, field, velocity = solver.on_grid(state)
        energy = (density * velocity**2 + field**2).sum(0) / 2 + density * density.log()
        return torch.cat([density, density * velocity, energy]).mean((1, 2, 3))

    start = smooth_state(solver)
    end = evolve(solver, start, 0.3, 10)
    assert (end - start).norm() > 0.1
    torch.testing.assert_close(invariants(end), invariants(start), atol=1e-6, rtol=0)
    assert solver.modes.divergence(end[mhd.MAGNETIC]).abs().max() < 1e-14


def test_adaptive_steps_cover_the_whole_interval():
    solver = Magnetohydrodynamics(16, CPU, dtype=torch.float64)
    start = smooth_state(solver)
    adaptive = solver.advance(start, 0 * start[:3], 1.0)
    torch.testing.assert_close(adaptive, evolve(solver, start, 1.0, 40), atol=1e-3, rtol=0)


def test_divergence_is_reported():
    solver = ideal_solver(8)
    state = smooth_state(solver) * math.nan
    with pytest.raises(ScaleSplitError, match="diverged"):
        solver.advance(state, state[:3], 1.0)


def test_force_is_solenoidal_and_turns_slowly():
    modes = Modes(8, 3.1, CPU)
    forces = list(itertools.islice(mhd.forces(modes, torch.Generator().manual_seed(0)), 40))
    assert max(modes.divergence(force).abs().max() for force in forces) < 1e-6
    flat = torch.stack([modes.to_grid(force).flatten() for force in forces])
    assert torch.cosine_similarity(flat[1:], flat[:-1]).min() > 0.99
    assert torch.cosine_similarity(flat[0], flat[-1], dim=0).abs() < 0.3


def test_frames_keep_mass_mean_field_and_div_b_near_mach_point_seven():
    flow = mhd.create(size=16, seed=2, device=CPU)
    frames = torch.stack(list(itertools.islice(flow.trajectory(0).frames, 10))).numpy()
    assert frames.shape == (10, 7, 16, 16, 16)
    assert frames.dtype == np.float32
    assert frames[:, 0].min() > 0
    np.testing.assert_allclose(frames[:, :4].mean((2, 3, 4)), [[1, 1, 0, 0]] * 10, atol=1e-5)
    assert math.sqrt((frames[:, 4:] ** 2).sum(1).mean()) == pytest.approx(0.7, abs=0.12)
    waves = np.stack(np.meshgrid(*[np.fft.fftfreq(16, 1 / 16)] * 3, indexing="ij"))
    field = np.fft.fftn(frames[:, 1:4], axes=(2, 3, 4), norm="forward")
    assert np.abs((waves * field).sum(1)).max() < 1e-6


@pytest.mark.cuda
@pytest.mark.parametrize("size", [16, 23])
def test_cuda_matches_the_cpu(size, monkeypatch):
    # A full spin-up would let chaos amplify round-off.
    monkeypatch.setattr(mhd, "SPIN_UP_FRAMES", 3)
    monkeypatch.setattr(mhd, "SETTLING", 50)
    on_cpu, on_cuda = (
        next(mhd.create(size=size, seed=1, device=torch.device(name)).trajectory(0).frames)
        for name in ("cpu", "cuda")
    )
    assert on_cuda.is_cuda
    torch.testing.assert_close(on_cuda.cpu(), on_cpu, atol=2e-3, rtol=0)
