"""Fourier modes of a periodic cube of side 2π, and the time stepping that its solvers share."""

import math
from collections.abc import Callable

import torch
from jaxtyping import Complex, Float
from torch import Tensor

from scalesplit.grid.grid import Grid

Spectrum = Complex[Tensor, "channel mode"]
Values = Float[Tensor, "channel x y z"]
SPACE = (1, 2, 3)
# The largest phase change in a step that `runge_kutta` carries without growth.
COURANT = 2.8


class Modes:
    """The modes with |k| < `cutoff` and k_z >= 0 of a grid of `points`³, as one flat list.

    They are a fraction of the full transform, so arithmetic on them costs next to nothing.
    Coefficients are amplitudes: they do not depend on the grid.
    """

    def __init__(
        self, points: int, cutoff: float, device: torch.device, dtype: torch.dtype = torch.float32
    ) -> None:
        self.points = points
        self.cutoff = cutoff
        reach = math.ceil(cutoff) - 1
        self.depth = reach + 1
        line = torch.arange(-reach, reach + 1, device=device)
        inside = line[:, None, None] ** 2 + line[:, None] ** 2 + line[reach:] ** 2 < cutoff**2
        self.integers = inside.nonzero().T.contiguous()
        self.integers[:2] -= reach
        self.squared = self.integers.square().sum(0).to(dtype)
        self.gradient = 1j * self.integers.to(dtype)
        self.inverse_laplacian = torch.where(self.squared > 0, -1 / self.squared, 0)
        self._padded_index = self._index(self.integers, points, self.depth)
        self._full_index = self._index(self.integers, points, points // 2 + 1)

    @staticmethod
    def _index(integers: Tensor, points: int, depth: int) -> Tensor:
        x, y, z = integers % points
        return (x * points + y) * depth + z

    def from_grid(self, values: Values) -> Spectrum:
        full = torch.fft.rfftn(values, dim=SPACE).flatten(1)
        return full.gather(1, self._full_index.expand(len(values), -1)) / self.points**3

    def to_grid(self, spectrum: Spectrum) -> Values:
        return self._synthesize(spectrum, self._padded_index, self.points)

    def low_pass(self, spectrum: Spectrum, points: int) -> Values:
        """The field on another grid, without the modes at or past that grid's Nyquist limit."""
        kept = 2 * self.integers.abs().amax(0) < points
        index = self._index(self.integers[:, kept], points, self.depth)
        return self._synthesize(spectrum[:, kept], index, points)

    def _synthesize(self, spectrum: Spectrum, index: Tensor, points: int) -> Values:
        box = spectrum.new_zeros(len(spectrum), points * points * self.depth)
        box.scatter_(1, index.expand_as(spectrum), spectrum)
        # The planes past `depth` are zero, so they join only for the last transform.
        planes = torch.fft.ifft2(
            box.view(-1, points, points, self.depth), dim=(1, 2), norm="forward"
        )
        return torch.fft.irfft(planes, n=points, norm="forward")

    def embed(self, spectrum: Spectrum, source: "Modes") -> Spectrum:
        """A field given on fewer modes, padded with zeros."""
        padded = spectrum.new_zeros(len(spectrum), len(self.squared))
        # Both lists are in lexicographic order, so the shared modes come in the same order.
        padded[:, self.squared < source.cutoff**2] = spectrum
        return padded

    def divergence(self, vector: Spectrum) -> Complex[Tensor, " mode"]:
        return (self.gradient * vector).sum(0)

    def tensor_divergence(self, diagonal: Spectrum, cyclic: Spectrum) -> Spectrum:
        """The divergence of a symmetric tensor, given as (xx, yy, zz) and (xy, yz, zx)."""
        gradient = self.gradient
        return gradient * diagonal + following(gradient) * cyclic + (gradient * cyclic).roll(1, 0)

    def solenoidal(self, vector: Spectrum) -> Spectrum:
        return vector - self.gradient * (self.divergence(vector) * self.inverse_laplacian)

    def mean_product(
        self, first: Spectrum, second: Spectrum, among: Tensor | slice = slice(None)
    ) -> Float[Tensor, ""]:
        """The volume mean of first · second, for fields given on the modes `among`."""
        # A mode with k_z > 0 also stands for its conjugate.
        count = 1 + (self.integers[2, among] > 0)
        return (count * (first.conj() * second).real).sum()

    def stable_steps(self, duration: float, speed: float) -> int:
        """The fewest steps that keep the shortest waves stable when they travel at `speed`."""
        return math.ceil(duration * speed * self.cutoff / COURANT)

    def random_solenoidal(self, envelope: Tensor, generator: torch.Generator) -> Spectrum:
        """A divergence-free field of unit mean square; the same draw on every device."""
        noise = torch.randn(3, *[self.points] * 3, generator=generator).to(self.squared)
        field = self.solenoidal(self.from_grid(noise)) * envelope
        return field / self.mean_product(field, field).sqrt()


def following(vector: Tensor) -> Tensor:
    """The components (y, z, x) of a vector (x, y, z)."""
    return vector.roll(-1, 0)


def runge_kutta(
    rate: Callable[[Tensor], Tensor], state: Tensor, duration: float, steps: int
) -> Tensor:
    """Integrate d(state)/dt = rate(state) by the classical fourth-order method."""
    step = duration / steps
    for _ in range(steps):
        slope = rate(state)
        result = state.add(slope, alpha=step / 6)
        for advance, weight in ((1 / 2, 1 / 3), (1 / 2, 1 / 3), (1, 1 / 6)):
            slope = rate(state.add(slope, alpha=advance * step))
            result.add_(slope, alpha=weight * step)
        state = result
    return state


def refinements(points: int, coarsest: int) -> list[int]:
    """Grids for a cheap spin-up: `coarsest`, doubled again and again, and last `points`."""
    grids = []
    while 1.4 * coarsest <= points:
        grids.append(coarsest)
        coarsest *= 2
    return [*grids, points]


def periodic_cube(size: int) -> Grid:
    spacing = 2 * math.pi / size
    return Grid.uniform((size, size, size), (spacing, spacing, spacing))
