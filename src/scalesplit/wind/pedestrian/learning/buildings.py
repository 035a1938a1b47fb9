"""Random buildings for one lot, in cells. Each kind returns footprints with their heights."""

from collections.abc import Callable

import numpy as np
import shapely
from numpy.random import Generator
from shapely import Polygon, affinity

Buildings = list[tuple[Polygon, float]]
FAR = 1000.0


def rectangle(width: float, depth: float) -> Polygon:
    return shapely.box(-width / 2, -depth / 2, width / 2, depth / 2)


def place(shape: Polygon, at: np.ndarray, turn: float = 0.0) -> Polygon:
    return affinity.translate(affinity.rotate(shape, turn, origin=(0, 0)), *at)


def centre(shape: Polygon) -> np.ndarray:
    return shapely.get_coordinates(shape.centroid)[0]


def size(shape: Polygon) -> np.ndarray:
    return np.subtract(shape.bounds[2:], shape.bounds[:2])


def footprint(width: float, depth: float, random: Generator) -> Polygon:
    """A rectangle, or an ellipse, polygon, L, U or cross within one."""
    whole, kind = rectangle(width, depth), random.uniform()
    if kind < 0.55:
        return whole
    if kind < 0.72:
        angles = np.linspace(0, 2 * np.pi, random.choice([3, 5, 6, 8, 32, 32]), endpoint=False)
        return Polygon(np.c_[width * np.cos(angles), depth * np.sin(angles)] * 0.55)
    notches = [[(1, 1)], [(0, 1)], [(0, 1), (0, -1)], [(1, 1), (1, -1), (-1, 1), (-1, -1)]]
    chosen = notches[random.integers(len(notches))]
    for x, y in np.multiply(chosen, random.choice([-1, 1], 2)):
        notch = rectangle(width * (0.6 if x else 0.4), depth * (1.1 if len(chosen) == 1 else 0.6))
        whole -= place(notch, np.array([x * width, y * depth]) / 2)
    return whole


def tower(at: np.ndarray, height: float, random: Generator) -> Buildings:
    width = random.uniform(6, 13) + 0.08 * height
    shape = footprint(width, width * random.uniform(0.7, 1.8), random)
    return [(place(shape, at, random.choice([0, 90, random.uniform(0, 180)])), height)]


def block(lot: Polygon, height: float, random: Generator) -> Buildings:
    """The whole lot, at times with a set-back storey."""
    upper = lot.buffer(-random.uniform(1.5, 4), join_style="mitre")
    return [(lot, height)] + [(upper, height * 1.3)] * (random.uniform() < 0.25)


def parcels(lot: Polygon, height: float, random: Generator) -> Buildings:
    """Adjoining houses of unequal height."""
    left, bottom, right, top = lot.bounds
    xs = np.linspace(left, right, 1 + max(round((right - left) / random.uniform(6, 12)), 1))
    ys = np.linspace(bottom, top, 1 + max(round((top - bottom) / random.uniform(6, 12)), 1))
    boxes = shapely.box(xs[:-1, None], ys[:-1], xs[1:, None], ys[1:]).ravel()
    return [(lot & box, height * random.uniform(0.6, 1.35)) for box in boxes]


def courtyard(lot: Polygon, height: float, random: Generator) -> Buildings:
    """A perimeter block, closed or with a gateway."""
    ring = lot - lot.buffer(-random.uniform(4, 7), join_style="mitre")
    if random.uniform() < 0.5:
        gateway = shapely.box(0, 0, FAR, random.uniform(2, 9))
        ring -= place(gateway, centre(lot), 90 * int(random.integers(4)))
    return parcels(ring, height, random) if random.uniform() < 0.4 else [(ring, height)]


def passage(lot: Polygon, height: float, random: Generator) -> Buildings:
    """A block that an alley cuts in two."""
    alley = rectangle(FAR, random.uniform(1.2, 5))
    turn = random.choice([0, 90, random.uniform(0, 180)])
    return [(lot - place(alley, centre(lot), turn), height)]


def slabs(lot: Polygon, height: float, random: Generator) -> Buildings:
    """Parallel rows with canyons between them, at times under pitched roofs."""
    depth, turn = random.uniform(4, 8), 90 * int(random.integers(2))
    pitch = depth + random.uniform(4, 14)
    ridge = random.uniform(1, 2) * (height < 8 and random.uniform() < 0.5)
    return [
        (
            lot & place(place(rectangle(FAR, depth * share), np.array([0, y])), centre(lot), turn),
            height + ridge * (1 - share),
        )
        for y in pitch * (np.arange(-4, 4) + random.uniform())
        for share in np.linspace(1, 0.2, 5 if ridge else 1)
    ]


def houses(lot: Polygon, height: float, random: Generator) -> Buildings:
    """Small detached buildings."""
    width = random.uniform(4, 7)
    pitch = width + random.uniform(2, 6)
    left, bottom, right, top = lot.bounds
    return [
        (
            lot & place(rectangle(*width * random.uniform(0.8, 1.3, 2)), np.array([x, y])),
            min(height, 5) * random.uniform(0.7, 1.2),
        )
        for x in np.arange(left + width / 2, right - width / 3, pitch)
        for y in np.arange(bottom + width / 2, top - width / 3, pitch)
    ]


def detached(lot: Polygon, height: float, random: Generator) -> Buildings:
    """One building that stands free, at times turned."""
    width, depth = np.maximum(size(lot) * random.uniform(0.5, 1, 2), 5)
    turn = random.uniform(0, 180) * (random.uniform() < 0.3)
    return [(place(footprint(width, depth, random), centre(lot), turn), height)]


KINDS: tuple[Callable[[Polygon, float, Generator], Buildings], ...] = (
    block,
    detached,
    courtyard,
    slabs,
    parcels,
    passage,
    houses,
)
