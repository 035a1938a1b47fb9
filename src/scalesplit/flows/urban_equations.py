"""The Boussinesq equations' right-hand side on a staggered grid, all but the pressure.

Arrays here are padded by HALO cells. Entry i of a velocity component lies on the lower face of
cell i. Stencils are written as shifted windows, which compile to vectorized loops.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor

from scalesplit.flows.urban_pressure import Cells, Spacing

HALO = 3
VERTICAL = 2
# The state is the three velocity components, then the temperature above the inflow's.
WARMTH = 3
KARMAN = 0.4

Parts = Float[Tensor, "4 padded_x padded_y padded_z"]


@dataclass(frozen=True)
class Physics:
    """Constants of the air and the surfaces, in SI units."""

    air_temperature: float = 298.0
    surface_temperature: float = 313.0
    gravity: float = 9.81
    viscosity: float = 1.5e-5
    smagorinsky: float = 0.1
    turbulent_prandtl: float = 0.7
    roughness: float = 0.05
    # Surfaces pass heat at (calm_transfer + stanton * speed) * temperature difference.
    calm_transfer: float = 0.005
    stanton: float = 0.003

    def drag_coefficient(self, distance: float) -> float:
        """Wall stress over squared speed at this distance, by the logarithmic law."""
        return (KARMAN / math.log1p(distance / self.roughness)) ** 2 if self.roughness else 0.0


def _window(padded: Tensor, grow: Sequence[int] = (), back: Sequence[int] = ()) -> Tensor:
    """The interior, one longer for each axis in `grow` and one lower for each in `back`."""
    for axis in range(3):
        length = padded.shape[axis] - 2 * HALO + grow.count(axis)
        padded = padded.narrow(axis, HALO - back.count(axis), length)
    return padded


def _pair_mean(padded: Tensor, axis: int, grow: Sequence[int] = ()) -> Tensor:
    return (_window(padded, grow) + _window(padded, grow, [axis])) / 2


def midpoints(values: Tensor, axis: int) -> Tensor:
    """The means of neighbours along an axis."""
    length = values.shape[axis] - 1
    return (values.narrow(axis, 0, length) + values.narrow(axis, 1, length)) / 2


def _jump(
    state: Parts,
    air: Parts,
    part: int,
    axis: int,
    grow: Sequence[int],
    back: Sequence[int] = (),
) -> Tensor:
    """Each value less its lower neighbour; zero across a wall, where the wall laws take over."""
    lower = [*back, axis]
    jump = _window(state[part], grow, back) - _window(state[part], grow, lower)
    if part == axis:  # A wall's zero normal velocity is a true value.
        return jump
    return jump * _window(air[part], grow, back) * _window(air[part], grow, lower)


def _strain(
    state: Parts,
    air: Parts,
    spacing: Spacing,
    axes: tuple[int, int],
    grow: Sequence[int],
) -> Tensor:
    """Twice the rate of strain."""
    first, second = axes
    return (
        _jump(state, air, first, second, grow) / spacing[second]
        + _jump(state, air, second, first, grow) / spacing[first]
    )


def viscosity_and_speed(
    state: Parts, air: Parts, spacing: Spacing, physics: Physics
) -> tuple[Cells, Cells]:
    """Smagorinsky's eddy viscosity plus the air's own, and the wind speed, at cell centres."""
    faces = [_window(state[axis], [axis]) for axis in range(3)]
    squared = sum(2 * (faces[axis].diff(dim=axis) / spacing[axis]) ** 2 for axis in range(3))
    for first, second in itertools.combinations(range(3), 2):
        shear = _strain(state, air, spacing, (first, second), [first, second])
        squared = squared + midpoints(midpoints(shear**2, first), second)
    length = physics.smagorinsky * math.prod(spacing) ** (1 / 3)
    x, y, z = (midpoints(faces[axis], axis) ** 2 for axis in range(3))
    return physics.viscosity + length**2 * squared**0.5, (x + y + z).sqrt()


def _fifth_order_flux(carrier: Tensor, mean: Tensor, jumps: Sequence[Tensor]) -> Tensor:
    """Sixth-order central transport, with an upwind term that damps the shortest waves."""
    far_below, below, across, above, far_above = jumps
    central = mean + (far_above - far_below - 7 * (above - below)) / 60
    damping = (6 * across - 4 * (above + below) + far_above + far_below) / 60
    return carrier * central - carrier.abs() * damping


def _bounded_flux(carrier: Tensor, mean: Tensor, jumps: Sequence[Tensor]) -> Tensor:
    """Third-order upwind transport under Koren's limiter, which makes no new extremes."""
    _, below, across, above, _ = jumps
    sign = across.sign()
    upwind, size = sign * torch.where(carrier > 0, below, above), across.abs()
    slope = torch.minimum((upwind + 2 * size) / 3, 2 * torch.minimum(upwind, size)).clamp(min=0)
    return carrier * mean + carrier.abs() * (sign * slope - across) / 2


def _wall_count(air: Tensor, axis: int) -> Tensor:
    """How many of the two neighbours along an axis are solid."""
    above = _window(air, [axis]).narrow(axis, 1, air.shape[axis] - 2 * HALO)
    return 2 - above - _window(air, back=[axis])


def tendency(
    state: Parts,
    air: Parts,
    viscosity: Tensor,
    speed: Tensor,
    spacing: Spacing,
    physics: Physics,
) -> list[Cells]:
    """The rate of change of each part of the state. `air` is 1 where that part may change."""
    rates = []
    for part in range(WARMTH + 1):
        rate = _sources(state, air, speed, part, spacing, physics)
        for axis in range(3):
            flux = _flux(state, air, viscosity, part, axis, spacing, physics)
            rate = rate - flux.diff(dim=axis) / spacing[axis]
        rates.append(rate * _window(air[part]))
    return rates


def _flux(
    state: Parts,
    air: Parts,
    viscosity: Tensor,
    part: int,
    axis: int,
    spacing: Spacing,
    physics: Physics,
) -> Tensor:
    """What wind and eddies carry of one part through its control volumes' faces along an axis."""
    grow = [axis]
    mean = _pair_mean(state[part], axis, grow)
    line = _jump(state, air, part, axis, grow=[axis] * 5, back=[axis] * 2)
    jumps = [line.narrow(axis, start, mean.shape[axis]) for start in range(5)]
    if part == WARMTH:
        diffusivity = _pair_mean(viscosity, axis, grow) / physics.turbulent_prandtl
        carried = _bounded_flux(_window(state[axis], grow), mean, jumps)
        return carried - diffusivity * jumps[2] / spacing[axis]
    if part == axis:
        local = _window(viscosity, grow, [axis])
    else:
        around = _window(viscosity, grow=[axis, axis, part], back=[axis, part])
        local = midpoints(midpoints(around, axis), part)
    carried = _fifth_order_flux(_pair_mean(state[axis], part, grow), mean, jumps)
    return carried - local * _strain(state, air, spacing, (part, axis), grow)


def _sources(
    state: Parts,
    air: Parts,
    speed: Tensor,
    part: int,
    spacing: Spacing,
    physics: Physics,
) -> Cells:
    """Heat from the surfaces, their drag, and buoyancy."""
    values = _window(state[part])
    areas = [_wall_count(air[part], axis) / spacing[axis] for axis in range(3)]
    if part == WARMTH:
        transfer = physics.calm_transfer + physics.stanton * _window(speed)
        excess = physics.surface_temperature - physics.air_temperature
        return transfer * sum(areas) * (excess - values)
    drag = sum(
        physics.drag_coefficient(spacing[axis] / 2) * areas[axis]
        for axis in range(3)
        if axis != part
    )
    rate = -values * drag * _pair_mean(speed, part)
    if part == VERTICAL:
        return rate + physics.gravity / physics.air_temperature * _pair_mean(state[WARMTH], part)
    return rate
