"""Random windows on examples, mirrored and rescaled, since similarity says what those become."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import avg_pool2d, grid_sample

from scalesplit.wind.pedestrian.features import MULTIPLE, describe, flatten_samples
from scalesplit.wind.pedestrian.learning.examples import Example
from scalesplit.wind.pedestrian.les.approach import UNIT_HEIGHT, log_profile
from scalesplit.wind.pedestrian.les.mesh import LEVELS
from scalesplit.wind.pedestrian.similarity import SAMPLES, fill_gaps, level_weights

# Windows have several sizes, in cells, so that the network cannot count on where a map ends. Each
# has its count in a batch, and its chance.
SIZES, COUNTS, CHANCES = ((112, 96), (176, 128)), (4, 2), (0.8, 0.2)
# The largest logarithm of the factor by which a site is enlarged or shrunk.
ZOOM = 0.22
# Windows centre on buildings, give or take this many cells.
JITTER = 10
# Describing a site is slow, so each view of it serves about so many windows.
USES = 8
# The weight of the open ground round a site, against its streets.
OPEN_WEIGHT = 0.15


class Windows(NamedTuple):
    street: Tensor
    site: Tensor
    statistics: Float[Tensor, "*batch 5 judged x y"]
    weight: Float[Tensor, "*batch 1 1 x y"]
    roughness: Tensor
    # From the network's levels to the judged ones.
    interpolation: Float[Tensor, "*batch judged level"]
    has_flow: Tensor


class Sampler:
    """Its examples must be all drafts or none."""

    def __init__(self, examples: Sequence[Example], seed: int, dtype: torch.dtype) -> None:
        self.examples, self.random, self.dtype = examples, np.random.default_rng(seed), dtype
        self.views: dict[int, tuple[Windows, np.ndarray]] = {}
        streets = np.sqrt([example.streets.sum() for example in examples])
        self.chances = streets / streets.sum()

    def draw(self) -> Windows:
        kind = self.random.choice(len(SIZES), p=CHANCES)
        chosen = self.random.choice(len(self.examples), COUNTS[kind], p=self.chances)
        parts = zip(*(self._window(index, SIZES[kind]) for index in chosen), strict=True)
        return Windows(*map(torch.stack, parts))

    def _window(self, index: int, size: tuple[int, int]) -> Windows:
        if index not in self.views or self.random.uniform() < 1 / USES:
            view = self._view(self.examples[index])
            self.views[index] = view, np.argwhere(view.street[0, ::2, ::2].bool().numpy())
        view, built = self.views[index]
        # Places are counted in the cells of `site`, which are two wide.
        whole, extent = np.array(view.site.shape[1:]), np.array(size) // 2
        spots = built if len(built) else whole[None] / 2
        # Where the buildings fit in the window, it holds them all.
        low, high = spots.min(axis=0), spots.max(axis=0)
        slack = np.maximum(high - low - 0.6 * extent, 0) / 2
        middle = (low + high) / 2 + self.random.uniform(-slack, slack)
        middle += self.random.normal(0, JITTER / 2, 2)
        start = np.clip(middle - extent / 2, 0, whole - extent).astype(int)

        def crop(maps: Tensor) -> Tensor:
            (x0, y0), (x1, y1) = maps.shape[-1] // whole[1] * np.stack([start, start + extent])
            return maps[..., x0:x1, y0:y1]

        return Windows._make([*map(crop, view[:4]), *view[4:]])

    def _view(self, example: Example) -> Windows:
        """The whole example at a random size, judged at its own level and at a random one."""
        random, cell = self.random, example.cell
        levels = [abs(example.levels - example.level).argmin(), random.choice(len(example.levels))]
        heights = example.levels[levels]
        zoom = float(np.exp(ZOOM * random.triangular(-1, 0, 1)))
        zoom = float(np.clip(zoom, LEVELS[0] / heights.min(), LEVELS[-1] / heights.max()))
        mirrored = random.uniform() < 0.5

        samples, places = flatten_samples(example.roofs), []
        for axis, count in enumerate(example.ground.shape):
            least = max(size[axis] for size in SIZES)
            cells = max(MULTIPLE * int(count * cell * zoom / MULTIPLE), least)
            # Where the new samples and cells lie on the example, in its cells.
            old = np.arange(SAMPLES * cells) - SAMPLES * cells / 2 + random.uniform(-4, 4)
            old = count / 2 + (-old if mirrored and axis else old) / (SAMPLES * cell * zoom)
            nearest = np.clip(old * SAMPLES, 0, SAMPLES * count - 1).astype(int)
            samples = samples.index_select(axis, torch.from_numpy(nearest))
            places.append(2 * old.reshape(-1, SAMPLES * cell).mean(axis=1) / count - 1)
        roughness = example.roughness * zoom
        street, site = describe(samples * zoom, roughness)

        grid = torch.from_numpy(np.stack(np.meshgrid(places[1], places[0]), axis=-1)).float()
        # Filled gaps make the statistics safe to interpolate next to a wall.
        known = np.nan_to_num(fill_gaps(example.statistics[:, levels], ~example.ground))
        weight = OPEN_WEIGHT * example.ground + (1 - OPEN_WEIGHT) * example.streets
        planes = torch.from_numpy(np.concatenate([*known, weight[None]], dtype=np.float32))
        planes = grid_sample(planes[None], grid[None], padding_mode="border", align_corners=False)
        statistics = planes[0, :-1].unflatten(0, (-1, len(levels)))
        unit = float(log_profile(UNIT_HEIGHT, example.roughness, UNIT_HEIGHT / zoom))
        factors = torch.tensor([unit, unit, unit, -unit if mirrored else unit, unit**2])
        cover = avg_pool2d(street[:1], cell)[0]
        inside = (grid.abs() < 1).all(dim=-1) & (cover < 0.5)
        heights = np.clip(heights * zoom, LEVELS[0], LEVELS[-1])
        return Windows(
            street.to(self.dtype),
            site.to(self.dtype),
            statistics * factors[:, None, None, None],
            (planes[0, -1] * inside)[None, None],
            torch.tensor(roughness),
            torch.from_numpy(np.stack([level_weights(height, 1) for height in heights])),
            torch.tensor(float(example.has_flow)),
        )
