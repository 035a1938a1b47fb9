"""The weights that resample a mesh: each grid cell has the stencil of the cell that holds it."""

from collections.abc import Iterable, Sequence

import numpy as np
from jaxtyping import Bool, Int
from scipy import sparse

from scalesplit.data.meshes.cells import Cells
from scalesplit.data.meshes.locating import Locator
from scalesplit.data.meshes.weights import Weights

_TARGETS_AT_ONCE = 2**13


def resampling_weights(
    parts: Iterable[Cells], coordinates: Sequence[np.ndarray], spacing: np.ndarray, on_points: bool
) -> tuple[Bool[np.ndarray, "x y z"], list[Weights]]:
    """The grid cells outside the mesh, and the weights of the others in the grid's order."""
    locator = Locator(coordinates, spacing)
    points, corners, counts, cell_centres = [], [], [], []
    first_cell = first_point = 0
    for cells in parts:
        cell_centres.append(locator.add(cells, first_cell))
        points.append(cells.points.copy())
        corners.append(cells.corners.astype(np.int32) + first_point)
        counts.append(np.diff(cells.offsets).astype(np.int32))
        first_cell, first_point = first_cell + cells.count, first_point + len(cells.points)
        del cells
    holders = locator.holders
    merge = len(points) > 1 and not on_points
    stencils = _Stencils(
        np.concatenate(points), np.concatenate(corners), np.concatenate(counts), merge
    )
    positions = np.concatenate(points if on_points else cell_centres)
    del points, corners, counts, cell_centres
    weights = []
    for start in range(0, holders.size, _TARGETS_AT_ONCE):
        inside = start + np.flatnonzero(holders.ravel()[start : start + _TARGETS_AT_ONCE] >= 0)
        if not len(inside):
            continue
        places = zip(coordinates, np.unravel_index(inside, holders.shape), strict=True)
        targets = np.stack([line[place] for line, place in places], axis=1)
        anchors = holders.ravel()[inside]
        stencil = stencils.corners[anchors] if on_points else stencils.around(anchors)
        if on_points:
            anchors = _nearest(stencil, targets, positions)
        weights.append(
            Weights.fit(targets, anchors, stencil.indptr[:-1], stencil.indices, positions)
        )
    return holders < 0, weights


class _Stencils:
    def __init__(
        self, points: np.ndarray, corners: np.ndarray, counts: np.ndarray, merge: bool
    ) -> None:
        """With `merge`, the points that the parts of a mesh repeat count as one."""
        if merge:
            # Adding zero turns -0.0 into 0.0, so that equal points have equal bytes.
            rows = (points + 0.0).view(f"V{3 * points.itemsize}").ravel()
            corners = np.unique(rows, return_inverse=True)[1].astype(np.int32)[corners]
        offsets = np.concatenate([[0], np.cumsum(counts)])
        self.corners = sparse.csr_matrix((np.ones(len(corners), np.int8), corners, offsets))
        self._cells_at, self._counts = self.corners.T.tocsr(), counts

    def around(self, cells: Int[np.ndarray, " target"]) -> sparse.csr_matrix:
        """Each cell with those across its faces; with fewer faces than a brick, its edges too."""
        shared = self.corners[cells] @ self._cells_at
        least = np.where(self._counts[cells] < 8, 2, 3)
        shared.data[shared.data < np.repeat(least, np.diff(shared.indptr))] = 0
        shared.eliminate_zeros()
        return shared


def _nearest(stencil: sparse.csr_matrix, targets: np.ndarray, positions: np.ndarray) -> np.ndarray:
    rows = np.repeat(np.arange(len(targets)), np.diff(stencil.indptr))
    distances = np.linalg.norm(positions[stencil.indices] - targets[rows], axis=1)
    return stencil.indices[np.lexsort((distances, rows))[stencil.indptr[:-1]]]
