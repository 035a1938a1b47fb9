"""Interpolation weights that are exact for linear fields and create no new extremes."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int

# Keeps the fit solvable where a stencil is flat; the slope across it is then zero.
_RIDGE = 1e-6


@dataclass(frozen=True)
class Weights:
    """Each target takes its anchor's value, plus a least-squares slope times their offset.

    The stencil of target i is `neighbours[starts[i]:starts[i + 1]]`, and includes its anchor.
    """

    anchors: Int[np.ndarray, " target"]
    starts: Int[np.ndarray, " target"]
    neighbours: Int[np.ndarray, " entry"]
    weights: Float[np.ndarray, " entry"]

    @classmethod
    def fit(
        cls,
        targets: Float[np.ndarray, "target 3"],
        anchors: Int[np.ndarray, " target"],
        starts: Int[np.ndarray, " target"],
        neighbours: Int[np.ndarray, " entry"],
        positions: Float[np.ndarray, "value 3"],
    ) -> "Weights":
        rows = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(neighbours)))
        origins = positions[anchors].astype(np.float64)
        arms = positions[neighbours] - origins[rows]
        squares = np.einsum("ij,ij->i", arms, arms)
        # Weighing by the inverse square distance makes the fit independent of the cells' sizes.
        weighted = arms / np.where(squares > 0, squares, 1)[:, None]
        normal = np.add.reduceat(weighted[:, :, None] * arms[:, None, :], starts)
        reach = np.linalg.solve(normal + _RIDGE * np.eye(3), (targets - origins)[..., None])
        weights = np.einsum("ij,ij->i", weighted, reach[rows, :, 0]).astype(np.float32)
        anchors, starts, neighbours = (
            row.astype(np.int32) for row in (anchors, starts, neighbours)
        )
        return cls(anchors, starts, neighbours, weights)

    def apply(self, values: Float[np.ndarray, " value"]) -> Float[np.ndarray, " target"]:
        own, around = values[self.anchors], values[self.neighbours]
        rises = around - np.repeat(own, np.diff(self.starts, append=len(around)))
        return np.clip(
            own + np.add.reduceat(self.weights * rises, self.starts),
            np.minimum.reduceat(around, self.starts),
            np.maximum.reduceat(around, self.starts),
        )
