"""The small parts of a rollout that pictures show: three planes at some steps, and one box."""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from scalesplit.evaluation.driver import SURROGATE, RolloutStep
from scalesplit.grid.grid import Grid
from scalesplit.grid.regions import Region
from scalesplit.model.frames import Frames

MOST_STEPS = 16
# Over all planes, channels and steps of one field: this bounds the size of the page.
MOST_PIXELS = 1_500_000
BOX_SIDE = 96
# A plan cuts through the buildings, at this share of the levels.
PLAN_HEIGHT = 1 / 8


class Plane(NamedTuple):
    """A cut through one `cell` of axis `normal`, sampled at evenly spaced places."""

    normal: int
    cell: int
    axes: tuple[int, int]
    # The cell under each pixel, and the pixels' outer edges, along either axis.
    cells: tuple[Int[np.ndarray, " across"], Int[np.ndarray, " up"]]
    extent: tuple[float, float, float, float]


def spread(count: int, most: int) -> list[int]:
    """At most `most` evenly spread indices below `count`, from the first to the last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int).tolist()


def even_cells(
    grid: Grid, axis: int, span: slice, shrink: float = 1.0
) -> tuple[Int[np.ndarray, " pixel"], tuple[float, float]]:
    """The cells under evenly spaced pixels across `span`, and the outer edges of the pixels."""
    centres, sizes = np.asarray(grid.coordinates[axis])[span], grid.cell_sizes(axis)[span]
    low, high = float(centres[0] - sizes[0] / 2), float(centres[-1] + sizes[-1] / 2)
    count = max(int(len(centres) * (1 + grid.is_stretched(axis)) / shrink), 2)
    places = low + (np.arange(count) + 0.5) * (high - low) / count
    return np.searchsorted((centres[1:] + centres[:-1]) / 2, places), (low, high)


class Views:
    """Each view stacks the truth and the prediction, and holds NaN in solids."""

    def __init__(self, grid: Grid, channels: int, steps: int, up: int | None = None) -> None:
        """`up` is the vertical axis of a site with buildings, whose plan is then shown first."""
        self.up = 2 if up is None else up
        self._wanted = {index + 1 for index in spread(steps, MOST_STEPS)}
        pixels = sum(math.prod(map(len, _plane(grid, axis, 1, up).cells)) for axis in range(3))
        self.shrink = max(math.sqrt(pixels * channels * len(self._wanted) / MOST_PIXELS), 1)
        normals = sorted((1, 2, 0), key=lambda axis: axis != up)
        self.planes = [_plane(grid, normal, self.shrink, up) for normal in normals]
        self.slices: dict[int, list[Float[np.ndarray, "2 channel across up"]]] = {}
        # Centred where an axis is periodic; else at its start, where the ground or the inlet is.
        x, y, z = (
            slice(start := max(size - BOX_SIDE, 0) // 2 * periodic, min(start + BOX_SIDE, size))
            for size, periodic in zip(grid.shape, grid.periodic, strict=True)
        )
        self.region: Region = x, y, z
        self.box: Float[np.ndarray, "2 channel x y z"] | None = None

    def add(self, moment: RolloutStep) -> None:
        if moment.step not in self._wanted or SURROGATE not in moment.errors:
            return
        assert moment.truth is not None
        pair = moment.truth, moment.predictions[SURROGATE]
        if moment.step == 1:
            self.box = _read(pair, moment.solids, self.region)
        self.slices[moment.step] = []
        for plane in self.planes:
            x, y, z = (
                slice(plane.cell, plane.cell + 1) if axis == plane.normal else slice(0, size)
                for axis, size in enumerate(moment.truth.grid.shape)
            )
            values = _read(pair, moment.solids, (x, y, z))
            values = values.transpose(0, 1, *(2 + axis for axis in (*plane.axes, plane.normal)))
            across, up = plane.cells
            self.slices[moment.step].append(values[..., 0][..., across[:, None], up])


def _plane(grid: Grid, normal: int, shrink: float, up: int | None) -> Plane:
    first, second = sorted({0, 1, 2} - {normal}, key=lambda axis: (axis == up, axis))
    (across, width), (upwards, height) = (
        even_cells(grid, axis, slice(None), shrink) for axis in (first, second)
    )
    index = int(grid.shape[normal] * (PLAN_HEIGHT if normal == up else 1 / 2))
    return Plane(normal, index, (first, second), (across, upwards), width + height)


def _read(pair: tuple[Frames, Frames], solids: Frames | None, region: Region) -> np.ndarray:
    values = np.stack([frames.read(0, region).numpy(force=True) for frames in pair])
    if solids is not None:
        values[:, :, solids.read(0, region)[0].numpy(force=True) >= 0.5] = np.nan
    return values
