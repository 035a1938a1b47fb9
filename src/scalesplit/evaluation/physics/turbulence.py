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
    totals = torch.zeros(10, dtype=torch.float64)
    for vector, volume, gradient, clear in blocks:
        gradient, clear = gradient.to(torch.float64, copy=True), clear.double()
        diagonal = torch.stack([gradient[axis, axis] for axis in range(3)])
        curl = torch.stack([gradient[i, j] - gradient[j, i] for i, j in ((2, 1), (0, 2), (1, 0))])
        squared = diagonal.square()
        powers = diagonal, squared, squared * diagonal, squared.square()
        terms = curl.square(), diagonal.sum(0).square(), gradient.square_(), *powers
        fluid = volume.double().sum(), (vector.double().square() @ volume.double()).sum()
        totals += torch.stack([*fluid, clear.sum(), *((term @ clear).sum() for term in terms)])
    curl, divergence, everything = totals[3:6] / totals[2]
    first, second, third, fourth = totals[6:] / (3 * totals[2])
    variance = second - first**2
    third, fourth = (
        third - 3 * first * second + 2 * first**3,
        fourth - 4 * first * third + 6 * first**2 * second - 3 * first**4,
    )
    return Averages(
        energy=float(totals[1] / totals[0] / 2),
        enstrophy=float(curl / 2),
        divergence=float((divergence / everything).sqrt()),
        deviation=float(variance.sqrt()),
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
