"""What one pass over the parts of a mesh shows: its extent, its cells' sizes, its lattice."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int

from scalesplit.data.meshes.cells import Cells
from scalesplit.data.meshes.lattice import SAME_PLANE, find_lattice, join_lattices
from scalesplit.errors import ScaleSplitError

# A proposed grid has at most this many times the mesh's cells.
_PROPOSED_GROWTH = 4
_SAMPLE_STRIDE = 17


@dataclass(frozen=True)
class Survey:
    count: int
    bounds: Float[np.ndarray, "axis 2"]
    typical: Float[np.ndarray, " axis"]
    # Of a rectilinear mesh: its planes, and the number of the value in each place, or -1.
    lattice: tuple[list[np.ndarray], Int[np.ndarray, "x y z"]] | None

    def proposal(self) -> str:
        """Options that resample the whole mesh at about its typical cell size."""
        lengths, sizes = np.ptp(self.bounds, axis=1), self.typical
        while np.prod(lengths / sizes) > _PROPOSED_GROWTH * self.count:
            sizes = 2 * sizes
        shape = [max(round(count), 2) for count in lengths / sizes]
        spacing = ",".join(f"{size:.6g}" for size in lengths / shape)
        box = ",".join(f"{low:.7g}:{high:.7g}" for low, high in self.bounds)
        return (
            f"--spacing {spacing} --box {box} (the whole mesh, in "
            f"{' × '.join(map(str, shape))} cells)"
        )


def survey_mesh(name: object, parts: Iterable[Cells], on_points: bool) -> Survey:
    count, ends, samples, lattices = 0, [], [], []
    thinnest, rounding = np.full(3, math.inf), np.zeros(3)
    for cells in parts:
        sizes = cells.sizes()
        count += cells.count
        ends.append(np.reshape(cells.mesh.GetBounds(), (3, 2)))
        samples.append(sizes[::_SAMPLE_STRIDE].copy())
        thinnest = np.minimum(thinnest, sizes.min(axis=0))
        farthest = np.abs(ends[-1]).max(axis=1).astype(cells.points.dtype)
        rounding = np.maximum(rounding, np.spacing(farthest))
        lattices.append(find_lattice(cells, _tolerances(thinnest, rounding), on_points))
        # The next part is read while this name still holds the last.
        del cells, sizes
    bounds = np.stack([np.min(ends, axis=(0, 2)), np.max(ends, axis=(0, 2))], axis=1)
    typical = np.median(np.concatenate(samples), axis=0).astype(np.float64)
    if (rounding > SAME_PLANE * typical).any():
        shift = " ".join(f"{0 - round(low)}" for low in bounds[:, 0])
        raise ScaleSplitError(
            f"{name} lies so far from the origin that single precision, in which its points are "
            f"read, cannot tell them apart; move the mesh by ({shift}), as OpenFOAM's "
            "transformPoints does."
        )
    found = [lattice for lattice in lattices if lattice is not None]
    if len(found) < len(lattices):
        return Survey(count, bounds, typical, None)
    lattice = join_lattices(found, _tolerances(thinnest, rounding), on_points)
    return Survey(count, bounds, typical, lattice)


def _tolerances(thinnest: np.ndarray, rounding: np.ndarray) -> np.ndarray:
    return np.minimum(np.maximum(SAME_PLANE * thinnest, 2 * rounding), thinnest / 2)
