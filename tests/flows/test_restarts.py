import numpy as np
import pytest
import torch

from scalesplit.flows import isotropic, mhd, urban

CPU = torch.device("cpu")


def advanced(solver, duration):
    for _ in range(steps := solver.safe_steps(duration)):
        solver.step(duration / steps)
    return solver.frame()


@pytest.mark.parametrize("resolution", [1 / 2, 1, 3 / 2])
def test_every_grid_carries_an_abc_flow_with_a_uniform_wind(resolution):
    flow = isotropic.create(size=16, seed=0, device=CPU)
    x, y, z = np.meshgrid(*flow.grid.coordinates, indexing="ij")

    def exact(time):
        moved = x - 0.5 * time
        waves = [np.sin(z) + np.cos(y), np.sin(moved) + np.cos(z), np.sin(y) + np.cos(moved)]
        waves = np.sqrt(isotropic.FORCED_ENERGY / 1.5) * np.stack(waves)
        energy = (waves**2).sum(0) / 2
        waves[0] += 0.5
        return torch.tensor(np.stack([energy.mean() - energy, *waves]), dtype=torch.float32)

    solver = flow.restart(resolution)
    solver.load(exact(0))
    torch.testing.assert_close(advanced(solver, 1.0), exact(1.0), atol=1e-3, rtol=0)


@pytest.mark.parametrize("resolution", [3 / 4, 1])
def test_every_grid_carries_an_alfven_wave(resolution):
    flow = mhd.create(size=16, seed=0, device=CPU)
    x = torch.tensor(flow.grid.coordinates[0])[:, None, None].expand(16, 16, 16)

    def exact(time):
        y, z = 0.1 * (x - time).cos(), 0.1 * (x - time).sin()
        return torch.stack([x**0, x**0, y, z, 0 * x, -y, -z])

    solver = flow.restart(resolution)
    solver.load(exact(0))
    torch.testing.assert_close(advanced(solver, 1.0), exact(1.0), atol=1e-4, rtol=0)


@pytest.mark.parametrize("direction", [270, 0, 33.5, 200])
def test_the_urban_solver_goes_on_from_a_frame_as_if_it_had_not_stopped(direction):
    flow = urban.create(size=16, seed=0, device=CPU)
    original = urban.start_solver(flow.grid, direction, 0, 0, CPU)
    original.advance(flow.interval)
    start, static = original.frame(), original.solid[None].float()
    for _ in range(4):
        original.step(flow.interval / 8)
    errors = []
    for resolution in (1, 3 / 4):
        solver = flow.restart(resolution)
        solver.load(start, static)
        # An attempt that blew up leaves nothing behind.
        solver.solver.state[0].fill_(torch.nan)
        solver.load(start, static)
        for _ in range(4):
            solver.step(flow.interval / 8)
        errors.append((solver.frame() - original.frame()).square().mean().sqrt())
    assert errors[0] < 1e-3
    assert errors[1] < 0.15 * urban.ROOF_SPEED
