"""Wind and temperature in a district of heated buildings, in metres, seconds and kelvins."""

import dataclasses
import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from scalesplit.data.fields import DISTANCE, SOLID, VELOCITY, Field
from scalesplit.errors import ScaleSplitError
from scalesplit.flows.flow import Flow, Trajectory
from scalesplit.flows.restart import usable
from scalesplit.flows.urban_district import draw_district
from scalesplit.flows.urban_equations import Physics
from scalesplit.flows.urban_restart import UrbanRestart
from scalesplit.flows.urban_solver import WindSolver
from scalesplit.grid.distance import signed_distance
from scalesplit.grid.grid import Grid, Shape

MIN_SIZE = 16
PHYSICS = Physics()
# The inflow has this speed at this share of the domain's height, about that of the mean roof.
ROOF_SPEED = 5.0
ROOF_HEIGHT = 0.3
CELLS_PER_FRAME = 2.5
# The times that the wind crosses the domain before the first frame.
SPIN_UP_CROSSINGS = 2.5
# The noise (m/s) that sets trajectories of the same wind and district apart.
INITIAL_NOISE = 0.25
RESTART_RESOLUTIONS = (1 / 4, 1 / 2, 3 / 4, 1)


def district_grid(size: int, extent: Shape = (1, 1, 1)) -> Grid:
    """About size³ cells, times `extent`. A larger size widens the district and refines it too."""
    if extent[2] != 1:
        raise ScaleSplitError("A district grows along x and y only, as in --extent 2,2,1.")
    if size < MIN_SIZE:
        raise ScaleSplitError(f"The urban flow needs a size of at least {MIN_SIZE}, not {size}.")
    width = 3.0 * math.sqrt(64 / size)
    return Grid.uniform(
        shape=(extent[0] * round(1.5 * size), extent[1] * round(1.25 * size), round(0.5 * size)),
        spacing=(width, width, width / 2),
        periodic=(False, False, False),
        origin=(width / 2, width / 2, width / 4),
    )


def inflow_profile(grid: Grid, direction: float) -> Float[np.ndarray, "2 z"]:
    """The logarithmic wind that blows from `direction`, in degrees clockwise from north (+y)."""
    roof = ROOF_HEIGHT * grid.shape[2] * grid.spacing[2]
    shear = np.log1p(np.asarray(grid.coordinates[2]) / PHYSICS.roughness)
    speed = ROOF_SPEED * shear / math.log1p(roof / PHYSICS.roughness)
    angle = math.radians(direction % 360)
    # Rounded so that a wind along one axis has exactly no part along the other.
    return np.outer(np.round([-math.sin(angle), -math.cos(angle)], 9), speed)


def start_solver(
    grid: Grid,
    direction: float,
    layout: int,
    seed: int,
    device: torch.device,
    index: int = 0,
    extent: Shape = (1, 1, 1),
) -> WindSolver:
    """A solver before spin-up. `seed` and `layout` pick the district, and `index` the noise."""
    solid = draw_district(grid, np.random.default_rng([seed, layout, 0]), extent)
    wind = torch.tensor(inflow_profile(grid, direction), dtype=torch.float32, device=device)
    solver = WindSolver(torch.from_numpy(solid), grid.spacing, wind, PHYSICS)
    random = np.random.default_rng([seed, index, 1])
    noise = (random.standard_normal(part.shape, dtype=np.float32) for part in solver.state[:3])
    solver.disturb([INITIAL_NOISE * torch.from_numpy(part) for part in noise])
    return solver


def create(
    *,
    size: int,
    seed: int,
    device: torch.device,
    directions: Sequence[float] = (270.0,),
    layouts: int = 1,
    extent: Shape = (1, 1, 1),
) -> Flow:
    """Trajectories go through every wind direction on one layout, then on the next, and repeat.

    A direction is where the wind comes from, in degrees: 270 is a west wind, blowing along +x.
    """
    if len(directions) == 0 or not all(map(math.isfinite, directions)):
        raise ScaleSplitError("Give one or more wind directions in degrees, such as 270 for west.")
    if layouts < 1:
        raise ScaleSplitError(f"The number of layouts must be at least 1, not {layouts}.")
    grid = district_grid(size, extent)
    interval = CELLS_PER_FRAME * grid.spacing[0] / ROOF_SPEED

    def frames(solver: WindSolver) -> Iterator[Float[Tensor, "channel x y z"]]:
        solver.advance(SPIN_UP_CROSSINGS * max(grid.shape[:2]) * grid.spacing[0] / ROOF_SPEED)
        while True:
            yield solver.frame()
            solver.advance(interval)

    def trajectory(index: int) -> Trajectory:
        turn, place = divmod(index, len(directions))
        solver = start_solver(grid, directions[place], turn % layouts, seed, device, index, extent)
        solid = solver.solid.cpu().numpy()
        static = np.stack([solid, signed_distance(solid, grid.spacing, grid.periodic)])
        return Trajectory(frames(solver), torch.from_numpy(static).to(device))

    def inflow(on: Grid, direction: float) -> Float[Tensor, "2 z"]:
        return torch.tensor(inflow_profile(on, direction), dtype=torch.float32, device=device)

    return Flow(
        grid=grid,
        fields=(Field("temperature"), Field(VELOCITY, 1)),
        interval=interval,
        parameters={
            **dataclasses.asdict(PHYSICS),
            "roof_speed": ROOF_SPEED,
            "layouts": layouts,
            **{f"wind_direction_{place}": angle for place, angle in enumerate(directions)},
        },
        trajectory=trajectory,
        restart=lambda resolution: UrbanRestart(grid, resolution, inflow, PHYSICS),
        resolutions=usable(size, RESTART_RESOLUTIONS),
        static_channels=(SOLID, DISTANCE),
    )
