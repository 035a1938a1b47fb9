"""Driven, compressible, isothermal MHD turbulence in a periodic box with a mean field along x.

Units make the sound speed, the mean density and the vacuum permeability 1.
"""

import functools
import itertools
import math
from collections.abc import Iterator

import torch

from scalesplit.data.fields import MAGNETIC_FIELD, VELOCITY, Field
from scalesplit.errors import ScaleSplitError
from scalesplit.flows.flow import FORCE_FIELD, Flow, Trajectory
from scalesplit.flows.restart import usable
from scalesplit.flows.seeding import trajectory_generator
from scalesplit.flows.spectral import (
    CUBE,
    SPACE,
    Modes,
    Spectrum,
    Values,
    cross,
    dot,
    periodic_box,
    refinements,
    runge_kutta,
)
from scalesplit.flows.spectral_restart import SpectralRestart, even_points
from scalesplit.grid.grid import Shape

FIELDS = (Field("density"), Field(MAGNETIC_FIELD, 1), Field(VELOCITY, 1))
SCALAR, MAGNETIC, MOTION = slice(0, 1), slice(1, 4), slice(4, 7)
# The solver's grid is this much finer than the stored one.
REFINEMENT = 1.5
# The largest wavenumber kept, as a share of the grid's points.
CUTOFF = 0.41
# Every field decays at the rate DAMPING * k_max * (k / k_max)^6.
DAMPING = 0.6
STEPS_BETWEEN_CHECKS = 4
DIVERGED_SPEED = 100.0
MACH = 0.7
# MACH over the mean field.
ALFVENIC_MACH = 0.7
ALFVENIC_MACH_RANGE = (0.1, 10.0)
# The force acts on the modes with 2 <= |k| <= 3.
FORCED_WAVENUMBERS = (2, 3.1)
# The rms force that sustains that Mach number.
FORCE = 0.245
# The force turns into an independent one over this many frames.
FORCE_FRAMES = 16
# Standardized frames two apart then have a cosine similarity near 0.81 at size 64.
INTERVAL = 0.21
COARSEST_POINTS = 24
SPIN_UP_FRAMES = 120
# Over a finer grid's points, the frames that its new scales get to settle: small ones are quick.
SETTLING = 576
RESTART_RESOLUTIONS = (1 / 4, 3 / 8, 1 / 2, 5 / 8, 3 / 4, 1)


class Magnetohydrodynamics:
    """A pseudo-spectral solver whose state is log density, magnetic field and velocity.

    The logarithm keeps the density positive; in conservation form, ripples beside shocks do not.
    """

    def __init__(
        self,
        points: int,
        device: torch.device,
        *,
        damping: float = DAMPING,
        dtype: torch.dtype = torch.float32,
        extent: Shape = CUBE,
    ) -> None:
        cutoff = CUTOFF * points
        self.modes = Modes(points, cutoff, device, dtype, extent)
        self.damping = damping * cutoff * (self.modes.squared / cutoff**2) ** 3

    def on_grid(self, state: Spectrum) -> tuple[Values, Values, Values]:
        """Density, magnetic field and velocity."""
        to_grid = self.modes.to_grid
        return to_grid(state[SCALAR]).exp_(), to_grid(state[MAGNETIC]), to_grid(state[MOTION])

    def rate(self, state: Spectrum, force: Spectrum) -> Spectrum:
        modes = self.modes
        density, field, velocity = self.on_grid(state)
        lorentz = cross(modes.to_grid(modes.curl(state[MAGNETIC])), field).div_(density)
        vorticity = modes.to_grid(modes.curl(state[MOTION]))
        acceleration = modes.from_grid(lorentz.add_(cross(velocity, vorticity)))
        head = state[SCALAR] + modes.from_grid(dot(velocity, velocity)) / 2
        transport = modes.from_grid(dot(velocity, modes.to_grid(modes.gradient * state[SCALAR])))
        rates = (
            -transport - modes.divergence(state[MOTION]),
            modes.curl(modes.from_grid(cross(velocity, field))),
            acceleration - modes.gradient * head + force,
        )
        return torch.cat(rates).sub_(self.damping * state)

    def fastest_speed(self, state: Spectrum) -> float:
        """The largest speed of a fast wave with the flow behind it, averaged over 3³ cells.

        The shortest wave spans that many, so it does not feel the peak in one rarefied cell.
        """
        density, field, velocity = self.on_grid(state)
        speed = (1 + dot(field, field) / density).sqrt() + dot(velocity, velocity).sqrt()
        for axis in SPACE:
            speed = (speed.roll(-1, axis) + speed + speed.roll(1, axis)) / 3
        return float(speed.max())

    def advance(self, state: Spectrum, force: Spectrum, duration: float) -> Spectrum:
        """The state after `duration`, in steps as long as the fastest wave allows."""
        rate = functools.partial(self.rate, force=force)
        while duration > 0:
            speed = self.fastest_speed(state)
            if not speed < DIVERGED_SPEED:
                raise ScaleSplitError("The mhd solver diverged; try another --seed.")
            needed = self.modes.stable_steps(duration, speed)
            steps = min(needed, STEPS_BETWEEN_CHECKS)
            span = duration * (steps / needed)
            state = runge_kutta(rate, state, span, steps)
            duration -= span
        return state

    def restore(self, state: Spectrum) -> Spectrum:
        """Undo the slow drift of mass and momentum (from damping) and of div B (round-off)."""
        density, _, velocity = self.on_grid(state)
        mass = density.mean()
        drift = (density * velocity).mean(SPACE)[:, None] / mass
        mean_mode = self.modes.squared == 0
        parts = (
            state[SCALAR] - mass.log() * mean_mode,
            self.modes.solenoidal(state[MAGNETIC]),
            state[MOTION] - drift * mean_mode,
        )
        return torch.cat(parts)

    def observe(self, state: Spectrum, size: int) -> Values:
        """Density, magnetic field and velocity, low-pass filtered to `size`³ points."""
        density = self.modes.from_grid(self.modes.to_grid(state[SCALAR]).exp_())
        return self.modes.low_pass(torch.cat([density, state[MAGNETIC], state[MOTION]]), size)


class MhdRestart(SpectralRestart):
    def __init__(self, solver: Magnetohydrodynamics, size: int, device: torch.device) -> None:
        super().__init__(solver.modes, size, device)
        self.solver = solver

    def load(self, frame: Values, static: Values | None = None) -> None:
        # Filtering can leave a rarefied cell's density at or below zero.
        log_density = frame[SCALAR].clamp(min=1e-2).log()
        self.state = self.spectrum(torch.cat([log_density, frame[MAGNETIC], frame[MOTION]]))
        self.force = self.no_force

    def safe_steps(self, duration: float) -> int:
        return self.modes.stable_steps(duration, self.solver.fastest_speed(self.state))

    def step(self, duration: float) -> None:
        rate = functools.partial(self.solver.rate, force=self.force)
        self.state = runge_kutta(rate, self.state, duration, 1)

    def frame(self) -> Values:
        return self.solver.observe(self.state, self.size)


def forces(modes: Modes, generator: torch.Generator) -> Iterator[Spectrum]:
    """One solenoidal force a frame, turning slowly from each random field into the next."""
    envelope = modes.squared >= FORCED_WAVENUMBERS[0] ** 2
    new = modes.random_solenoidal(envelope, generator)
    while True:
        old, new = new, modes.random_solenoidal(envelope, generator)
        for frame in range(FORCE_FRAMES):
            angle = math.pi / 2 * frame / FORCE_FRAMES
            yield FORCE * (math.cos(angle) * old + math.sin(angle) * new)


def steady_states(
    points: int, extent: Shape, mean_field: float, generator: torch.Generator, device: torch.device
) -> Iterator[tuple[Magnetohydrodynamics, Spectrum, Spectrum]]:
    """The state and the force at each frame, after a spin-up that starts on a small grid."""
    modes = large = Modes(8, FORCED_WAVENUMBERS[1], device, extent=extent)
    velocity = MACH * large.random_solenoidal(large.squared >= 1, generator)
    means = large.squared.new_tensor([0, mean_field, 0, 0])[:, None] * (large.squared == 0)
    state = torch.cat([means, velocity])
    driving = forces(large, generator)
    for level, grid in enumerate(refinements(points, COARSEST_POINTS)):
        solver = Magnetohydrodynamics(grid, device, extent=extent)
        state = solver.modes.embed(state, modes)
        modes = solver.modes
        frames = math.ceil(SETTLING / grid) if level else SPIN_UP_FRAMES
        for force in itertools.islice(driving, frames):
            state = solver.restore(solver.advance(state, modes.embed(force, large), INTERVAL))
    for force in driving:
        embedded = modes.embed(force, large)
        yield solver, state, embedded
        state = solver.restore(solver.advance(state, embedded, INTERVAL))


def create(
    *,
    size: int,
    seed: int,
    device: torch.device,
    extent: Shape = CUBE,
    store_force: bool = False,
    alfvenic_mach: float = ALFVENIC_MACH,
) -> Flow:
    """Density, magnetic field and velocity on `size`³ points a cube."""
    low, high = ALFVENIC_MACH_RANGE
    if not low <= alfvenic_mach <= high:
        raise ScaleSplitError(f"alfvenic_mach is from {low:g} to {high:g}, not {alfvenic_mach:g}.")
    points = 2 * math.ceil(REFINEMENT * size / 2)

    def frames(index: int) -> Iterator[Values]:
        generator = trajectory_generator(seed, index)
        states = steady_states(points, extent, MACH / alfvenic_mach, generator, device)
        for solver, state, force in states:
            frame = solver.observe(state, size)
            yield torch.cat([frame, solver.modes.low_pass(force, size)]) if store_force else frame

    def restart(resolution: float) -> MhdRestart:
        solver = Magnetohydrodynamics(even_points(size, resolution), device, extent=extent)
        return MhdRestart(solver, size, device)

    return Flow(
        grid=periodic_box(size, extent),
        fields=FIELDS + (FORCE_FIELD,) * store_force,
        forcing=(FORCE_FIELD.name,) * store_force,
        interval=INTERVAL,
        parameters={"sonic_mach": MACH, "alfvenic_mach": alfvenic_mach},
        trajectory=lambda index: Trajectory(frames(index)),
        restart=restart,
        resolutions=usable(size, RESTART_RESOLUTIONS),
    )
