"""Forced isotropic turbulence: the incompressible Navier-Stokes equations in a periodic box."""

import functools
import itertools
import math
from collections.abc import Iterator

import torch
from jaxtyping import Complex
from torch import Tensor

from scalesplit.data.fields import VELOCITY, Field
from scalesplit.errors import ScaleSplitError
from scalesplit.flows.flow import FORCE_FIELD, Flow, Trajectory
from scalesplit.flows.restart import usable
from scalesplit.flows.seeding import trajectory_generator
from scalesplit.flows.spectral import (
    CUBE,
    Modes,
    Spectrum,
    Values,
    following,
    periodic_box,
    refinements,
    runge_kutta,
)
from scalesplit.flows.spectral_restart import SpectralRestart, even_points
from scalesplit.grid.grid import Shape

FIELDS = (Field("pressure"), Field(VELOCITY, 1))
# The solver's grid is this much finer than the stored one.
REFINEMENT = 2
# A thinner fluid gets a finer solver, up to this limit.
GREATEST_REFINEMENT = 4
FORCED_WAVENUMBER = 2
FORCED_ENERGY = 0.34
# The dissipation rate that this forcing sustains.
TYPICAL_DISSIPATION = 0.1
# The largest wavenumber times the Kolmogorov length.
RESOLUTION = 1.2
LEAST_RESOLUTION = 1.0
GREATEST_VISCOSITY = 1.0
# The rms of the random force, unless another is asked for, and the frames that it remembers.
RANDOM_FORCE = 1.0
GREATEST_FORCE = 4.0
FORCE_FRAMES = 3
CELLS_PER_FRAME = 0.55
# More are taken while a gust would make these unstable.
FEWEST_STEPS_PER_FRAME = 4
COARSEST_POINTS = 32
# Times on the first grid and on each finer one; a large eddy turns over in about 2.
SPIN_UP_TIME = 16.0
SETTLING_TIME = 2.5
# After dealiasing, only the last of these grids holds all the scales of a stored frame.
RESTART_RESOLUTIONS = (1 / 4, 3 / 8, 1 / 2, 5 / 8, 3 / 4, 1, 5 / 4, 3 / 2)


class NavierStokes:
    """A pseudo-spectral solver, dealiased by the two-thirds rule; the state is the velocity.

    When `forced`, the modes with 1 <= |k| <= 2 are amplified just enough to keep their energy.
    """

    def __init__(
        self,
        points: int,
        viscosity: float,
        device: torch.device,
        *,
        forced: bool = True,
        dtype: torch.dtype = torch.float32,
        extent: Shape = CUBE,
    ) -> None:
        self.modes = Modes(points, points / 3, device, dtype, extent)
        self.damping = viscosity * self.modes.squared
        self.forced = forced
        # The longer waves of a longer box are left free, so that the forcing keeps its scale.
        large = (self.modes.squared >= 1) & (self.modes.squared <= FORCED_WAVENUMBER**2)
        self.band = large.nonzero()[:, 0]

    def advection(self, velocity: Spectrum) -> Spectrum:
        """div(u u)."""
        values = self.modes.to_grid(velocity)
        cyclic = self.modes.from_grid(following(values).mul_(values))
        return self.modes.tensor_divergence(self.modes.from_grid(values.square_()), cyclic)

    def pressure(self, velocity: Spectrum) -> Complex[Tensor, " mode"]:
        """The kinematic pressure, with zero mean."""
        return -self.modes.divergence(self.advection(velocity)) * self.modes.inverse_laplacian

    def rate(self, velocity: Spectrum, force: Spectrum | None = None) -> Spectrum:
        rate = -self.modes.solenoidal(self.advection(velocity)) - self.damping * velocity
        if force is not None:
            rate += force
        if self.forced:
            large = velocity[:, self.band]
            gain = self.modes.mean_product(large, rate[:, self.band], self.band)
            rate[:, self.band] -= gain / self.modes.mean_product(large, large, self.band) * large
        return rate

    def safe_steps(self, velocity: Spectrum, duration: float) -> int:
        speed = float(self.modes.to_grid(velocity).square_().sum(0).max().sqrt())
        viscous_steps = math.ceil(duration * float(self.damping.max()))
        return max(self.modes.stable_steps(duration, speed), viscous_steps)

    def advance(
        self,
        velocity: Spectrum,
        duration: float,
        fewest_steps: int = 1,
        force: Spectrum | None = None,
    ) -> Spectrum:
        steps = max(self.safe_steps(velocity, duration), fewest_steps)
        rate = functools.partial(self.rate, force=force)
        return self.restore(runge_kutta(rate, velocity, duration, steps))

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


class IsotropicRestart(SpectralRestart):
    def __init__(self, solver: NavierStokes, size: int, device: torch.device) -> None:
        super().__init__(solver.modes, size, device)
        self.solver = solver

    def load(self, frame: Values, static: Values | None = None) -> None:
        self.state, self.force = self.solver.restore(self.spectrum(frame[1:])), self.no_force

    def safe_steps(self, duration: float) -> int:
        return self.solver.safe_steps(self.state, duration)

    def step(self, duration: float) -> None:
        rate = functools.partial(self.solver.rate, force=self.force)
        self.state = runge_kutta(rate, self.state, duration, 1)

    def frame(self) -> Values:
        pressure = self.solver.pressure(self.state)
        return self.modes.low_pass(torch.cat([pressure[None], self.state]), self.size)


def viscosity_for(points: int, resolution: float = RESOLUTION) -> float:
    """The smallest viscosity whose Kolmogorov length this grid resolves."""
    kolmogorov_length = resolution / (points / 3)
    return (TYPICAL_DISSIPATION * kolmogorov_length**4) ** (1 / 3)


def interval_for(points: int) -> float:
    """The time in which the rms of a velocity component crosses `CELLS_PER_FRAME` stored cells."""
    # A fit to runs: coarse grids lack the tail of the k^(-5/3) spectrum.
    typical_velocity = math.sqrt(0.56 - 2.5 * points ** (-2 / 3))
    return CELLS_PER_FRAME * REFINEMENT * (2 * math.pi / points) / typical_velocity


def random_forces(
    modes: Modes, strength: float, generator: torch.Generator
) -> Iterator[Spectrum | None]:
    """One solenoidal force a frame, on the forced modes: an Ornstein-Uhlenbeck process."""
    if not strength:
        yield from itertools.repeat(None)
    memory = math.exp(-1 / FORCE_FRAMES)
    envelope = (modes.squared >= 1) & (modes.squared <= FORCED_WAVENUMBER**2)
    force = modes.random_solenoidal(envelope, generator)
    while True:
        yield strength * force
        fresh = modes.random_solenoidal(envelope, generator)
        force = memory * force + math.sqrt(1 - memory**2) * fresh


def refinement_for(size: int, viscosity: float) -> int:
    """The solver's points for each stored one: the fewest that resolve this viscosity."""
    for refinement in range(REFINEMENT, GREATEST_REFINEMENT + 1):
        least = viscosity_for(refinement * size, LEAST_RESOLUTION)
        if least <= viscosity <= GREATEST_VISCOSITY:
            return refinement
    raise ScaleSplitError(
        f"At --size {size} the viscosity must be from {1.05 * least:.2g} to "
        f"{GREATEST_VISCOSITY:g}, not {viscosity:g}; a larger size resolves a smaller one."
    )


def create(
    *,
    size: int,
    seed: int,
    device: torch.device,
    extent: Shape = CUBE,
    store_force: bool = False,
    viscosity: float | None = None,
    random_force: float | None = None,
) -> Flow:
    """Pressure and velocity on `size`³ points a cube, picked from the solver's finer grid."""
    if viscosity is None:
        viscosity = viscosity_for(REFINEMENT * size)
    if random_force is None and store_force:
        random_force = RANDOM_FORCE
    if not 0 <= (random_force or 0) <= GREATEST_FORCE:
        raise ScaleSplitError(f"random_force is from 0 to {GREATEST_FORCE:g}, not {random_force}.")
    stride, interval = refinement_for(size, viscosity), interval_for(REFINEMENT * size)
    grids = refinements(stride * size, COARSEST_POINTS)

    def frames(index: int) -> Iterator[Values]:
        generator = trajectory_generator(seed, index)
        modes = large = Modes(16, 5, device, extent=extent)
        envelope = torch.where(large.squared >= 1, 1 / large.squared, 0)
        velocity = large.random_solenoidal(envelope, generator)
        forces = random_forces(large, random_force or 0, generator)

        def advance(velocity: Spectrum, force: Spectrum | None, duration: float) -> Spectrum:
            force = None if force is None else solver.modes.embed(force, large)
            return solver.advance(velocity, duration, FEWEST_STEPS_PER_FRAME, force)

        # The steady state is reached on a small grid; then each finer one's new scales settle.
        for level, grid in enumerate(grids):
            last = grid == grids[-1]
            resolved = viscosity if last else max(viscosity, viscosity_for(grid))
            solver = NavierStokes(grid, resolved, device, extent=extent)
            velocity = solver.restore(solver.modes.embed(velocity, modes))
            modes, step = solver.modes, interval if last else interval_for(grid)
            count = math.ceil((SETTLING_TIME if level else SPIN_UP_TIME) / step)
            for force in itertools.islice(forces, count):
                velocity = advance(velocity, force, step)
        for force in forces:
            frame = solver.observe(velocity)[:, ::stride, ::stride, ::stride].contiguous()
            if store_force:
                values = 0 * frame[1:] if force is None else large.low_pass(force, size)
                frame = torch.cat([frame, values])
            yield frame
            velocity = advance(velocity, force, interval)

    def restart(resolution: float) -> IsotropicRestart:
        solver = NavierStokes(even_points(size, resolution), viscosity, device, extent=extent)
        return IsotropicRestart(solver, size, device)

    parameters = {"viscosity": viscosity, "random_force": random_force}
    return Flow(
        grid=periodic_box(size, extent),
        fields=FIELDS + (FORCE_FIELD,) * store_force,
        forcing=(FORCE_FIELD.name,) * store_force,
        interval=interval,
        parameters={name: value for name, value in parameters.items() if value is not None},
        trajectory=lambda index: Trajectory(frames(index)),
        refinement_cost=(stride / REFINEMENT) ** 3,
        restart=restart,
        resolutions=usable(size, RESTART_RESOLUTIONS),
    )
