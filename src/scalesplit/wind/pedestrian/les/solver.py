"""Time stepping, boundaries and the pressure."""

import math

import numpy as np
from jaxtyping import Float

from scalesplit.errors import ScaleSplitError
from scalesplit.wind.pedestrian.les import kernels
from scalesplit.wind.pedestrian.les.approach import KARMAN, Approach
from scalesplit.wind.pedestrian.les.kernels import HALO, OPEN
from scalesplit.wind.pedestrian.les.mesh import Axis, Mesh
from scalesplit.wind.pedestrian.les.poisson import Poisson

# Cells crossed in a step by the fastest approach wind, and in the fastest cell, summed over the
# axes. The second is past the limit for a uniform flow, but holds in a few cells at a time only.
COURANT, PEAK_COURANT = 0.9, 1.8
# No real wind crosses so many cells in unit time.
MOST_CROSSINGS = 20.0
# Wicker and Skamarock's Runge-Kutta method: each stage starts afresh and goes this far.
STAGES = (1 / 3, 1 / 2, 1.0)
# The cells resolve no eddies near the ground, so a mixing length carries the stress there. Its
# share fades over this height, which is the one that keeps the log law on empty ground.
MIXING_HEIGHT = 1.5
MIXED_LEVELS = 9
# Projections that lead the first guess round the buildings.
FIRST_PROJECTIONS = 12


class Solver:
    """Wind along +x between smooth sides, lid and facades, over rough ground.

    The pressure is solved directly for the empty box, once a step, and only its change. What that
    leaves beside the walls is removed by the following steps, so no air leaks on average.
    """

    def __init__(
        self,
        mesh: Mesh,
        roofs: Float[np.ndarray, "x y sample sample"],
        roughness: Float[np.ndarray, "x y"],
        approach: Approach,
    ) -> None:
        self.mesh, self.approach, self.time = mesh, approach, 0.0
        x, y, z = mesh.x, mesh.y, mesh.z
        self.inside = np.s_[HALO : HALO + len(x), : len(z), : len(y)]
        shape = (len(x) + 2 * HALO + 1, len(z) + HALO, len(y) + HALO)
        self.air = np.zeros((3, *shape), np.uint8)
        self.air[:, *self.inside] = np.round(OPEN * open_shares(roofs, z))
        self.air[0, : HALO + 1, *self.inside[1:]] = OPEN
        # Beyond both ends, the faces are like the last ones inside.
        self.air[1:, :HALO] = self.air[1:, HALO : HALO + 1]
        self.air[:, -HALO - 1 :] = self.air[:, -HALO - 2 : -HALO - 1]

        self.per_x = np.zeros((3, shape[0]), np.float32)
        per_plane = np.zeros((3, 2, len(z), shape[2]), np.float32)
        for part in range(3):
            self.per_x[part, self.inside[0]] = 1 / (x.gaps if part == 0 else x.widths)
            per_plane[part, 0, :, : len(y)] = 1 / (y.gaps if part == 1 else y.widths)
            per_plane[part, 1, :, : len(y)] = 1 / (z.gaps if part == 2 else z.widths)[:, None]
        self.metric = self.per_x, per_plane.reshape(3, 2, -1)
        self.areas = np.outer(z.widths, y.widths).astype(np.float32)
        self.thickness = z.widths.astype(np.float32)
        self.drag = self._drag(roughness)

        self.poisson = Poisson(mesh)
        self.source = np.zeros((len(x), len(z), shape[2]), np.float32)
        self.pressure, self.potential = np.zeros((2, *shape), np.float32)
        self.velocity, self.flow, *self.spares = np.zeros((4, 3, *shape), np.float32)
        self._start()

    def step(self) -> float:
        """Advance as far as stability allows and return the time taken."""
        crossings = kernels.foresee_flow(
            self.flow, self.velocity, self.spares[0], self.air, *self.metric
        )
        if not (crossings < MOST_CROSSINGS and math.isfinite(self.pressure[HALO].sum())):
            raise ScaleSplitError(
                "The wind simulation became unstable. Close gaps between buildings that are much "
                "narrower than a cell, or turn the wind by a degree."
            )
        fastest = float(self.approach.profile[-1]) / self.mesh.cell
        duration = min(COURANT / fastest, PEAK_COURANT / crossings)
        start = now = self.velocity
        inlet = self.approach.at(self.time + duration)
        for share, out in zip(STAGES, (*self.spares, self.spares[0]), strict=True):
            part = np.float32(share * duration)
            kernels.advance_stage(
                out, start, now, self.flow, self.pressure, self.air, *self.metric, part
            )
            self._fill_ends(out, inlet)
            now = out
        self.velocity, self.spares[0] = now, start
        kernels.rub_ground(now, self.drag, self.thickness, np.float32(duration))
        self._project(1 / duration)
        self.time += duration
        return duration

    def _start(self) -> None:
        """Fill the domain with the eddies that would have blown in by now."""
        for index, place in enumerate(self.mesh.x.centres - self.mesh.x.faces[0], start=HALO):
            self.velocity[:, index, *self.inside[1:]] = self.approach.at(-place)
        self.velocity *= self.air > 0
        for _ in range(FIRST_PROJECTIONS):
            self._fill_ends(self.velocity, self.approach.at(0))
            self._project(0.0)
        self.spares[0][:] = self.velocity

    def _fill_ends(self, velocity: np.ndarray, inlet: Float[np.ndarray, "3 z y"]) -> None:
        """Hold the inlet, and let as much out as comes in, with no backflow."""
        planes, end = velocity[:, :, *self.inside[1:]], self.inside[0].stop
        planes[:, :HALO] = (inlet * (self.air[:, 0, *self.inside[1:]] > 0))[:, None]
        planes[0, HALO] = inlet[0]
        planes[1:, end:] = planes[1:, end - 1 : end]
        leaving = np.maximum(planes[0, end - 1], 0)
        planes[0, end:] = leaving * (np.vdot(inlet[0], self.areas) / np.vdot(leaving, self.areas))

    def _project(self, rate: float) -> None:
        kernels.measure_divergence(self.source, self.velocity, self.air, *self.metric)
        self.poisson.solve(self.source[..., : len(self.mesh.y)], self.potential[self.inside])
        kernels.subtract_gradient(
            self.velocity, self.pressure, self.potential, self.air, *self.metric, np.float32(rate)
        )

    def _drag(self, roughness: Float[np.ndarray, "x y"]) -> np.ndarray:
        """Stress over squared slip between each level and the one beneath, by the log law."""
        z = self.mesh.z
        logs = np.log1p(np.r_[0, z.centres[:MIXED_LEVELS]][:, None] / roughness[:, None])
        share = np.exp(-z.faces[:MIXED_LEVELS, None] / (MIXING_HEIGHT * self.mesh.cell))
        drag = np.zeros(self.air[:2, :, :MIXED_LEVELS].shape, np.float32)
        drag[:, self.inside[0], :, self.inside[2]] = share * (KARMAN / np.diff(logs, axis=1)) ** 2
        drag *= self.air[:2, :, :MIXED_LEVELS] > 0
        drag[:, :, 1:] *= self.air[:2, :, : MIXED_LEVELS - 1] > 0
        return drag


def open_shares(
    roofs: Float[np.ndarray, "x y sample sample"], z: Axis
) -> Float[np.ndarray, "3 x z y"]:
    """The share of each cell's three lower faces that lies in the air.

    Whole cells would turn an oblique wall into a staircase, which brakes the wind along it.
    """
    across_x = np.maximum(roofs[:, :, 0], np.roll(roofs[:, :, -1], 1, axis=0))
    across_y = np.maximum(roofs[..., 0], np.roll(roofs[..., -1], 1, axis=1))
    shares = np.empty((3, len(roofs), len(z), roofs.shape[1]), np.float32)
    for level, (bottom, width) in enumerate(zip(z.faces[:-1], z.widths, strict=True)):
        for part, tops in enumerate((across_x, across_y)):
            shares[part, :, level] = np.clip(1 - (tops - bottom) / width, 0, 1).mean(axis=-1)
        shares[2, :, level] = (roofs < bottom).mean(axis=(2, 3))
    shares[1, :, :, 0] = 0
    return shares
