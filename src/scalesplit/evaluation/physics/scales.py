"""How a vector field's energy is spread over scales: spectra and structure functions."""

import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from scalesplit.evaluation.errors import fluid_in
from scalesplit.evaluation.physics.gradients import BLOCK_CELLS, cell_volumes
from scalesplit.grid.grid import AXES, Grid
from scalesplit.grid.regions import blocks
from scalesplit.model.frames import Frames

# One component, its transform and the transform's workspace.
SHELL_COPIES = 4
SHELLS = "shells"
ORDERS = (2, 3, 4)
CPU = torch.device("cpu")


class Spectrum(NamedTuple):
    """`energy` sums to half the mean square when multiplied by the step of `wavenumbers`."""

    wavenumbers: Float[np.ndarray, " k"]
    energy: Float[np.ndarray, " k"]


class StructureFunctions(NamedTuple):
    separations: Float[np.ndarray, " r"]
    moments: Float[np.ndarray, "order r"]


def even_axes(grid: Grid) -> list[int]:
    """The axes along which a wavenumber or a separation means the same everywhere."""
    return [axis for axis in range(3) if not grid.is_stretched(axis) and grid.shape[axis] >= 4]


def shell_bytes(grid: Grid, dtype: torch.dtype, has_solids: bool) -> int:
    """The memory that sums over shells need; 0 for a domain that has no shells."""
    suits = all(grid.periodic) and len(even_axes(grid)) == 3 and not has_solids
    return SHELL_COPIES * dtype.itemsize * math.prod(grid.shape) * suits


def spectra(
    frames: Frames, channels: slice, solids: Frames | None, uses_shells: bool
) -> dict[str, Spectrum]:
    """By SHELLS, or by the name of each axis that has one."""
    if uses_shells:
        return {SHELLS: shell_spectrum(frames, channels)}
    axes = even_axes(frames.grid)
    return {AXES[axis]: line_spectrum(frames, channels, solids, axis) for axis in axes}


def shell_spectrum(frames: Frames, channels: slice) -> Spectrum:
    """Sums over spherical shells, for a periodic box of even spacing whose sides may differ."""
    grid = frames.grid
    step = 2 * math.pi / np.multiply(grid.shape, grid.spacing).min()
    count = round(math.hypot(*(axis.abs().max() for axis in _wavenumbers(grid))) / step) + 2
    energy = torch.zeros(count, dtype=torch.float64)
    planes = max(BLOCK_CELLS // math.prod(grid.shape[1:]), 1)
    for channel in range(channels.start, channels.stop):
        values = torch.empty(grid.shape, dtype=frames.dtype)
        for region in blocks(grid.shape, BLOCK_CELLS):
            values[region] = frames.read(0, region)[channel]
        values = torch.fft.rfftn(values, norm="forward")
        for first in range(0, grid.shape[0], planes):
            power = _power(values[first : first + planes], grid.shape[2])
            energy += torch.bincount(_shells(grid, first, planes, step), power.flatten(), count)
        del values
    return Spectrum(step * np.arange(count), energy.numpy() / step)


@functools.lru_cache(maxsize=1)
def _wavenumbers(grid: Grid) -> list[Tensor]:
    transforms = torch.fft.fftfreq, torch.fft.fftfreq, torch.fft.rfftfreq
    return [
        2 * torch.pi * frequencies(size, spacing, dtype=torch.float64)
        for frequencies, size, spacing in zip(transforms, grid.shape, grid.spacing, strict=True)
    ]


@functools.lru_cache(maxsize=8)
def _shells(grid: Grid, first: int, planes: int, step: float) -> Tensor:
    """The shell of each mode in some planes of the transform."""
    x, y, z = _wavenumbers(grid)
    radii = (x[first : first + planes, None, None] ** 2 + y[:, None] ** 2 + z**2).sqrt()
    return (radii / step).round().long().flatten()


def line_spectrum(frames: Frames, channels: slice, solids: Frames | None, axis: int) -> Spectrum:
    """The mean spectrum of the lines along `axis` that meet no solid; NaN if all meet one.

    Lines that are not periodic lose their mean and are tapered by a Hann window, so that the jump
    between their ends does not pass for small scales.
    """
    grid = frames.grid
    size = grid.shape[axis]
    window = torch.sin(torch.pi * (torch.arange(size) + 0.5) / size) ** 2
    window /= window.square().mean().sqrt()
    energy, total = torch.zeros(size // 2 + 1, dtype=torch.float64), 0.0
    for vector, volume in _lines(frames, channels, solids, axis):
        area = volume.amin(-1).double()
        if not grid.periodic[axis]:
            vector = (vector - vector.mean(-1, keepdim=True)) * window
        energy += area @ _power(torch.fft.rfft(vector, norm="forward"), size).sum(0)
        total += float(area.sum())
    step = 2 * math.pi / (size * grid.spacing[axis])
    return Spectrum(step * np.arange(len(energy)), (energy / (total * step)).numpy())


def structure_functions(
    frames: Frames, channels: slice, solids: Frames | None, axis: int
) -> StructureFunctions:
    """Moments of the longitudinal increment, over pairs of fluid cells along `axis`."""
    grid = frames.grid
    size = grid.shape[axis]
    shifts = np.unique(np.geomspace(1, size // 2, 9).round().astype(int))
    sums = torch.zeros(len(shifts), 1 + len(ORDERS), dtype=torch.float64)
    for vector, volume in _lines(frames, channels, solids, axis):
        along = vector[axis].contiguous()
        for row, shift in zip(sums, shifts.tolist(), strict=True):
            increment = (along.roll(-shift, -1) - along).double()
            term = torch.minimum(volume, volume.roll(-shift, -1)).double()
            if not grid.periodic[axis]:
                term[:, -shift:] = 0
            row[0] += term.sum()
            term *= increment
            for order in ORDERS:
                row[order - 1] += term.mul_(increment).sum()
    return StructureFunctions(shifts * grid.spacing[axis], (sums[:, 1:] / sums[:, :1]).T.numpy())


def _power(coefficients: Tensor, size: int) -> Tensor:
    """Half the squared amplitudes, counting twice the modes whose mirror images are not stored."""
    modes = torch.arange(coefficients.shape[-1])
    share = torch.where((modes == 0) | (2 * modes == size), 0.5, 1.0)
    real, imaginary = (
        part.to(torch.float64, copy=True) for part in (coefficients.real, coefficients.imag)
    )
    return real.square_().addcmul_(imaginary, imaginary).mul_(share.double())


def _lines(
    frames: Frames, channels: slice, solids: Frames | None, axis: int
) -> Iterator[tuple[Float[Tensor, "3 line cell"], Float[Tensor, "line cell"]]]:
    """Bundles of whole lines along `axis`, with their cells' volumes, which are 0 in solids."""
    grid = frames.grid
    size = grid.shape[axis]
    x, y, z = (1 if other == axis else count for other, count in enumerate(grid.shape))
    for across in blocks((x, y, z), BLOCK_CELLS // size):
        i, j, k = (slice(0, size) if other == axis else span for other, span in enumerate(across))
        volume, fluid = cell_volumes(grid, (i, j, k)), fluid_in(solids, (i, j, k), CPU)
        volume = volume if fluid is None else volume * fluid
        vector = frames.read(0, (i, j, k))[channels].cpu()
        yield vector.movedim(axis + 1, -1).flatten(1, 2), volume.movedim(axis, -1).flatten(0, 1)
