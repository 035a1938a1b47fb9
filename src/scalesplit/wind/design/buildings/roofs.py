"""The roofs of a mesh that stands on z = 0, even where it has holes, and the air beneath them."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from scalesplit.wind.design.buildings.plan import KERB, Heights, Lattice
from scalesplit.wind.design.buildings.triangles import (
    Triangles,
    crossings,
    plan_areas,
    section,
    trace,
)

# In metres: a space of this height lets people and the wind through. It is odd, so that no
# corner lies at it.
HEADROOM = 2.0003
# A walled space with a sheet over this share of it has lost the rest of its roof.
MOSTLY_ROOFED = 0.3


class Rims(NamedTuple):
    """The edges above the ground that have a face on one side only."""

    vertices: np.ndarray
    edges: np.ndarray
    faces: np.ndarray
    # Whether each edge's face is seen from above, and so is no wall.
    of_roof: np.ndarray


def survey_roofs(triangles: Triangles, lattice: Lattice) -> tuple[Heights, np.ndarray, list[str]]:
    """The roofs' heights, the cells with open air beneath a roof, and notes."""
    top, crossed = np.full(lattice.size, -np.inf), np.zeros(lattice.size, int)
    for cells, heights, _ in crossings(triangles, lattice):
        np.maximum.at(top, cells, heights)
        np.add.at(crossed, cells[heights > HEADROOM], 1)
    top, overhead = top.reshape(lattice.shape), crossed.reshape(lattice.shape)
    rims = _rims(triangles)
    walls = section(triangles, lattice, HEADROOM) | _broken_walls(triangles, rims, lattice)
    rooms, _ = ndimage.label(~walls)

    lids, enclosed = _lids(rims, lattice)
    # A floor or a lower roof shows that a cell is indoors.
    roofs = np.maximum(top, np.where(enclosed | np.isfinite(top), lids, 0))
    roofs = np.where(roofs > top + KERB, roofs, top)
    if rims.of_roof.any():
        roofs = _completed(roofs, rooms, walls, overhead % 2 == 1)
    mended = roofs > top.clip(0)
    overhead[mended] = 1

    notes = ["Holes in roofs were closed."] * bool(mended.any())
    if (walls & ~ndimage.binary_dilation(roofs >= KERB, iterations=3)).sum() > 5:
        notes.append("Walls and screens under 1 m thick, with no roof on them, were left out.")
    return roofs.clip(0), _overhung(rooms, walls, overhead), notes


def _overhung(rooms: np.ndarray, walls: np.ndarray, overhead: np.ndarray) -> np.ndarray:
    """A closed body overhead is crossed twice. A single sheet is a canopy, unless it has walls
    most of the way round: then it is a building with a hole in its side.
    """
    sheltered = np.isin(rooms, np.unique(rooms[overhead == 0])) & ~walls & (overhead > 0)
    parts, count = ndimage.label(sheltered)
    beside = [ndimage.binary_dilation(cells)[sheltered] for cells in (walls, ~walls & ~sheltered)]
    walled, exposed = (np.bincount(parts[sheltered], near, count + 1) for near in beside)
    return sheltered & ((overhead % 2 == 0) | (exposed > walled)[parts])


def _rims(triangles: Triangles) -> Rims:
    from trimesh.grouping import unique_rows

    corners = triangles.reshape(-1, 3)
    kept, indices = unique_rows(corners - corners.min(axis=0), digits=2)
    vertices, faces = corners[kept], indices.reshape(-1, 3)
    edges = np.sort(np.stack([faces, np.roll(faces, 1, axis=1)], axis=-1).reshape(-1, 2))
    _, first, uses = np.unique(edges @ [len(vertices), 1], return_index=True, return_counts=True)
    first = first[uses % 2 == 1]
    first = first[vertices[edges[first], 2].max(axis=1) >= KERB]
    return Rims(vertices, edges[first], first // 3, plan_areas(triangles[first // 3]) > 0.01)


def _broken_walls(triangles: Triangles, rims: Rims, lattice: Lattice) -> np.ndarray:
    """A wall that has lost one of its two triangles still stands along the other's whole width."""
    faces = triangles[np.unique(rims.faces[~rims.of_roof])]
    faces = faces[(faces[..., 2].min(axis=1) < KERB) & (faces[..., 2].max(axis=1) > HEADROOM)]
    return trace(faces.reshape(-1, 3), np.roll(faces, 1, axis=1).reshape(-1, 3), lattice)


def _lids(rims: Rims, lattice: Lattice) -> tuple[Heights, np.ndarray]:
    """The heights of lids on the rims' loops, and the cells that those loops enclose.

    A courtyard, or a seam between pieces, lies within an even number of loops of about one height.
    """
    links = coo_array((np.ones(len(rims.edges)), rims.edges.T), shape=(len(rims.vertices),) * 2)
    count, labels = connected_components(links, directed=False)
    loop, ends = labels[rims.edges[:, 0]], rims.vertices[rims.edges]
    # Bare walls whose rim comes down to the ground are screens, not buildings without a roof.
    feet = np.bincount(loop, ends[..., 2].min(axis=1) < KERB, count)
    chosen = ((feet == 0) | (np.bincount(loop, rims.of_roof, count) > 0))[loop]
    loop, ends = loop[chosen], ends[chosen]
    level, hub = np.full(count, np.inf), np.zeros((count, 1, 3))
    np.minimum.at(level, loop, np.where(ends[..., 2] >= KERB, ends[..., 2], np.inf).min(axis=1))
    # Fanning out from its lowest point also closes a loop that ends on the ground.
    order = np.argsort(-ends[..., 2].ravel())
    hub[np.repeat(loop, 2)[order], 0] = ends.reshape(-1, 3)[order]

    fans = crossings(np.concatenate([ends, hub[loop]], axis=1), lattice)
    keys = np.concatenate([loop[owner] * np.int64(lattice.size) + at for at, _, owner in fans])
    keys, times = np.unique(keys, return_counts=True)
    loops, cells = np.divmod(keys[times % 2 == 1], lattice.size)
    lids, lowest = np.zeros(lattice.size), np.full(lattice.size, np.inf)
    np.maximum.at(lids, cells, level[loops])
    np.minimum.at(lowest, cells, level[loops])
    # A loop with more than two feet is not closed by one line, and may take in a courtyard.
    trusted = np.bincount(cells[feet[loops] <= 2], minlength=lattice.size)
    enclosed = (trusted % 2 == 1) | ((trusted > 0) & (lids > lowest + 2 * HEADROOM))
    return lids.reshape(lattice.shape), enclosed.reshape(lattice.shape)


def _completed(roofs: Heights, rooms: np.ndarray, walls: np.ndarray, sheet: np.ndarray) -> Heights:
    """With the rest of each partial roof, at the height of the nearest piece."""
    share = np.bincount(rooms.ravel(), sheet.ravel()) / np.bincount(rooms.ravel()).clip(1)
    partial = (share[rooms] > MOSTLY_ROOFED) & ~walls & (rooms != rooms[0, 0])
    holes = partial & (roofs < KERB)
    if not holes.any():
        return roofs
    nearest = ndimage.distance_transform_edt(
        holes | ~partial, return_distances=False, return_indices=True
    )
    holes |= walls & (roofs < KERB) & ndimage.binary_dilation(holes, np.ones((3, 3), bool))
    return np.where(holes, roofs[tuple(nearest)], roofs)
