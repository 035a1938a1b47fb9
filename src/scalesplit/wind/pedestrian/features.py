"""What the network is told about a turned site: its roofs, and how they shelter each place."""

import math
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import max_pool2d, pad

from scalesplit.wind.pedestrian.les.approach import UNIT_HEIGHT, log_profile
from scalesplit.wind.pedestrian.similarity import SAMPLES

Plan = Float[Tensor, "x y"]
Plans = Float[Tensor, "channel x y"]

# The network halves the map three times.
MULTIPLE = 8
# The ways in which shadows fall, as steps in x and y. The wind blows along the first.
SIDES = ((1, 0), (-1, 0), (0, 1), (0, -1))
DIAGONALS = ((1, 1), (1, -1), (-1, 1), (-1, -1))
WAYS = (*SIDES, *DIAGONALS, (2, 1), (2, -1))
# Past this many cells plus so many of its heights, a building leaves the approach flow alone.
REACH, REACH_PER_HEIGHT, FADE = 50.0, 10.0, 30.0
STREET_CHANNELS = 4
SITE_CHANNELS = 3 * len(WAYS) + 18
# The channel that takes each one's place when the site is mirrored across the wind.
SITE_TWINS = [3 * WAYS.index((x, -y)) + part for x, y in WAYS for part in range(3)]
SITE_TWINS += range(len(SITE_TWINS), SITE_CHANNELS)


class Features(NamedTuple):
    """`street` has the lattice's cells, and `site` cells twice as wide.

    The last channel of `street` fades from 1 near buildings to 0 in the undisturbed wind.
    """

    street: Plans
    site: Plans


def flatten_samples(roofs: Float[np.ndarray, "x y sample sample"]) -> Plan:
    return torch.from_numpy(roofs.swapaxes(1, 2).reshape(SAMPLES * len(roofs), -1))


def describe(samples: Plan, roughness: float) -> Features:
    """Lengths are in cells. Open ground is added after the map, up to a multiple of MULTIPLE."""
    extra = [-count % (MULTIPLE * SAMPLES) for count in samples.shape]
    samples = pad(samples, (0, extra[1], 0, extra[0]))[None]
    cover, roofs = _pool(samples.sign(), SAMPLES), _pool(samples, SAMPLES)
    fine = [cover, _squash(roofs), (roofs / 4).clamp(max=1)]
    cover, height, top = _pool(cover, 2), _pool(roofs, 2), max_pool2d(roofs, 2)

    # Steep and shallow shadows of the roofs, and the nearness of a wall, along each way.
    casters = torch.cat([height, height, cover])
    shadows = [_cast(casters, way, (1.0, 0.25, 1 / 20)) for way in WAYS]
    channels = [part for shadow in shadows for part in (_squash(shadow[:2]), shadow[2:])]
    # A facade that rises above the shelter upwind brings fast air down to the street.
    shelter = _cast(torch.cat([height, height]), WAYS[0], (0.3, 0.08))
    exposed = (height - pad(shelter, (0, 0, 2, 0))[:, :-2]).clamp(min=0)
    reach = (top > 0) * (REACH + REACH_PER_HEIGHT * top)
    cones = torch.cat([exposed, exposed[:1], top, cover, reach])
    for way in SIDES + DIAGONALS:
        cones = _cast(cones, way, (1.2, 0.5, 0.4, 0.5, 1 / 24, 1.0))
    channels += [_squash(torch.cat([shelter, exposed, cones[:4]])), cones[3:4] / 24, cones[4:5]]
    built = torch.cat([cover, height / 8, exposed[:1] / 2])
    channels += [_upwind_mean(built, length) for length in (16, 80)]
    terrain = float(log_profile(1, roughness, UNIT_HEIGHT))
    channels += [torch.full_like(cover, 4 * (terrain - 0.6)), height / 16]

    influence = (cones[5:] / FADE).clamp(max=1).repeat_interleave(2, 1).repeat_interleave(2, 2)
    return Features(torch.cat([*fine, influence]), torch.cat(channels))


def _pool(plans: Plans, size: int) -> Plans:
    """Means over squares. For one channel this is several times as fast as `avg_pool2d`."""
    rows = plans.unflatten(1, (-1, size)).sum(2)
    return rows.unflatten(2, (-1, size)) @ torch.full((size,), 1 / size**2)


def _squash(heights: Tensor) -> Tensor:
    return (heights / 3).log1p()


def _cast(plans: Plans, way: tuple[int, int], slopes: tuple[float, ...]) -> Plans:
    """The top of the shadow that falls along `way` at each plan's slope, in doubling strides."""
    plans = plans.clone()
    fall = 2 * math.hypot(*way) * torch.tensor(slopes)[:, None, None]
    longest, stride = float((plans.amax((1, 2), keepdim=True) / fall).max()), 1
    while stride <= longest:
        (to_x, from_x), (to_y, from_y) = (_shift(stride * step) for step in way)
        target = plans[:, to_x, to_y]
        torch.maximum(target, plans[:, from_x, from_y] - stride * fall, out=target)
        stride *= 2
    return plans


def _shift(steps: int) -> tuple[slice, slice]:
    late, early = slice(abs(steps), None), slice(-abs(steps) or None)
    return (late, early) if steps > 0 else (early, late)


def _upwind_mean(plans: Plans, length: float) -> Plans:
    """A mean over about `length` cells upwind, and a quarter of that to either side."""
    x, y = (2 * (torch.arange(count)[:, None] - torch.arange(count)) for count in plans.shape[1:])
    along = torch.exp(-(x.abs() / length).clamp(max=20)) * (x >= 0) * 2 / length
    across = torch.exp(-(4 * y.abs() / length).clamp(max=20)) * 4 / length
    return 2 * along @ plans @ across
