"""Random districts under a west wind. A district's number fixes everything about it."""

import itertools
from dataclasses import dataclass

import numpy as np
import shapely
from numpy.random import Generator
from shapely import Polygon

from scalesplit.wind.pedestrian.learning import buildings
from scalesplit.wind.pedestrian.learning.buildings import FAR, Buildings, centre, place, rectangle
from scalesplit.wind.pedestrian.similarity import SAMPLES, TALLEST
from scalesplit.wind.pedestrian.site import HeightMap

# Everything is drawn in cells. This size, in metres, puts 1.5 m at the usual level.
RESOLUTION = 2.5
LOWEST = 1.2
KIND_WEIGHTS = np.array([3, 3, 2, 1.5, 1.5, 1, 1]) * 0.3


@dataclass(frozen=True)
class District:
    site: HeightMap
    roughness: float
    # The same map with a new or moved tower, if that was asked for.
    changed: HeightMap | None = None


def draw_district(number: int, *, with_change: bool = False) -> District:
    random = np.random.default_rng([number, 1])
    smooth = random.uniform() < 0.12
    roughness = _log_uniform(random, *((5e-5, 0.004) if smooth else (0.004, 0.8))) * RESOLUTION
    extent = random.uniform(45, 95, 2)
    if (scale := random.uniform()) < 0.12:
        extent = random.uniform((130, 70), (200, 130))
    elif scale < 0.24 and not with_change:
        extent = random.uniform(12, 45, 2)
    height = _log_uniform(random, 3, 15)
    turn = random.uniform(0, 360) if random.uniform() < 0.8 else 90.0 * random.integers(4)

    plan = _array if random.uniform() < 0.25 else _quarter
    # A small site is turned whole; a larger one is cut from a turned street plan.
    outline = place(rectangle(*extent), np.zeros(2), -turn * (extent.prod() > 3600))
    before = plan(outline, height, random) or [(outline, height)]
    spots = [centre(shape) for shape, _ in before if not shape.is_empty]
    for _ in range(random.choice(4, p=[0.5, 0.3, 0.12, 0.08])):
        tall = min(height + _log_uniform(random, 6, 45), TALLEST)
        before += buildings.tower(random.choice(spots), tall, random)
    versions = [before]
    if with_change:
        [(shape, tall)] = buildings.tower(np.zeros(2), height + random.uniform(12, 28), random)
        new, old = ([(place(shape, spot), tall)] for spot in _two_spots(spots, random))
        versions = [before + old * (random.uniform() < 0.5), before + new]
    turned = [
        [(place(shape, np.zeros(2), turn), top) for shape, top in version if shape.area > 2]
        for version in versions
    ]
    sites = _rasterize(turned, random)
    return District(sites[0], roughness, *sites[1:])


def _two_spots(spots: list[np.ndarray], random: Generator) -> tuple[np.ndarray, np.ndarray]:
    first, angle = random.choice(spots), random.uniform(0, 2 * np.pi)
    return first, first + random.uniform(12, 30) * np.array([np.cos(angle), np.sin(angle)])


def _array(outline: Polygon, height: float, random: Generator) -> Buildings:
    """Like buildings in rows, in line or staggered, with a few missing."""
    size = random.uniform(6, 14) * np.array([1, random.choice([1, random.uniform(1, 3)])])
    pitch = size + _log_uniform(random, 4, 16) * random.uniform(0.85, 1.15, 2)
    shape = (
        rectangle(*size)
        if random.uniform() < 0.75
        else buildings.footprint(size[0], size[1], random)
    )
    stagger, spread = random.choice([0, 0, 0.5]), random.choice([0, 0.1, 0.35])
    origin, height = random.uniform(size=2), max(height, random.uniform(3, 10))
    found = []
    for row, column in itertools.product(range(-12, 13), repeat=2):
        at = (origin + np.array([row, column + stagger * row])) * pitch
        if shapely.contains_xy(outline, *at) and random.uniform() > 0.08:
            found.append((place(shape, at), height * random.lognormal(0, spread)))
    return found


def _quarter(outline: Polygon, height: float, random: Generator) -> Buildings:
    """Lots between straight or crooked streets, each with a building of some kind or none."""
    longest, street = random.uniform(24, 56), _log_uniform(random, 3, 12)
    crookedness, vacancy = random.choice([0, 0, 8, 20]), random.choice([0, 0.1, 0.2, 0.45])
    shares, spread = random.dirichlet(KIND_WEIGHTS), random.uniform(0.05, 0.45)
    found, pending = [], [outline.envelope.buffer(street / 2, join_style="mitre")]
    while pending:
        lot = pending.pop()
        size = buildings.size(lot)
        if size.max() > longest:
            turn = 90 * size.argmax() + random.normal(0, crookedness)
            at = centre(lot) + size * random.uniform(-0.15, 0.15, 2)
            half = place(shapely.box(0, -FAR, FAR, FAR), at, turn)
            pending += [part for part in (lot & half, lot - half) if part.area > 1]
            continue
        lot = lot.buffer(-street * random.uniform(0.35, 0.65), join_style="mitre")
        if lot.area > 25 and outline.contains(lot.centroid) and random.uniform() >= vacancy:
            kind = buildings.KINDS[random.choice(len(shares), p=shares)]
            found += kind(lot, height * random.lognormal(0, spread), random)
    return found


def _rasterize(versions: list[Buildings], random: Generator) -> list[HeightMap]:
    """Maps of one extent, with about as much open ground as the solver needs anyway."""
    shapes, tops = zip(*itertools.chain(*versions), strict=True)
    tallest, least = min(max(tops), TALLEST), 80 if random.uniform() < 0.15 else 32
    room = np.maximum(tallest * np.array([[2.5, 2], [3, 2]]), [[least, least], [least + 16, least]])
    bounds = shapely.total_bounds(shapes).reshape(2, 2)
    low = bounds[0] - room[0] - random.uniform(size=2)
    # An even count of cells puts the map's middle on a corner of the solver's cells.
    counts = 2 * SAMPLES * ((bounds[1] + room[1] - low) // 2).astype(int)
    x, y = (low[axis] + (np.arange(counts[axis]) + 0.5) / SAMPLES for axis in range(2))
    sites = []
    for version in versions:
        heights = np.zeros((len(y), len(x)))
        for shape, top in version:
            columns = slice(*np.searchsorted(x, shape.bounds[::2]))
            rows = slice(*np.searchsorted(y, shape.bounds[1::2]))
            inside = shapely.contains_xy(shape, x[columns], y[rows, None])
            window = heights[rows, columns]
            np.maximum(window, inside * np.clip(top, LOWEST, TALLEST), out=window)
        sites.append(HeightMap(heights * RESOLUTION, RESOLUTION / SAMPLES))
    return sites


def _log_uniform(random: Generator, low: float, high: float) -> float:
    return float(np.exp(random.uniform(np.log(low), np.log(high))))
