"""Time stepping and boundary conditions for wind through buildings."""

import math
from collections.abc import Sequence

import torch
from jaxtyping import Bool, Float
from torch import Tensor
from torch.nn.functional import pad

from scalesplit.errors import ScaleSplitError
from scalesplit.flows.urban_equations import (
    HALO,
    VERTICAL,
    WARMTH,
    Physics,
    midpoints,
    tendency,
    viscosity_and_speed,
)
from scalesplit.flows.urban_pressure import Cells, Faces, Projection, Spacing, pad_axis
from scalesplit.hardware import Kernel

# Cells crossed in a step, summed over the axes, in the fastest cell.
COURANT = 1.2
# Shu and Osher's third-order Runge-Kutta method: each stage's weight on its Euler step, and the
# divergence (1/s) that it may leave. What an inner stage leaves, the last one removes.
STAGES = ((1.0, 1e-3), (1 / 4, 1e-3), (2 / 3, 1e-5))
# Compiling goes by size and not by the clock: it changes the rounding, which turbulence amplifies,
# so a seed would otherwise give another flow each time.
COMPILE_FROM_CELLS = 100_000


class WindSolver:
    """A large-eddy simulation in a box with rough, heated ground and a frictionless lid.

    `wind` is the inflow's x and y velocity at each height. It is held on the sides that it enters
    by; eddies are carried out through those that it leaves by; the others are frictionless.
    Buildings must not touch the sides. The solver takes its device and precision from `wind`.
    A grid that is too small to be worth compiling can be `compiled` all the same.
    """

    def __init__(
        self,
        solid: Bool[Tensor, "x y z"],
        spacing: Spacing,
        wind: Float[Tensor, "2 z"],
        physics: Physics,
        compiled: bool = False,
    ) -> None:
        self.spacing = spacing
        self.physics = physics
        self.solid = solid.to(wind.device)
        self.wind = wind
        # The sides that the wind leaves by, as (axis, index); each faces an inlet.
        signs = wind.sum(dim=1).sign().tolist()
        self.outlets = [(axis, -1 if sign > 0 else 0) for axis, sign in enumerate(signs) if sign]

        cells = (~self.solid).to(wind)
        passable = [midpoints(pad_axis(cells, axis, 1.0), axis).floor() for axis in range(3)]
        self.air = torch.stack([self._pad(mask) for mask in (*passable, cells)])
        self.air[..., :HALO] = 0  # The ground.

        patience = 0.0 if compiled or solid.numel() >= COMPILE_FROM_CELLS else math.inf
        self.projection = Projection(passable, spacing, patience)
        self.closure = Kernel(viscosity_and_speed, patience)
        self.rates = Kernel(tendency, patience)
        self.pressure = torch.zeros_like(cells)
        self.state = [*self._undisturbed(), 0 * cells]
        self.supply = sum(self._outflow(self.state, axis, end) for axis, end in self.outlets)
        self.disturb([torch.zeros_like(mask) for mask in passable])

    def _undisturbed(self) -> Faces:
        x, y, z = self.projection.passable
        return [self.wind[0] * x, self.wind[1] * y, 0 * z]

    def disturb(self, change: Faces) -> None:
        """Add to the velocity as much of `change` as the walls, the sides and continuity allow."""
        for axis, passable in enumerate(self.projection.passable):
            inner = pad_axis(_inner(change[axis].to(passable), axis), axis)
            self.state[axis] = self.state[axis] + inner * passable
        self._project(self.state, torch.zeros_like(self.pressure), STAGES[-1][1])

    def resume(self, velocity: Faces, warmth: Cells) -> None:
        """Go on from this state, as nearly as the walls, the inlets and continuity allow."""
        self.state = [*self._undisturbed(), warmth * ~self.solid]
        for axis, end in self.outlets:
            self.state[axis].select(axis, end).copy_(velocity[axis].select(axis, end))
        self._balance_outflow(self.state)
        self.pressure = torch.zeros_like(self.pressure)
        self.disturb([new - old for new, old in zip(velocity, self.state, strict=False)])

    def crossing_rate(self) -> float:
        """The cells crossed in a second, summed over the axes, in the fastest cell."""
        x, y, z = (
            midpoints(self.state[axis].abs(), axis) / self.spacing[axis] for axis in range(3)
        )
        return float((x + y + z).max())

    def advance(self, duration: float) -> None:
        """Run for `duration` seconds, in steps as long as stability allows."""
        while duration > 0:
            crossings = self.crossing_rate() * duration
            if not math.isfinite(crossings):
                raise ScaleSplitError("The urban solver diverged; try another --seed.")
            step = duration / max(math.ceil(crossings / COURANT), 1)
            self.step(step)
            duration -= step

    def step(self, duration: float) -> None:
        start = self.state
        for weight, tolerance in STAGES:
            stage = [
                torch.lerp(old, torch.add(now, rate, alpha=duration), weight)
                for old, now, rate in zip(start, self.state, self._tendency(), strict=True)
            ]
            self._balance_outflow(stage)
            share = weight * duration
            self.pressure = self._project(stage, self.pressure * share, tolerance) / share

    def frame(self) -> Float[Tensor, "4 x y z"]:
        """Temperature and velocity at cell centres. Solids have the surfaces' temperature."""
        temperature = self.state[WARMTH] + self.physics.air_temperature
        temperature.masked_fill_(self.solid, self.physics.surface_temperature)
        return torch.stack([temperature, *(midpoints(self.state[axis], axis) for axis in range(3))])

    def _project(self, state: list[Tensor], guess: Cells, tolerance: float) -> Cells:
        velocity, potential = self.projection(state[:WARMTH], guess, tolerance)
        self.state = [*velocity, state[WARMTH]]
        return potential

    def _tendency(self) -> list[Tensor]:
        padded = torch.stack([self._pad(values) for values in self.state])
        for axis, outlet_end in self.outlets:
            inlet = padded.narrow(1 + axis, 0 if outlet_end else -HALO, HALO)
            inlet[:VERTICAL, ..., HALO:-HALO] = self.wind[:, None, None]
            inlet[VERTICAL:] = 0
        viscosity, speed = map(
            self._pad, self.closure(padded, self.air, self.spacing, self.physics)
        )
        rates = self.rates(padded, self.air, viscosity, speed, self.spacing, self.physics)
        for axis in range(3):
            rates[axis] = pad_axis(_inner(rates[axis], axis, upper=0), axis)
        for axis, end in self.outlets:
            # The undisturbed wind carries the normal velocity out through the side.
            side, inside = (self.state[axis].select(axis, at) for at in (end, -2 if end else 1))
            crossing_rate = self.wind[axis].abs() / self.spacing[axis]
            rates[axis].select(axis, end).copy_(crossing_rate * (inside - side))
        return rates

    def _pad(self, values: Tensor) -> Tensor:
        """Repeat the outermost values, to HALO cells beyond the box."""
        widths = []
        for length, cells in zip(values.shape[::-1], self.solid.shape[::-1], strict=True):
            widths += [HALO, HALO + cells - length]
        return pad(values[None], widths, mode="replicate")[0]

    def _outflow(self, state: Sequence[Tensor], axis: int, end: int) -> Tensor:
        """The volume leaving by one side each second, in cells."""
        return state[axis].select(axis, end).abs().sum() / self.spacing[axis]

    def _balance_outflow(self, state: Sequence[Tensor]) -> None:
        """Let no air back in by the outlets, and exactly as much out as the inlets supply."""
        sides = [state[axis].select(axis, end) for axis, end in self.outlets]
        for side, (_, end) in zip(sides, self.outlets, strict=True):
            side.clamp_(min=0 if end else None, max=None if end else 0)
        leaving = sum(self._outflow(state, axis, end) for axis, end in self.outlets)
        for side in sides:
            side.mul_(self.supply / leaving)


def _inner(faces: Tensor, axis: int, upper: int = 1) -> Tensor:
    """Without the faces on the box's sides."""
    return faces.narrow(axis, 1, faces.shape[axis] - 1 - upper)
