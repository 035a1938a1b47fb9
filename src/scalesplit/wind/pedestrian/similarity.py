"""Turning and scaling a site, so that the wind blows along +x and lengths are counted in cells.

Neutral wind round sharp buildings looks the same at any speed and size, so none of this is learned.
"""

import math

import numpy as np
import torch
from jaxtyping import Bool, Float
from scipy import ndimage

from scalesplit.errors import ScaleSplitError
from scalesplit.wind.pedestrian.les.approach import UNIT_HEIGHT, log_profile
from scalesplit.wind.pedestrian.les.mesh import LEVELS
from scalesplit.wind.pedestrian.site import HeightMap

# The height of interest in cells: as a rule, and at most while small buildings stay resolved.
USUAL_LEVEL, FINE_LEVEL = 0.6, 0.85
# Cells across the typical building: as a rule, and where that would be too fine.
USUAL_WIDTH, COARSE_WIDTH = 8, 5
TALLEST = 48
# The cell is the usual one times a power of this, so that most changes to a site leave it alone.
CELL_STEP = 2**0.25
STEPS = (-7, 4)
# The map is sampled this many times along each side of a cell.
SAMPLES = 4
# Open ground that is always kept round the buildings, in cells.
MARGIN = 24


def typical_width(site: HeightMap) -> float:
    """The side of a square whose points lie as deep inside it as the footprints' do on average."""
    built = np.pad(site.heights > 0, 1)
    if not built.any():
        return math.inf
    return 6 * (float(ndimage.distance_transform_edt(built)[built].mean()) - 0.4) * site.cell


def choose_resolution(site: HeightMap, height: float) -> float:
    """The cell in metres for the wind at `height`: finer for small buildings, coarser for tall."""
    usual, width = height / USUAL_LEVEL, typical_width(site)
    cell = min(usual, max(width / USUAL_WIDTH, min(height / FINE_LEVEL, width / COARSE_WIDTH)))
    steps = round(math.log(cell / usual, CELL_STEP))
    if tallest := float(site.heights.max()):
        steps = max(steps, math.ceil(math.log(tallest / TALLEST / usual, CELL_STEP) - 1e-6))
    return usual * CELL_STEP ** min(max(steps, STEPS[0]), STEPS[1])


def level_weights(height: float, resolution: float) -> Float[np.ndarray, " level"]:
    """The share of each of `LEVELS` in a value at `height`, linear in the height's logarithm."""
    level = height / resolution
    if not LEVELS[0] <= level <= LEVELS[-1]:
        raise ScaleSplitError(
            f"Cells of {resolution:.3g} m give the wind from {LEVELS[0] * resolution:.3g} m to "
            f"{LEVELS[-1] * resolution:.3g} m above the ground, not at {height:.3g} m."
        )
    place = np.interp(math.log(level), np.log(LEVELS), np.arange(len(LEVELS)))
    return np.maximum(1 - np.abs(place - np.arange(len(LEVELS))), 0).astype(np.float32)


def unit_ratio(resolution: float, roughness: float, reference_height: float) -> float:
    """The solver's unit of speed over the approach speed at the reference height."""
    return float(log_profile(UNIT_HEIGHT * resolution, roughness, reference_height))


def open_ground(roofs: Float[np.ndarray, "x y sample sample"]) -> Bool[np.ndarray, "x y"]:
    """The cells that are mostly air at the ground."""
    built = sum(roofs[:, :, x, y] > 0 for x, y in np.ndindex(SAMPLES, SAMPLES))
    return np.less(built, SAMPLES**2 / 2)


def fill_gaps(fields: Float[np.ndarray, "*field x y"], gaps: Bool[np.ndarray, "x y"]) -> np.ndarray:
    """Give each gap the values of the nearest cell that is none."""
    x, y = ndimage.distance_transform_edt(gaps, return_distances=False, return_indices=True)
    return np.ascontiguousarray(fields[..., x, y], np.float32)


class TurnedSite:
    """A site on a lattice whose first axis runs downwind. It covers the map and a margin."""

    def __init__(self, site: HeightMap, direction: float, resolution: float) -> None:
        self.site = site
        angle = math.radians(direction % 360)
        sine, cosine = round(math.sin(angle), 12), round(math.cos(angle), 12)
        # Steps along the lattice's axes, as (row, column) of the map.
        self.steps = np.array([[-cosine, -sine], [-sine, cosine]]) * resolution / site.cell
        # The lattice hinges on the map's middle, so that it does not move when buildings do.
        self.middle = np.array(site.heights.shape) // 2
        corners = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) * site.heights.shape - self.middle
        reach = np.linalg.solve(self.steps, corners.T).round(6)
        self.first = np.floor(reach.min(axis=1))
        shape = (np.ceil(reach.max(axis=1)) - self.first).astype(int)

        # A small nudge decides samples on the edge between two cells in the same way everywhere.
        start = self.steps @ (self.first + 0.5 / SAMPLES + 1e-4) + self.middle - 0.5
        samples = ndimage.affine_transform(
            site.heights,
            self.steps / SAMPLES,
            start,
            SAMPLES * shape,
            order=0,
            mode="grid-constant",
        )
        roofs = samples.reshape(shape[0], SAMPLES, shape[1], SAMPLES) / np.float32(resolution)
        padding = [(0, 0), (0, 0)]
        if roofs.any():
            for axis, count in enumerate(shape):
                built = np.flatnonzero(roofs.any(axis=(2 - 2 * axis, 1, 3)))
                padding[axis] = max(MARGIN - built[0], 0), max(MARGIN + built[-1] + 1 - count, 0)
        self.roofs = np.pad(roofs, (padding[0], (0, 0), padding[1], (0, 0))).swapaxes(1, 2)
        self.first -= [before for before, _ in padding]

    def turn(self, maps: Float[np.ndarray, "field y x"]) -> Float[np.ndarray, "field x y"]:
        """Values on the lattice, from the site's own cells. They are NaN outside its map."""
        start = self.steps @ (self.first + 0.5) + self.middle - 0.5
        shape = self.roofs.shape[:2]
        return np.stack(
            [
                ndimage.affine_transform(plan, self.steps, start, shape, order=1, cval=np.nan)
                for plan in maps
            ]
        )

    def restore(self, fields: Float[np.ndarray, "field x y"]) -> Float[np.ndarray, "field y x"]:
        """Values on the site's own cells. Beside a wall, the nearest open cell stands in."""
        filled = torch.from_numpy(fill_gaps(fields, ~open_ground(self.roofs)))
        rows, columns = (
            np.arange(count) + 0.5 - middle
            for count, middle in zip(self.site.heights.shape, self.middle, strict=True)
        )
        # Torch counts places from -1 to 1, and names the last axis first.
        scale = 2 / np.array(self.roofs.shape[:2])
        per_row, per_column = np.linalg.inv(self.steps).T * scale
        down = (rows[:, None] * per_row - self.first * scale - 1)[:, ::-1].astype(np.float32)
        along = (columns[:, None] * per_column)[:, ::-1].astype(np.float32)
        places = torch.from_numpy(down[:, None] + along)
        values = torch.nn.functional.grid_sample(
            filled[None], places[None], padding_mode="border", align_corners=False
        )
        return np.where(self.site.heights > 0, np.float32(np.nan), values[0].numpy())
