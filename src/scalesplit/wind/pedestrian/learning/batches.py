"""Random windows on examples, mirrored and rescaled, since similarity says what those become."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import grid_sample

from scalesplit.wind.pedestrian.features import describe, flatten_samples
from scalesplit.wind.pedestrian.learning.examples import Example
from scalesplit.wind.pedestrian.les.approach import UNIT_HEIGHT, log_profile
from scalesplit.wind.pedestrian.les.mesh import LEVELS
from scalesplit.wind.pedestrian.similarity import SAMPLES, level_weights

WINDOW = (112, 88)
# The largest logarithm of the factor by which a site is enlarged or shrunk.
ZOOM = 0.22
# Windows centre on buildings, give or take this many cells.
JITTER = 14
# Each window is judged at this many of its example's levels.
JUDGED_LEVELS = 2
# Making a window costs a third as much as learning from it, so recent ones are used again.
REMEMBERED = 300
# The weight of the open ground round a site, against its streets.
OPEN_WEIGHT = 0.25


class Windows(NamedTuple):
    street: Tensor
    site: Tensor
    roughness: Tensor
    # From the network's levels to the judged ones.
    interpolation: Float[Tensor, "*batch judged level"]
    statistics: Float[Tensor, "*batch 5 judged x y"]
    weight: Float[Tensor, "*batch 1 1 x y"]
    has_flow: Tensor


class Sampler:
    def __init__(self, examples: Sequence[Example], seed: int) -> None:
        self.examples, self.random = examples, np.random.default_rng(seed)
        self.built = [np.argwhere(example.roofs.any(axis=(2, 3))) for example in examples]
        self.samples = [flatten_samples(example.roofs) for example in examples]
        self.weights = [
            (OPEN_WEIGHT * example.ground + (1 - OPEN_WEIGHT) * example.streets).astype(np.float32)
            for example in examples
        ]
        streets = np.sqrt([example.streets.sum() for example in examples])
        self.recent: deque[Windows] = deque(maxlen=REMEMBERED)
        self.chances = streets / streets.sum()

    def draw(self, count: int) -> Windows:
        """One new window, and the others from among the recent ones."""
        self.recent.append(self._window(self.random.choice(len(self.examples), p=self.chances)))
        places = [-1, *self.random.integers(len(self.recent), size=count - 1)]
        parts = zip(*(self.recent[place] for place in places), strict=True)
        return Windows(*map(torch.stack, parts))

    def _window(self, index: int) -> Windows:
        example, random = self.examples[index], self.random
        levels = random.choice(len(example.levels), JUDGED_LEVELS)
        heights = example.levels[levels]
        zoom = float(np.exp(ZOOM * random.triangular(-1, 0, 1)))
        zoom = float(np.clip(zoom, LEVELS[0] / heights.min(), LEVELS[-1] / heights.max()))
        mirrored = random.uniform() < 0.5
        middle = random.choice(self.built[index]) + random.normal(0, JITTER, 2)

        samples, crops, places = self.samples[index], [], []
        for axis, (count, size) in enumerate(zip(example.roofs.shape, WINDOW, strict=False)):
            cells = max(2 * int(count * zoom / 2), size)
            # Where the new samples and cells lie on the example, in its cells.
            old = (np.arange(SAMPLES * cells) + 0.5 + random.uniform(-2, 2)) / (SAMPLES * zoom)
            old = count - old if mirrored and axis else old
            nearest = np.clip(old * SAMPLES, 0, SAMPLES * count - 1).astype(int)
            samples = samples.index_select(axis, torch.from_numpy(nearest))
            centres = old.reshape(-1, SAMPLES).mean(axis=1)
            start = int(np.clip(abs(centres - middle[axis]).argmin() - size // 2, 0, cells - size))
            crops.append((start // 2, (start + size) // 2))
            places.append(2 * centres[2 * crops[-1][0] : 2 * crops[-1][1]] / count - 1)
        roughness = example.roughness * zoom
        street, site = describe(samples, roughness)
        (x0, x1), (y0, y1) = crops
        street, site = street[:, 2 * x0 : 2 * x1, 2 * y0 : 2 * y1], site[:, x0:x1, y0:y1]

        grid = torch.from_numpy(np.stack(np.meshgrid(places[1], places[0]), axis=-1)).float()
        known, weight = example.filled[:, levels], self.weights[index]
        planes = torch.from_numpy(np.concatenate([known.reshape(-1, *weight.shape), weight[None]]))
        planes = grid_sample(planes[None], grid[None], padding_mode="border", align_corners=False)
        statistics = planes[0, :-1].unflatten(0, (-1, JUDGED_LEVELS))
        unit = float(log_profile(UNIT_HEIGHT, example.roughness, UNIT_HEIGHT / zoom))
        factors = torch.tensor([unit, unit, unit, -unit if mirrored else unit, unit**2])
        inside = (grid.abs() < 1).all(dim=-1) & (street[0] < 0.5)
        heights = np.clip(heights * zoom, LEVELS[0], LEVELS[-1])
        return Windows(
            street.clone(),
            site.clone(),
            torch.tensor(roughness),
            torch.from_numpy(np.stack([level_weights(height, 1) for height in heights])),
            statistics * factors[:, None, None, None],
            (planes[0, -1] * inside)[None, None],
            torch.tensor(float(example.has_flow)),
        )
