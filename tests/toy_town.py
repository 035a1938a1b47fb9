"""A small district with an analytic wind, for the tests of wind statistics."""

import numpy as np

from scalesplit import Field, Grid, from_arrays

FIELDS = (Field("temperature"), Field("velocity", 1))
GRID = Grid.uniform((12, 10, 8), (4.0, 4.0, 2.0), (False, False, False), (102.0, 2.0, 1.0))
X, Y, Z = np.meshgrid(*GRID.coordinates, indexing="ij")
AIR, WALL = 290.0, 300.0


def block(x=slice(4, 7), y=slice(3, 6), levels=3):
    solid = np.zeros(GRID.shape, bool)
    solid[x, y, :levels] = True
    return solid


def wind(direction, solid, frames=8):
    """The speed is 2 + z / 2, and 10% more or less in turn; a little noise tells frames apart."""
    angle = np.radians(direction)
    pulse = 1 + 0.1 * (-1) ** np.arange(frames).reshape(-1, 1, 1, 1)
    speed = pulse * (2 + Z / 2) * ~solid
    noise = np.random.default_rng([round(direction), solid.sum()]).normal(0, 1e-3, speed.shape)
    temperature = np.where(solid, WALL, AIR + noise)
    parts = temperature, -np.sin(angle) * speed, -np.cos(angle) * speed, 0 * speed
    return np.stack(parts, 1).astype(np.float32)


def town(directions=(270,), solids=None, frames=8):
    solids = [block()] * len(directions) if solids is None else solids
    values = [wind(*case, frames) for case in zip(directions, solids, strict=True)]
    return from_arrays(np.stack(values), fields=FIELDS, grid=GRID, solid=np.stack(solids))


def neutral_town(directions=(270,), solids=None, grid=GRID, **options):
    """With a pressure in the temperature's place."""
    solids = [block()] * len(directions) if solids is None else solids
    values = np.stack([wind(*case) for case in zip(directions, solids, strict=True)])
    values[:, :, 0] = np.where(np.stack(solids)[:, None], 0, values[:, :, 0] - AIR + Z - 8)
    fields, times = (Field("pressure"), FIELDS[1]), np.arange(values.shape[1])
    return from_arrays(
        values, fields=fields, grid=grid, times=times, solid=np.stack(solids), **options
    )
