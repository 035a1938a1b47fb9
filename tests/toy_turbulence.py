"""Small real flows: forced turbulence that may be stratified, rotating or sheared."""

import torch

from scalesplit.flows.isotropic import NavierStokes, interval_for, viscosity_for
from scalesplit.flows.spectral import runge_kutta


def turbulence(points, frames, seed=0, *, buoyancy=0, rotation=0, shear=0, wind=0, settling=30):
    """Frames of a scalar and the velocity, in a periodic box of side 2π.

    `buoyancy` is the Brunt-Väisälä frequency and `rotation` the Coriolis parameter, both about z.
    `shear` is a steady force sin(2y) along x, which then drives the flow alone. `wind` is
    the mean velocity along x.
    """
    solver = NavierStokes(points, viscosity_for(points), torch.device("cpu"), forced=not shear)
    modes, generator = solver.modes, torch.Generator().manual_seed(seed)
    envelope = torch.where(modes.squared >= 1, 1 / modes.squared, 0)
    velocity = solver.restore(modes.random_solenoidal(envelope, generator))
    velocity[0, modes.squared == 0] = wind
    scalar = modes.random_solenoidal(envelope, generator)[:1] * (not buoyancy)
    wave = torch.sin(4 * torch.pi * torch.arange(points) / points)[:, None]
    drive = modes.from_grid(shear * wave.expand(1, points, points, points))[0]

    def rate(state):
        scalar, (u, v, w) = state[0], state[1:]
        force = torch.stack([rotation * v + drive, -rotation * u, buoyancy * scalar])
        values = modes.to_grid(state)
        carried = modes.divergence(modes.from_grid(values[:1] * values[1:]))
        change = -carried - solver.damping * scalar - buoyancy * w
        return torch.cat([change[None], solver.rate(state[1:], modes.solenoidal(force))])

    state, kept = torch.cat([scalar, velocity]), []
    for _ in range(settling + frames):
        values = modes.to_grid(runge_kutta(rate, state, interval_for(points) / 2, 2))
        kept.append(values)
        state = modes.from_grid(values)
        state[1:] = modes.solenoidal(state[1:])
    return torch.stack(kept[settling:]).numpy()
