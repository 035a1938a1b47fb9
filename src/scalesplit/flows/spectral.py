"""Fourier modes of a periodic box of cubes of side 2π, and the time stepping of its solvers."""

import math
from collections.abc import Callable

import torch
from jaxtyping import Complex, Float
from torch import Tensor

from scalesplit.grid.grid import Grid, Shape

Spectrum = Complex[Tensor, "channel mode"]
Values = Float[Tensor, "channel x y z"]
SPACE = (1, 2, 3)
CUBE: Shape = (1, 1, 1)
# The largest phase change in a step that `runge_kutta` carries without growth.
COURANT = 2.8


class Modes:
    """The modes with |k| < `cutoff` and k_z >= 0 of a periodic box, as one flat list.

    The box is `extent` cubes long along each axis, and a cube has `points`³. The modes are a
    fraction of the full transform, so arithmetic on them costs next to nothing. Coefficients are
    amplitudes: they do not depend on the grid.
    """

    def __init__(
        self,
        points: int,
        cutoff: float,
        device: torch.device,
        dtype: torch.dtype = torch.float32,
        extent: Shape = CUBE,
    ) -> None:
        self.points, self.cutoff, self.extent = points, cutoff, extent
        self.shape = scaled(extent, points)
        reach = [math.ceil(cutoff * length) - 1 for length in extent]
        self.depth = reach[2] + 1
        lowest = torch.tensor([-reach[0], -reach[1], 0], device=device)
        # Whole multiples of 1 / `common`, so that every grid agrees on which modes lie inside.
        common = math.lcm(*extent)
        x, y, z = (
            (torch.arange(int(first), last + 1, device=device) * (common // length)) ** 2
            for first, last, length in zip(lowest, reach, extent, strict=True)
        )
        squared = (x[:, None, None] + y[:, None] + z) / common**2
        self.integers = (squared < cutoff**2).nonzero().add_(lowest).T.contiguous()
        self._lengths = self.integers.new_tensor(extent)[:, None]
        wavenumbers = self.integers.to(dtype) / self._lengths
        self.squared = (self.integers * (common // self._lengths)).square().sum(0).to(dtype)
        self.squared /= common**2
        self.gradient = 1j * wavenumbers
        self.inverse_laplacian = torch.where(self.squared > 0, -1 / self.squared, 0)
        x, y, z = self.integers % (points * self._lengths)
        self._analysis_index = (x * self.shape[1] + y) * (self.shape[2] // 2 + 1) + z
        self._synthesis_index = self._plane_index(self.integers, points)

    def _plane_index(self, integers: Tensor, points: int) -> Tensor:
        x, y, z = integers % (points * self._lengths)
        width, depth, _ = scaled(self.extent, points)
        return (z * width + x) * depth + y

    def from_grid(self, values: Values) -> Spectrum:
        full = torch.fft.rfftn(values, dim=SPACE).flatten(1)
        kept = full.gather(1, self._analysis_index.expand(len(values), -1))
        return kept.mul_(self.points**-3 / math.prod(self.extent))

    def to_grid(self, spectrum: Spectrum) -> Values:
        return self._synthesize(spectrum, self._synthesis_index, self.points)

    def low_pass(self, spectrum: Spectrum, points: int) -> Values:
        """The field on another grid, without the modes at or past that grid's Nyquist limit."""
        kept = (2 * self.integers.abs() < points * self._lengths).all(0)
        index = self._plane_index(self.integers[:, kept], points)
        return self._synthesize(spectrum[:, kept], index, points)

    def _synthesize(self, spectrum: Spectrum, index: Tensor, points: int) -> Values:
        # Transforming contiguous planes of constant k_z, and only those that hold modes,
        # takes about half the time of `irfftn` on a CPU.
        *across, height = scaled(self.extent, points)
        planes = spectrum.new_zeros(len(spectrum), self.depth, *across)
        planes.flatten(1).scatter_(1, index.expand_as(spectrum), spectrum)
        planes = torch.fft.ifft2(planes, norm="forward")
        return torch.fft.irfft(planes.movedim(1, -1), n=height, norm="forward")

    def embed(self, spectrum: Spectrum, source: "Modes") -> Spectrum:
        """A field given on fewer modes, padded with zeros."""
        padded = spectrum.new_zeros(len(spectrum), len(self.squared))
        # Both lists are in lexicographic order, so the shared modes come in the same order.
        padded[:, self.squared.float() < source.cutoff**2] = spectrum
        return padded

    def divergence(self, vector: Spectrum) -> Complex[Tensor, " mode"]:
        return (self.gradient * vector).sum(0)

    def curl(self, vector: Spectrum) -> Spectrum:
        return torch.linalg.cross(self.gradient, vector, dim=0)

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
        noise = torch.randn(3, *self.shape, generator=generator).to(self.squared)
        field = self.solenoidal(self.from_grid(noise)) * envelope
        return field / self.mean_product(field, field).sqrt()


def following(vector: Tensor) -> Tensor:
    """The components (y, z, x) of a vector (x, y, z)."""
    return vector.roll(-1, 0)


def dot(first: Values, second: Values) -> Values:
    product = first[:1] * second[:1]
    return product.addcmul_(first[1], second[1]).addcmul_(first[2], second[2])


def cross(first: Values, second: Values) -> Values:
    """The cross product; unlike `torch.linalg.cross`, this is vectorized on a CPU."""
    product = torch.empty_like(first)
    for axis in range(3):
        torch.mul(first[axis - 2], second[axis - 1], out=product[axis])
        product[axis].addcmul_(first[axis - 1], second[axis - 2], value=-1)
    return product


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


def periodic_box(size: int, extent: Shape = CUBE) -> Grid:
    spacing = 2 * math.pi / size
    return Grid.uniform(scaled(extent, size), (spacing, spacing, spacing))


def scaled(extent: Shape, points: int) -> Shape:
    return extent[0] * points, extent[1] * points, extent[2] * points
