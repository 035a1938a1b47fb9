"""The urban solver, started from a stored frame on the stored grid or a coarser one."""

import math
from collections.abc import Callable

import torch
from jaxtyping import Bool, Float
from torch import Tensor
from torch.nn.functional import interpolate

from scalesplit.flows.restart import Frame, Restart
from scalesplit.flows.urban_equations import Physics
from scalesplit.flows.urban_pressure import Cells
from scalesplit.flows.urban_solver import COMPILE_FROM_CELLS, COURANT, WindSolver
from scalesplit.grid.grid import Grid

# The inflow on a grid, for the direction that it comes from.
Inflow = Callable[[Grid, float], Float[Tensor, "2 z"]]
# A cell with less air than this around it has no value of its own.
LEAST_AIR = 1e-6


class UrbanRestart(Restart):
    """The inflow is steady and a frame tells the whole state, so the stored grid loses nothing."""

    def __init__(self, stored: Grid, resolution: float, inflow: Inflow, physics: Physics) -> None:
        x, y, z = (round(resolution * length) for length in stored.shape)
        dx, dy, dz = (
            width * length / cells
            for width, length, cells in zip(stored.spacing, stored.shape, (x, y, z), strict=True)
        )
        self.grid = Grid.uniform(
            (x, y, z), (dx, dy, dz), periodic=stored.periodic, origin=(dx / 2, dy / 2, dz / 2)
        )
        self.shape, self.stored, self.physics = self.grid.shape, stored, physics
        self.inflow = inflow
        self.site: tuple[float, Tensor] | None = None

    def load(self, frame: Frame, static: Frame | None = None) -> None:
        assert static is not None
        self.solid = static[0] > 0.5
        east, north = (inlet_speed(frame[1 + axis], self.solid, axis) for axis in range(2))
        # Rounded so that a wind along one axis has exactly no part along the other.
        direction = round(math.degrees(math.atan2(-east, -north)), 2) % 360
        air = self._averaged((~self.solid).to(frame))
        if not (self.site and self.site[0] == direction and self.site[1].equal(self.solid)):
            # A coarser grid is compiled whenever the stored one is.
            compiled = math.prod(self.stored.shape) >= COMPILE_FROM_CELLS
            wind = self.inflow(self.grid, direction)
            self.solver = WindSolver(air < 0.5, self.grid.spacing, wind, self.physics, compiled)
            self.site = direction, self.solid
            self.nearby_air = self._refined((~self.solver.solid).to(frame)[None]).clamp(LEAST_AIR)
        inflow = [*self.inflow(self.stored, direction), frame.new_zeros(1)]
        faces = [
            self._averaged(faces_from_centres(frame[1 + axis], axis, inflow[axis]), axis)
            for axis in range(3)
        ]
        warmth = (frame[0] - self.physics.air_temperature) * ~self.solid
        self.solver.resume(faces, self._averaged(warmth) / air.clamp(LEAST_AIR))

    def safe_steps(self, duration: float) -> int:
        return max(math.ceil(self.solver.crossing_rate() * duration / COURANT), 1)

    def step(self, duration: float) -> None:
        self.solver.step(duration)

    def frame(self) -> Frame:
        frame = self.solver.frame()
        if self.shape == self.stored.shape:
            return frame
        # Only the air is interpolated, so that the buildings' values do not leak into it.
        frame[0] -= self.physics.air_temperature
        frame = self._refined(frame * ~self.solver.solid) / self.nearby_air * ~self.solid
        frame[0] += self.physics.air_temperature
        frame[0].masked_fill_(self.solid, self.physics.surface_temperature)
        return frame

    def _refined(self, values: Frame) -> Frame:
        return interpolate(values[None], self.stored.shape, mode="trilinear")[0]

    def _averaged(self, values: Cells, face_axis: int | None = None) -> Cells:
        """The means over the solver's cells, or over their faces that are normal to an axis."""
        matrices = [
            (_face_weights if axis == face_axis else _cell_weights)(old, new).to(values)
            for axis, (old, new) in enumerate(zip(self.stored.shape, self.shape, strict=True))
        ]
        return torch.einsum("xyz,ix,jy,kz->ijk", values, *matrices).contiguous()


def faces_from_centres(centres: Cells, axis: int, inflow: Float[Tensor, " z"]) -> Cells:
    """Undo the means of neighbouring faces, from the side that the wind enters by."""
    if inflow.sum() < 0:
        return -faces_from_centres(-centres.flip(axis), axis, -inflow).flip(axis)
    first = inflow.expand_as(centres.narrow(axis, 0, 1))
    terms = torch.cat([first, 2 * centres], axis).double().movedim(axis, -1)
    signs = 1 - 2 * (torch.arange(terms.shape[-1], device=terms.device) % 2)
    return ((signs * terms).cumsum(-1) * signs).movedim(-1, axis).to(centres)


def inlet_speed(centres: Cells, solid: Bool[Tensor, "x y z"], axis: int) -> float:
    """One component of the inflow in the lowest layer, which the stored data do not name.

    A building's faces are at rest, so the faces of each row that meets one can be undone from there
    to both sides. The inlet is the side where all rows agree.
    """
    centres, solid = (values[..., 0].movedim(axis, -1) for values in (centres.double(), solid))
    signs = 1 - 2 * (torch.arange(centres.shape[-1], device=centres.device) % 2)
    sides = [
        (2 * signs * values * (walls.cumsum(-1) == 0)).sum(-1)[walls.any(-1)]
        for values, walls in ((centres, solid), (centres.flip(-1), solid.flip(-1)))
    ]
    return float(min(sides, key=lambda faces: float(faces.std())).mean())


def _cell_weights(old: int, new: int) -> Float[Tensor, "new old"]:
    """The share of each new cell that each old one covers."""
    return torch.eye(old).repeat_interleave(new, 0).view(new, old, old).mean(1)


def _face_weights(old: int, new: int) -> Float[Tensor, "new_faces old_faces"]:
    return interpolate(torch.eye(old + 1)[None], new + 1, mode="linear", align_corners=True)[0].T
