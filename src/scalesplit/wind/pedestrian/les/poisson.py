"""Poisson's equation in the empty, closed box: by modes across the wind, and sweeps along it."""

import numpy as np
from jaxtyping import Float

from scalesplit.wind.pedestrian.les.kernels import compiled
from scalesplit.wind.pedestrian.les.mesh import Axis, Line, Mesh

Cells = Float[np.ndarray, "x z y"]


class Poisson:
    def __init__(self, mesh: Mesh) -> None:
        y_values, to_y, from_y = _modes(mesh.y)
        z_values, self.to_z, self.from_z = _modes(mesh.z)
        self.to_y, self.from_y = to_y.T.copy(), from_y.T.copy()
        x = mesh.x
        lower = np.r_[0, 1 / (x.gaps * x.widths)[1:]]
        upper = np.r_[1 / (x.gaps[1:] * x.widths[:-1]), 0]
        pivots = (z_values[:, None] + y_values).ravel() - (lower + upper)[:, None]
        pivots[-1, 0] -= 1  # The pressure's level is arbitrary; this ties it down at the outlet.
        for index in range(1, len(x)):
            pivots[index] -= lower[index] * upper[index - 1] / pivots[index - 1]
        self.factors = [part.astype(np.float32) for part in (lower, upper, 1 / pivots)]
        self.work = np.zeros((2, len(x), len(mesh.z), len(mesh.y)), np.float32)

    def solve(self, source: Cells, out: Cells) -> None:
        first, second = self.work
        row = first.shape[2]
        np.matmul(self.to_z, source, out=first)
        np.matmul(first.reshape(-1, row), self.to_y, out=second.reshape(-1, row))
        _sweep(second.reshape(len(second), -1), *self.factors)
        np.matmul(second.reshape(-1, row), self.from_y, out=first.reshape(-1, row))
        np.matmul(self.from_z, first, out=out)


def _modes(axis: Axis) -> tuple[Line, Float[np.ndarray, "mode n"], Float[np.ndarray, "n mode"]]:
    """The second derivative between closed ends: its eigenvalues, and transforms to and fro."""
    steps = np.diff(np.eye(len(axis)), axis=0)
    root = np.sqrt(axis.widths)
    values, vectors = np.linalg.eigh(steps.T @ (steps / axis.gaps[1:, None]) / np.outer(root, root))
    forward, backward = vectors.T * root, vectors / root[:, None]
    return -values, forward.astype(np.float32, order="C"), backward.astype(np.float32, order="C")


@compiled
def _sweep(values: np.ndarray, lower: Line, upper: Line, per_pivot: np.ndarray) -> None:
    """Thomas's algorithm, for all modes at once."""
    values[0] *= per_pivot[0]
    for index in range(1, len(values)):
        here, before, scale = values[index], values[index - 1], per_pivot[index]
        weight = lower[index]
        for mode in range(len(here)):
            here[mode] = (here[mode] - weight * before[mode]) * scale[mode]
    for index in range(len(values) - 2, -1, -1):
        here, after, scale = values[index], values[index + 1], per_pivot[index]
        weight = upper[index]
        for mode in range(len(here)):
            here[mode] -= weight * after[mode] * scale[mode]
