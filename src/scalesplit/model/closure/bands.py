"""The modes of a grid, in bands whose statistics are alike.

A periodic axis has sines and cosines, and any other axis has cosines of its cells' numbers. Modes
share a band if they lie in one shell over the periodic axes, and in one bin along each other axis.
"""

import functools
import math

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from scalesplit.grid.grid import Grid
from scalesplit.grid.regions import Region, whole

# Frequencies are in waves along the trained grid. Modes below this one are remembered in time.
SLOW = 12.5
# The first shell is uniform along the periodic axes. The second holds waves that are longer than
# the trained grid, about which nothing is known.
FIRST_SHELLS, SHELL_GROWTH = (1e-3, 0.75, *np.arange(1.5, 17)), 1.06
FIRST_BINS, BIN_GROWTH = (0.25, 0.75, 1.75, 2.75, 3.75, 4.75, 6.25, 7.75, 9.75, SLOW), 1.25
# In cycles a cell: the highest frequency along an axis.
NYQUIST = 0.5


class Bands:
    """Numbered as on the `trained` grid, whatever the extent of `grid`.

    The last band holds the modes that lie above a cutoff, which the solver keeps empty.
    """

    def __init__(self, grid: Grid, trained: Grid, cutoffs: tuple[float, ...]) -> None:
        self.grid = grid
        self.periodic = [axis for axis in range(3) if trained.periodic[axis]]
        self.others = [axis for axis in range(3) if not trained.periodic[axis]]
        longest = max((trained.shape[axis] for axis in self.periodic), default=0)
        lengths = np.where(trained.periodic, longest, trained.shape)
        cycles = list(map(frequencies, grid.shape, trained.periodic))
        self.waves = [torch.from_numpy(own) for own in map(np.multiply, cycles, lengths)]
        self.empty = [torch.from_numpy(own) for own in map(np.greater, cycles, cutoffs)]
        farthest = NYQUIST * longest * math.sqrt(len(self.periodic))
        self.edges = [
            _edges(FIRST_SHELLS, SHELL_GROWTH, farthest),
            *(_edges(FIRST_BINS, BIN_GROWTH, NYQUIST * lengths[axis]) for axis in self.others),
        ]
        self.count = math.prod(map(len, self.edges)) + 1
        x, y, z = (int((waves < SLOW).sum()) for waves in self.waves)
        # The modes come in the order of their frequency, so the slow ones fill a corner.
        self.corner = whole((x, y, z))
        self._latest: tuple[Region, Tensor] | None = None

    @functools.cached_property
    def upper_edges(self) -> Float[Tensor, "band shell_and_bins"]:
        table = torch.stack(torch.meshgrid(*self.edges, indexing="ij"), -1).flatten(0, -2)
        return torch.cat([table, torch.full_like(table[:1], torch.inf)])

    @property
    def uniform(self) -> Bool[Tensor, " band"]:
        """Those that hold the means over the periodic axes."""
        return self.upper_edges[:, 0] == FIRST_SHELLS[0]

    @property
    def slow(self) -> Bool[Tensor, " band"]:
        return (self.upper_edges <= SLOW).all(1)

    @functools.cached_property
    def of_corner(self) -> Int[Tensor, " slow_mode"]:
        return self._numbered(self.corner)

    def of(self, region: Region) -> Int[Tensor, " mode"]:
        """The band of each mode in a box of modes."""
        latest = self._latest
        if latest is None or latest[0] != region:
            self._latest = latest = region, self._numbered(region)
        return latest[1]

    def _numbered(self, region: Region) -> Tensor:
        def along(values: list[Tensor], axis: int) -> Tensor:
            return values[axis][region[axis]].view([-1 if a == axis else 1 for a in range(3)])

        squares = sum((along(self.waves, axis) ** 2 for axis in self.periodic), torch.zeros(1))
        band = torch.bucketize(squares, self.edges[0][:-1] ** 2, right=True)
        for axis, edges in zip(self.others, self.edges[1:], strict=True):
            place = torch.bucketize(along(self.waves, axis), edges[:-1], right=True)
            band = band * len(edges) + place
        empty = along(self.empty, 0) | along(self.empty, 1) | along(self.empty, 2)
        return torch.where(empty, self.count - 1, band).flatten()


bands_of = functools.lru_cache(maxsize=4)(Bands)


def _edges(first: tuple[float, ...], growth: float, farthest: float) -> Tensor:
    """Upper edges, as many as reach past the farthest mode."""
    edges = list(first)
    while edges[-1] <= farthest:
        edges.append(edges[-1] * growth)
    return torch.tensor(edges[: np.searchsorted(edges, farthest, "right") + 1], dtype=torch.float64)


def frequencies(size: int, periodic: bool) -> Float[np.ndarray, " mode"]:
    """In cycles a cell."""
    modes = np.arange(size)
    return (modes + 1) // 2 / size if periodic else modes / 2 / size


@functools.lru_cache(maxsize=12)
def basis(size: int, periodic: bool) -> Float[np.ndarray, "mode cell"]:
    """Orthonormal, so that white noise stays white and sums of squares are kept."""
    cells = np.arange(size)
    angles = 2 * np.pi * np.outer(frequencies(size, periodic), cells + 0.5 * (not periodic))
    if periodic:
        angles[2::2] -= np.pi / 2
    rows = np.cos(angles)
    return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float32)
