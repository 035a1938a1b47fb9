"""The pressure projection on a staggered grid with solids."""

import math
from collections.abc import Sequence

import torch
from jaxtyping import Float
from torch import Tensor

from scalesplit.errors import ScaleSplitError
from scalesplit.hardware import Kernel

Cells = Float[Tensor, "x y z"]
# One tensor an axis, on the faces normal to it: one longer than the cells along that axis.
Faces = Sequence[Tensor]
Spacing = tuple[float, float, float]

# A district takes about ten iterations from a warm start, and a few dozen from a cold one.
MAX_ITERATIONS = 400
# Testing for convergence makes the host wait for the device.
ITERATIONS_PER_TEST = 2


def pad_axis(values: Tensor, axis: int, value: float = 0.0) -> Tensor:
    """Add one layer at both ends of an axis."""
    return torch.nn.functional.pad(values, (0, 0) * (2 - axis) + (1, 1), value=value)


def divergence(velocity: Faces, spacing: Spacing) -> Cells:
    x, y, z = (velocity[axis].diff(dim=axis) / spacing[axis] for axis in range(3))
    return x + y + z


def _gradient(potential: Cells, passable: Faces, spacing: Spacing) -> Faces:
    """Zero on walls and on the sides of the box, where the velocity is given."""
    return [
        pad_axis(potential.diff(dim=axis), axis) * passable[axis] / spacing[axis]
        for axis in range(3)
    ]


def _laplacian(potential: Cells, passable: Faces, spacing: Spacing) -> Cells:
    return divergence(_gradient(potential, passable, spacing), spacing)


def _dot(first: Cells, second: Cells) -> Tensor:
    return torch.dot(first.flatten(), second.flatten())


class Projection:
    """Removes the divergence of a velocity without changing it on walls or the box's sides.

    Conjugate gradients on the air cells, preconditioned by the exact solution for the empty box.
    """

    def __init__(self, passable: Faces, spacing: Spacing, patience: float = math.inf) -> None:
        self.passable = passable
        self.spacing = spacing
        self.laplacian = Kernel(_laplacian, patience)
        self.cosines = []
        eigenvalues = torch.zeros((), dtype=torch.float64)
        for axis, faces in enumerate(passable):
            count = faces.shape[axis] - 1
            index = torch.arange(count, dtype=torch.float64)
            angles = math.pi * index / count
            modes = torch.cos(torch.outer(angles, index + 0.5))
            self.cosines.append((modes / modes.norm(dim=1, keepdim=True)).to(faces))
            eigenvalues = eigenvalues[..., None] - (2 * torch.sin(angles / 2) / spacing[axis]) ** 2
        eigenvalues[0, 0, 0] = math.inf  # The mean pressure is arbitrary.
        self.inverse_eigenvalues = eigenvalues.reciprocal().to(passable[0])

    def __call__(self, velocity: Faces, guess: Cells, tolerance: float) -> tuple[Faces, Cells]:
        """The velocity with no divergence above `tolerance`, and the potential taken from it.

        As much must leave the box as enters it.
        """
        potential = self._solve(divergence(velocity, self.spacing), guess, tolerance)
        gradient = _gradient(potential, self.passable, self.spacing)
        return [part - slope for part, slope in zip(velocity, gradient, strict=True)], potential

    def _solve(self, source: Cells, guess: Cells, tolerance: float) -> Cells:
        potential = guess.clone()
        residual = source - self.laplacian(potential, self.passable, self.spacing)
        direction, previous = torch.zeros_like(potential), potential.new_ones(())
        for iteration in range(MAX_ITERATIONS):
            if iteration % ITERATIONS_PER_TEST == 0 and residual.abs().max() <= tolerance:
                return potential
            correction = self._solve_empty_box(residual)
            product = _dot(residual, correction)
            direction = correction.addcmul_(direction, product / previous)
            response = self.laplacian(direction, self.passable, self.spacing)
            # 0/0 arises when the iteration before this one was exact.
            length = (product / _dot(direction, response)).nan_to_num(0.0)
            potential.addcmul_(direction, length)
            residual.addcmul_(response, length, value=-1)
            previous = product
        raise ScaleSplitError("The urban solver's pressure did not converge; try another --seed.")

    def _solve_empty_box(self, source: Cells) -> Cells:
        spectrum = _transform(source, self.cosines).mul_(self.inverse_eigenvalues)
        return _transform(spectrum, [matrix.T for matrix in self.cosines])


def _transform(values: Cells, matrices: Sequence[Tensor]) -> Cells:
    along_x, along_y, along_z = matrices
    values = along_y @ (values @ along_z.T)
    return (along_x @ values.flatten(1)).view_as(values)
