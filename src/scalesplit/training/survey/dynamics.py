"""Terms of a flow's equations that single out a direction: buoyancy, rotation, a mean shear.

A few large eddies make any short record look anisotropic, but they do not change its equations.
So advection, diffusion and pressure, which have every symmetry, are fitted and taken off the
change over a step. What is left is correlated with the fields and their gradients. The fit is
made for each shell of wavenumbers, which absorbs the solver's numerics and the step's length.
"""

import functools
import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from scalesplit.grid.grid import Grid
from scalesplit.grid.patches import Patches
from scalesplit.grid.symmetry import Symmetry
from scalesplit.training.survey.evidence import (
    Misfit,
    Ranks,
    fields_of,
    invariance,
    sampling_error,
)
from scalesplit.training.survey.samples import Samples

# The shells, in radians a cell. Longer waves are few and forced; shorter ones are aliased.
SHELLS = np.linspace(0.45, 1.65, 7)
# Only the first so many vectors are tried as what carries the fields.
CARRIERS = 2
STANDARD_ERRORS = 4.0
# Chance anisotropy can outlast the record, and then no scatter shows it. It changes a correlation
# by up to the first number where the fit is good, and the second where it is useless (pressure).
CHANCE = (0.25, 0.6)


def dynamics(
    middle: Samples,
    change: Samples,
    ranks: Ranks,
    changing: Ranks,
    grid: Grid,
    patches: Patches,
    symmetries: Sequence[Symmetry],
) -> Misfit:
    """`middle` holds the changing fields, then the prescribed ones, halfway through the step."""
    waves = _Waves(grid, patches)
    spectra, changes = fields_of(waves.of(middle), ranks), fields_of(waves.of(change), changing)
    terms = list(zip(ranks, spectra, strict=True))
    vectors = [
        field for rank, field in zip(changing, fields_of(middle, ranks), strict=False) if rank == 1
    ]
    slopes = [_slope(middle[:, : change.shape[1]], grid, patches, axis) for axis in range(3)]
    for vector in vectors[:CARRIERS]:
        carried = functools.reduce(torch.add, map(torch.mul, vector.split(1, 1), slopes))
        terms += zip(changing, fields_of(waves.of(carried), changing), strict=True)
    columns = (*ranks, *(rank + 1 for rank in ranks))
    shells, shares = [], []
    for shell in waves.shells:
        direction = waves.directions[:, shell]
        left = [
            _unexplained(
                own[..., shell],
                [term[..., shell] for other, term in terms if other == rank],
                direction if rank == 1 else None,
            )
            for rank, own in zip(changing, changes, strict=True)
        ]
        shares.append([share for _, share in left])
        fields = torch.cat([field[..., shell] / _sizes(field[..., shell]) for field in spectra], 1)
        gradients = (1j * fields[:, :, None] * direction).flatten(1, 2)
        products = torch.cat([rest for rest, _ in left], 1) @ torch.cat([fields, gradients], 1).mH
        shells.append(products.real.numpy() / len(shell))
    if not shells:
        return lambda _: 0.0
    samples = np.mean(shells, 0)
    error = sampling_error(samples, symmetries, changing, columns)
    chance = np.interp(np.mean(shares, 0), (0, 1), CHANCE).repeat(np.power(3, changing))
    tolerance = np.hypot(STANDARD_ERRORS * error, chance[:, None])
    return invariance(samples.mean(0), tolerance, changing, columns)


class _Waves:
    """The Fourier modes of a patch that lie in the shells. Where it has edges, it is tapered."""

    def __init__(self, grid: Grid, patches: Patches) -> None:
        x, y, z = (
            torch.ones(side)
            if periodic and side == size
            else torch.sin(torch.pi * (torch.arange(side) + 0.5) / side) ** 2
            for side, size, periodic in zip(patches.shape, grid.shape, grid.periodic, strict=True)
        )
        self.window = x[:, None, None] * y[:, None] * z
        lines = [*map(np.fft.fftfreq, patches.shape[:2]), np.fft.rfftfreq(patches.shape[2])]
        wavenumbers = 2 * np.pi * np.stack(np.meshgrid(*lines, indexing="ij")).reshape(3, -1)
        shell = np.digitize(np.linalg.norm(wavenumbers, axis=0), SHELLS)
        # One of each pair of opposite modes, so that every direction counts alike.
        upper = np.sign(wavenumbers).T @ [1, 2, 4] > 0
        self.kept = np.flatnonzero((shell > 0) & (shell < len(SHELLS)) & upper)
        shell = shell[self.kept]
        self.shells = [np.flatnonzero(shell == number) for number in np.unique(shell)]
        physical = wavenumbers[:, self.kept] / np.array(grid.spacing)[:, None]
        self.directions = torch.from_numpy(physical / np.linalg.norm(physical, axis=0)).float()

    def of(self, values: Samples) -> Tensor:
        tapered = (values - values.mean((2, 3, 4), keepdim=True)).mul_(self.window)
        return torch.fft.rfftn(tapered, dim=(2, 3, 4)).flatten(2)[..., self.kept]


def _slope(values: Samples, grid: Grid, patches: Patches, axis: int) -> Samples:
    """Central differences of fourth order. They wrap round, which the taper hides."""
    near, far = (values.roll(-step, 2 + axis).sub_(values.roll(step, 2 + axis)) for step in (1, 2))
    sizes = grid.cell_sizes(axis)[patches.cells(grid)[axis]] / min(grid.spacing)
    others = tuple(other for other in range(1, 5) if other != 2 + axis)
    return near.sub_(far, alpha=1 / 8).div_(torch.from_numpy(np.expand_dims(sizes, others)).float())


def _sizes(spectrum: Tensor) -> Tensor:
    """Of each mode. Dividing by them keeps a few strong modes from deciding for their shell."""
    energy = torch.view_as_real(spectrum).square().sum(-1).mean((0, 1))
    return (energy + 1e-3 * energy.mean() + 1e-30).sqrt()


def _unexplained(
    change: Tensor, terms: list[Tensor], direction: Tensor | None
) -> tuple[Tensor, float]:
    """The change less its best fit by the terms, at unit size, and the share of it that is left.

    A vector also loses its part along `direction`, where any pressure gradient lies.
    """
    stacked = torch.stack([change, *terms]) / _sizes(change)
    if direction is not None:
        stacked -= direction * (direction * stacked).sum(2, keepdim=True)
    rows = torch.nn.functional.normalize(torch.view_as_real(stacked).flatten(1).double())
    gram = rows @ rows.T
    left = rows[0] - (torch.linalg.pinv(gram[1:, 1:], rtol=1e-6) @ gram[1:, 0]) @ rows[1:]
    # Where the fit is nearly exact, what is left is rounding and numerics.
    share = float(left.norm())
    left *= math.sqrt(change.numel()) / math.hypot(share, 0.03)
    return torch.view_as_complex(left.float().view(*change.shape, 2)), share
