"""Volume averages and distributions of a vector field and its gradient, over the fluid."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from scalesplit.evaluation.physics.gradients import Samples

# In units of the simulation's own spread: its gradients' deviation, and a quarter of <curl²>.
GRADIENT_EDGES = np.linspace(-12, 12, 73)
R_EDGES, Q_EDGES = np.linspace(-5, 5, 42), np.linspace(-8, 8, 42)


class Averages(NamedTuple):
    """NaN where undefined, as for the skewness of a uniform flow."""

    # Half the mean square of the field, and of its curl.
    energy: float
    enstrophy: float
    # The root mean square of the divergence over that of the whole gradient.
    divergence: float
    # Of the three longitudinal gradients together: du/dx, dv/dy and dw/dz.
    deviation: float
    skewness: float
    flatness: float


class Densities(NamedTuple):
    """Probability densities; what falls outside the edges is missing from their integrals."""

    gradient: Float[np.ndarray, " bin"]
    invariants: Float[np.ndarray, "r q"]


def averages(blocks: Iterable[Samples]) -> Averages:
    return from_raw(raw_averages(blocks))


def raw_averages(blocks: Iterable[Samples]) -> Float[np.ndarray, " 8"]:
    """The mean powers behind `Averages`, which can be averaged over time as well."""
    totals = torch.zeros(10, dtype=torch.float64)
    for vector, volume, gradient, clear in blocks:
        totals[0] += volume.sum()
        totals[1] += (vector.double().square_() @ volume.double()).sum()
        if not len(clear):
            continue
        # In units of the largest, fourth powers fit float32 whatever the data's units are.
        unit = torch.stack(gradient.aminmax()).abs().max().clamp(min=torch.finfo().tiny)
        gradient = gradient / unit
        diagonal = torch.stack([gradient[axis, axis] for axis in range(3)])
        curl = torch.stack([gradient[i, j] - gradient[j, i] for i, j in ((2, 1), (0, 2), (1, 0))])
        squared = diagonal.square()
        powers = diagonal, squared, squared * diagonal, squared.square()
        terms = curl.square_(), diagonal.sum(0).square_(), gradient.square_(), *powers
        sums = torch.stack([term.mul_(clear).sum() for term in terms]).double()
        totals[2] += clear.sum()
        totals[3:] += sums * unit.double() ** torch.tensor([2, 2, 2, 1, 2, 3, 4])
    return torch.cat([totals[1:2] / totals[0], totals[3:] / totals[2]]).numpy()


@np.errstate(all="ignore")
def from_raw(raw: Float[np.ndarray, " 8"]) -> Averages:
    square, curl, divergence, everything = raw[:4]
    first, second, third, fourth = raw[4:] / 3
    variance = second - first**2
    third, fourth = (
        third - 3 * first * second + 2 * first**3,
        fourth - 4 * first * third + 6 * first**2 * second - 3 * first**4,
    )
    return Averages(
        energy=float(square / 2),
        enstrophy=float(curl / 2),
        divergence=float(np.sqrt(divergence / everything)),
        deviation=float(np.sqrt(variance)),
        skewness=float(third / variance**1.5),
        flatness=float(fourth / variance**2),
    )


def invariants(gradient: Float[Tensor, "3 3 cell"]) -> tuple[Tensor, Tensor]:
    """Q = -tr(A²)/2 and R = -det(A) of the gradient's traceless part A."""
    trace = gradient[0, 0] + gradient[1, 1] + gradient[2, 2]
    traceless = gradient - torch.eye(3)[..., None] * trace / 3
    first, second, third = traceless
    determinant = (first * torch.linalg.cross(second, third, dim=0)).sum(0)
    return -(traceless * traceless.transpose(0, 1)).sum((0, 1)) / 2, -determinant


def densities(blocks: Iterable[Samples], reference: Averages) -> Densities:
    """Scaled by `reference`, so that a smoothed prediction shows as a narrower distribution."""
    lines = torch.zeros(len(GRADIENT_EDGES) - 1, dtype=torch.float64)
    plane = torch.zeros(len(R_EDGES) - 1, len(Q_EDGES) - 1, dtype=torch.float64)
    total = torch.zeros((), dtype=torch.float64)
    for _, _, gradient, volume in blocks:
        total += volume.double().sum()
        for axis in range(3):
            lines += _histogram(
                [gradient[axis, axis] / reference.deviation], [GRADIENT_EDGES], volume
            )
        q, r = invariants(gradient / (reference.enstrophy / 2) ** 0.5)
        plane += _histogram([r, q], [R_EDGES, Q_EDGES], volume)
    return Densities((lines / (3 * total)).numpy(), (plane / total).numpy())


def centres(edges: np.ndarray) -> np.ndarray:
    return (edges[1:] + edges[:-1]) / 2


def _histogram(values: list[Tensor], edges: list[np.ndarray], weight: Tensor) -> Tensor:
    """Weight per unit of each variable."""
    counts, _ = torch.histogramdd(
        torch.stack(values, 1).nan_to_num(torch.finfo().max).double(),
        bins=[len(axis) - 1 for axis in edges],
        range=[float(end) for axis in edges for end in axis[[0, -1]]],
        weight=weight.double(),
    )
    return counts / np.prod([axis[1] - axis[0] for axis in edges])
