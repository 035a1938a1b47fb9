"""A whole run: from a map of roofs to statistics of the speed near the ground."""

import numpy as np
from jaxtyping import Float
from scipy.ndimage import distance_transform_edt

from scalesplit.wind.pedestrian.les import kernels
from scalesplit.wind.pedestrian.les.approach import KARMAN, Approach
from scalesplit.wind.pedestrian.les.mesh import LEVEL_COUNT, LEVELS, Axis, Line, Mesh
from scalesplit.wind.pedestrian.les.solver import Solver

# Times are those in which the approach wind at the unit height crosses a cell.
SPIN_UP = 120.0
SPIN_UP_PER_CELL = 0.6
AVERAGING = 480.0
# The terrain's roughness stands for obstacles, which the site has as buildings. So the ground is
# paved near them, and turns into the terrain between these distances.
PAVED_ROUGHNESS = 0.02
PAVED_REACH = (8.0, 24.0)
# The ground's own eddies are smaller than a cell. This deviation, over the local friction velocity,
# is what empty ground lacks of the surface layer's, and gusts would be too weak without it.
UNRESOLVED_DEVIATION = 1.6


def simulate_roofs(
    roofs: Float[np.ndarray, "x y sample sample"],
    roughness: float,
    *,
    seed: int = 0,
    duration: float = AVERAGING,
    cell: int = 1,
) -> Float[np.ndarray, "5 level x y"]:
    """The speed's mean and deviation, then the mean u, v and pressure, at `LEVELS` on the map.

    A draft has a map whose cells are `cell` wide, and a mesh like it.
    """
    solver = start_solver(roofs, roughness, seed=seed, period=duration, cell=cell)
    spin_up = SPIN_UP + SPIN_UP_PER_CELL * cell * np.count_nonzero(solver.mesh.x.widths == cell)
    while solver.time < spin_up:
        solver.step()
    mesh = solver.mesh
    sums = np.zeros((5, len(mesh.x), LEVEL_COUNT, len(mesh.y)), np.float32)
    start = solver.time
    while solver.time < start + duration:
        weight = np.float32(solver.step())
        kernels.add_sample(sums, solver.velocity, solver.pressure, weight)
    statistics = sums.transpose(0, 2, 1, 3) / np.float32(solver.time - start)
    statistics[1] = np.sqrt(np.maximum(statistics[1] - statistics[0] ** 2, 0))
    statistics[4] -= statistics[4, :, 1].mean()  # Over that at the inlet.
    x, y = (cell * (np.arange(count) + 0.5) for count in roofs.shape[:2])
    maps = _weights(mesh.x, x) @ statistics @ _weights(mesh.y, y).T
    logs = np.log1p(LEVELS[:, None, None] / _ground_roughness(roofs, roughness, cell))
    maps[1] = np.hypot(maps[1], UNRESOLVED_DEVIATION * KARMAN * maps[0] / logs)
    return maps


def start_solver(
    roofs: Float[np.ndarray, "x y sample sample"],
    roughness: float,
    *,
    seed: int,
    period: float,
    cell: int = 1,
) -> Solver:
    mesh = Mesh.around(roofs.max(axis=(2, 3)), cell)
    reach = int(PAVED_REACH[1])
    padded = np.pad(roofs, [(reach, reach), (reach, reach), (0, 0), (0, 0)])
    columns = np.ix_(
        *(
            np.clip(np.floor(axis.centres / cell).astype(int) + reach, 0, count - 1)
            for axis, count in zip((mesh.x, mesh.y), padded.shape[:2], strict=True)
        )
    )
    ground = _ground_roughness(padded, roughness, cell)
    return Solver(mesh, padded[columns], ground[columns], Approach(mesh, roughness, period, seed))


def _ground_roughness(
    roofs: Float[np.ndarray, "x y sample sample"], terrain: float, cell: int
) -> Float[np.ndarray, "x y"]:
    built = roofs.any(axis=(2, 3))
    if terrain <= PAVED_ROUGHNESS or not built.any():
        return np.full(built.shape, terrain)
    paved = np.interp(distance_transform_edt(~built, cell), PAVED_REACH, (1, 0))
    return terrain * (PAVED_ROUGHNESS / terrain) ** paved


def _weights(axis: Axis, centres: Line) -> Float[np.ndarray, "cell centre"]:
    """Linear interpolation from the mesh to the map's cells."""
    places = np.interp(centres, axis.centres, np.arange(len(axis)))
    return np.maximum(1 - np.abs(places[:, None] - np.arange(len(axis))), 0).astype(np.float32)
