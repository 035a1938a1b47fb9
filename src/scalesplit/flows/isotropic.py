"""Forced isotropic turbulence: the incompressible Navier-Stokes equations in a periodic cube."""

import functools
import math
from collections.abc import Iterator

import torch
from jaxtyping import Complex
from torch import Tensor

from scalesplit.data.fields import VELOCITY, Field
from scalesplit.flows.flow import Flow, Trajectory
from scalesplit.flows.seeding import trajectory_generator
from scalesplit.flows.spectral import (
    Modes,
    Spectrum,
    Values,
    following,
    periodic_cube,
    refinements,
    runge_kutta,
)

FIELDS = (Field("pressure"), Field(VELOCITY, 1))
# The solver's grid is this much finer than the stored one.
REFINEMENT = 2
FORCED_WAVENUMBER = 2
FORCED_ENERGY = 0.34
# The dissipation rate that this forcing sustains.
TYPICAL_DISSIPATION = 0.1
# The largest wavenumber times the Kolmogorov length.
RESOLUTION = 1.2
CELLS_PER_FRAME = 0.55
# More are taken while a gust would make these unstable.
FEWEST_STEPS_PER_FRAME = 4
COARSEST_POINTS = 32
# Times on the first grid and on each finer one; a large eddy turns over in about 2.
SPIN_UP_TIME = 16.0
SETTLING_TIME = 2.5


class NavierStokes:
    """A pseudo-spectral solver, dealiased by the two-thirds rule; the state is the velocity.

    When `forced`, the modes with |k| <= 2 are amplified just enough to keep their energy.
    """

    def __init__(
        self,
        points: int,
        viscosity: float,
        device: torch.device,
        *,
        forced: bool = True,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        self.modes = Modes(points, points / 3, device, dtype)
        self.damping = viscosity * self.modes.squared
        self.forced = forced
        large = (self.modes.squared > 0) & (self.modes.squared <= FORCED_WAVENUMBER**2)
        self.band = large.nonzero()[:, 0]

    def advection(self, velocity: Spectrum) -> Spectrum:
        """div(u u)."""
        values = self.modes.to_grid(velocity)
        cyclic = self.modes.from_grid(following(values).mul_(values))
        return self.modes.tensor_divergence(self.modes.from_grid(values.square_()), cyclic)

    def pressure(self, velocity: Spectrum) -> Complex[Tensor, " mode"]:
        """The kinematic pressure, with zero mean."""
        return -self.modes.divergence(self.advection(velocity)) * self.modes.inverse_laplacian

    def rate(self, velocity: Spectrum) -> Spectrum:
        rate = -self.modes.solenoidal(self.advection(velocity)) - self.damping * velocity
        if self.forced:
            large = velocity[:, self.band]
            gain = self.modes.mean_product(large, rate[:, self.band], self.band)
            rate[:, self.band] -= gain / self.modes.mean_product(large, large, self.band) * large
        return rate

    def advance(self, velocity: Spectrum, duration: float, fewest_steps: int = 1) -> Spectrum:
        speed = float(self.modes.to_grid(velocity).square_().sum(0).max().sqrt())
        steps = max(self.modes.stable_steps(duration, speed), fewest_steps)
        return self.restore(runge_kutta(self.rate, velocity, duration, steps))

    def observe(self, velocity: Spectrum) -> Values:
        """Pressure and velocity on the solver's grid."""
        return self.modes.to_grid(torch.cat([self.pressure(velocity)[None], velocity]))

    def restore(self, velocity: Spectrum) -> Spectrum:
        """Make the field real and divergence-free, with `FORCED_ENERGY` in the forced modes.

        Nothing else damps round-off in these three, and the forcing would amplify it.
        """
        velocity = self.modes.solenoidal(self.modes.from_grid(self.modes.to_grid(velocity)))
        large = velocity[:, self.band]
        energy = self.modes.mean_product(large, large, self.band) / 2
        velocity[:, self.band] = large * (FORCED_ENERGY / energy).sqrt()
        return velocity


def viscosity_for(points: int) -> float:
    """The smallest viscosity whose Kolmogorov length this grid resolves."""
    kolmogorov_length = RESOLUTION / (points / 3)
    return (TYPICAL_DISSIPATION * kolmogorov_length**4) ** (1 / 3)


def interval_for(points: int) -> float:
    """The time in which the rms of a velocity component crosses `CELLS_PER_FRAME` stored cells."""
    # A fit to runs: coarse grids lack the tail of the k^(-5/3) spectrum.
    typical_velocity = math.sqrt(0.56 - 2.5 * points ** (-2 / 3))
    return CELLS_PER_FRAME * REFINEMENT * (2 * math.pi / points) / typical_velocity


def advance(solver: NavierStokes, velocity: Spectrum) -> Spectrum:
    """The velocity one frame later."""
    return solver.advance(velocity, interval_for(solver.modes.points), FEWEST_STEPS_PER_FRAME)


def spin_up(
    points: int, generator: torch.Generator, device: torch.device
) -> tuple[NavierStokes, Spectrum]:
    """Reach the steady state on a small grid, then let the new scales of each finer one settle."""
    modes = Modes(16, 5, device)
    envelope = torch.where(modes.squared > 0, 1 / modes.squared, 0)
    velocity = modes.random_solenoidal(envelope, generator)
    for level, grid in enumerate(refinements(points, COARSEST_POINTS)):
        solver = NavierStokes(grid, viscosity_for(grid), device)
        velocity = solver.restore(solver.modes.embed(velocity, modes))
        modes = solver.modes
        for _ in range(math.ceil((SETTLING_TIME if level else SPIN_UP_TIME) / interval_for(grid))):
            velocity = advance(solver, velocity)
    return solver, velocity


def create(*, size: int, seed: int, device: torch.device) -> Flow:
    """Pressure and velocity on `size`³ points: every second point of the solver's grid."""
    points = REFINEMENT * size

    def frames(index: int) -> Iterator[Values]:
        solver, velocity = spin_up(points, trajectory_generator(seed, index), device)
        while True:
            yield solver.observe(velocity)[:, ::REFINEMENT, ::REFINEMENT, ::REFINEMENT].contiguous()
            velocity = advance(solver, velocity)

    stored = functools.cache(lambda: NavierStokes(size, viscosity_for(points), device))

    def step_on_stored_grid(frame: Values) -> Values:
        solver = stored()
        velocity = solver.modes.solenoidal(solver.modes.from_grid(frame[1:]))
        return solver.observe(solver.advance(velocity, interval_for(points)))

    return Flow(
        grid=periodic_cube(size),
        fields=FIELDS,
        interval=interval_for(points),
        parameters={"viscosity": viscosity_for(points)},
        trajectory=lambda index: Trajectory(frames(index)),
        step_on_stored_grid=step_on_stored_grid,
    )
