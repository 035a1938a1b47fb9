"""The roofs of a mesh that stands on z = 0, even where it has holes, and the air beneath them."""

import numpy as np
from scipy import ndimage
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from scalesplit.wind.design.buildings.plan import KERB, Heights, Lattice
from scalesplit.wind.design.buildings.triangles import Triangles, crossings, plan_areas, section

# In metres: a space of this height lets people and the wind through.
HEADROOM = 2.0003


def survey_roofs(triangles: Triangles, lattice: Lattice) -> tuple[Heights, np.ndarray, list[str]]:
    """The roofs' heights, the cells with open air beneath a roof, and notes."""
    top, overhead = np.zeros(lattice.size), np.zeros(lattice.size, int)
    for cells, heights, _ in crossings(triangles, lattice):
        np.maximum.at(top, cells, heights)
        np.add.at(overhead, cells[heights > HEADROOM], 1)
    lids, inside = _lids(triangles, lattice)
    mended = (lids > top + KERB) & (inside | (top >= KERB))
    top[mended] = lids[mended]
    overhead[mended] = 1
    roofs, overhead = top.reshape(lattice.shape), overhead.reshape(lattice.shape)

    walls = section(triangles, lattice, HEADROOM)
    rooms, _ = ndimage.label(~walls)
    outdoors = np.isin(rooms, np.unique(rooms[overhead == 0])) & ~walls
    sheltered = outdoors & (overhead > 0)
    # A closed body overhead is crossed twice. A single sheet is a canopy, unless it has walls
    # most of the way round: then it is a building with a hole in its side.
    parts, count = ndimage.label(sheltered)
    beside = [ndimage.binary_dilation(cells)[sheltered] for cells in (walls, ~walls & ~sheltered)]
    walled, exposed = (np.bincount(parts[sheltered], near, count + 1) for near in beside)
    overhung = sheltered & ((overhead % 2 == 0) | (exposed > walled)[parts])

    notes = ["Holes in roofs were closed."] * bool(mended.any())
    if (walls & ~ndimage.binary_dilation(roofs >= KERB, iterations=3)).sum() > 5:
        notes.append("Walls and screens that are thinner than 1 m were left out.")
    return roofs, overhung, notes


def _lids(triangles: Triangles, lattice: Lattice) -> tuple[np.ndarray, np.ndarray]:
    """The heights of lids on the mesh's open loops, and the cells that those loops enclose.

    A courtyard, or a seam between pieces, lies within an even number of loops of about one height.
    """
    from trimesh.grouping import unique_rows

    corners = triangles.reshape(-1, 3)
    kept, indices = unique_rows(corners - corners.min(axis=0), digits=2)
    vertices, faces = corners[kept], indices.reshape(-1, 3)
    edges = np.sort(np.stack([faces, np.roll(faces, 1, axis=1)], axis=-1).reshape(-1, 2))
    _, first, uses = np.unique(edges @ [len(vertices), 1], return_index=True, return_counts=True)
    first = first[uses % 2 == 1]
    first = first[vertices[edges[first], 2].max(axis=1) >= KERB]
    edges, of_roof = edges[first], plan_areas(triangles[first // 3]) > 0.01

    links = coo_array((np.ones(len(edges)), edges.T), shape=(len(vertices),) * 2)
    count, labels = connected_components(links, directed=False)
    loop, ends = labels[edges[:, 0]], vertices[edges]
    # Bare walls whose rim comes down to the ground are screens, not buildings without a roof.
    grounded = np.bincount(loop, ends[..., 2].min(axis=1) < KERB, count) > 0
    chosen = (~grounded | (np.bincount(loop, of_roof, count) > 0))[loop]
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
    odd = np.bincount(cells, minlength=lattice.size) % 2 == 1
    return lids, odd | (lids > lowest + 2 * HEADROOM)
