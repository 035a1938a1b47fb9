"""How nearly divergence-free three channels are: the evidence for axis order and spacing."""

import itertools
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from scalesplit.data.storage.boxes import Values

# Divergence over the size of its three terms: 0 for exact data, 1 for unrelated terms.
NEARLY_FREE = 0.35
# Terms with less than this share of all gradients vanish for trivial reasons.
_NEGLIGIBLE = 1e-2

Order = tuple[int, ...]
ORDERS: tuple[Order, ...] = tuple(itertools.permutations(range(3)))


class Gradients:
    """Of a sample of a vector field. Axes without coordinates have unit spacing."""

    def __init__(self, vector: Values, coordinates: Sequence[np.ndarray | None]) -> None:
        reach = [min((size - 1) // 2, 2) for size in vector.shape[1:]]
        values = np.where(np.isfinite(vector), vector, np.nan).astype(np.float64)
        derivatives = []
        for axis, positions in enumerate(coordinates):
            inner = [
                slice(None) if other == axis else slice(margin, values.shape[other + 1] - margin)
                for other, margin in enumerate(reach)
            ]
            along = np.moveaxis(values[:, *inner], axis + 1, -1)
            positions = np.arange(along.shape[-1]) if positions is None else positions
            if reach[axis]:
                along = _difference(along, reach[axis]) / _difference(positions, reach[axis])
            else:
                along = np.full_like(along, np.nan)
            derivatives.append(np.moveaxis(along, -1, axis + 1).reshape(3, -1))
        stacked = np.stack(derivatives, axis=1)
        # Indexed by component, axis and cell.
        self._all = stacked[:, :, np.isfinite(stacked).all(axis=(0, 1))]
        self._energy = float(np.square(self._all).sum())

    def ratio(self, order: Order = (0, 1, 2)) -> float:
        """The relative divergence if component i pointed along axis `order[i]`."""
        terms = self._terms(order)
        size = max(np.square(terms).sum(), _NEGLIGIBLE * self._energy)
        return float(np.sqrt(np.square(terms.sum(axis=0)).sum() / size)) if size else 1.0

    def is_informative(self, order: Order = (0, 1, 2)) -> bool:
        return bool(np.square(self._terms(order)).sum() > _NEGLIGIBLE * self._energy)

    def fit(self, order: Order = (0, 1, 2)) -> tuple[float, Float[np.ndarray, "3"]]:
        """The least relative divergence under any rescaling of the axes, and their scales."""
        terms = self._terms(order)
        sizes = np.linalg.norm(terms, axis=1)
        if sizes.min() <= 1e-3 * sizes.max():
            return self.ratio(order), np.ones(3)
        eigenvalues, eigenvectors = np.linalg.eigh(terms @ terms.T / np.outer(sizes, sizes))
        weights = eigenvectors[:, 0] * np.sign(eigenvectors[:, 0].sum())
        # Two terms that cancel on their own say nothing about the third axis.
        if weights.min() < 0.2 or eigenvalues[1] < 0.3:
            return self.ratio(order), np.ones(3)
        scales = sizes / weights
        return float(np.sqrt(max(eigenvalues[0], 0))), scales / scales.min()

    def least(self, order: Order = (0, 1, 2)) -> float:
        return min(self.ratio(order), self.fit(order)[0])

    def _terms(self, order: Order) -> Float[np.ndarray, "3 cells"]:
        return self._all[[0, 1, 2], list(order)]


def _difference(values: np.ndarray, reach: int) -> np.ndarray:
    """Central differences along the last axis, up to a constant factor."""
    near = values[..., 2:] - values[..., :-2]
    if reach == 1:
        return near
    return 8 * near[..., 1:-1] - (values[..., 4:] - values[..., :-4])
