"""A design, and the existing site that it replaces, on the cells that the wind is mapped on."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage

from scalesplit.errors import ScaleSplitError
from scalesplit.wind.design.buildings.lengths import WIDEST
from scalesplit.wind.design.buildings.plan import Heights, Lattice, Plan
from scalesplit.wind.design.buildings.projection import bearing_and_latitude
from scalesplit.wind.design.buildings.reading import read_buildings
from scalesplit.wind.design.options import DesignOptions

# The map reaches this many times the tallest building's height beyond the buildings.
MARGIN = 2
# In metres: the ground that counts as near a building, and the least margin.
NEAR = 30.0
# A map has cells of 1 m if there are at most this many, and otherwise of 2 m.
MOST_FINE_CELLS = 200_000


@dataclass(frozen=True)
class Site:
    """Lengths are those of the user's files, in metres, even in a scale model."""

    name: str
    lattice: Lattice
    heights: Heights
    before: Heights | None
    # A pyproj.CRS, if the site is placed on the Earth.
    crs: Any
    # The compass bearing of +y.
    north: float
    latitude: float | None
    scale: float
    notes: list[str]

    @classmethod
    def read(cls, path: Path, options: DesignOptions) -> "Site":
        plans = [read_buildings(path, options)]
        notes = list(plans[0].notes)
        if options.before is not None:
            plans.append(read_buildings(options.before, options, plans[0].crs))
            _require_one_place(path.name, options.before.name, *plans)
            notes += [f"Existing site: {note}" for note in plans[1].notes if note not in notes]
        corners = np.concatenate([plan.bounds() for plan in plans])
        # Two more metres bring the centres of the outer cells that far too.
        margin = max(MARGIN * max(plan.heights.max() for plan in plans), NEAR) + 2
        lattice = Lattice.around(corners.min(axis=0) - margin, corners.max(axis=0) + margin)
        if lattice.size > MOST_FINE_CELLS:
            # Every second cell is kept, with its centre where it was.
            rows, columns = lattice.shape
            west, south = lattice.west // 2 * 2 - 0.5, lattice.south // 2 * 2 - 0.5
            lattice = Lattice(west, south, (rows // 2 + 1, columns // 2 + 1), 2.0)
        scale, crs = options.scale, plans[0].crs
        maps = [(plan.on(lattice) / scale).astype(np.float32) for plan in plans]
        north, latitude = 0.0, None
        if crs is not None:
            north, latitude = bearing_and_latitude(crs, *corners.mean(axis=0))
        return cls(
            path.name,
            Lattice(
                lattice.west / scale, lattice.south / scale, lattice.shape, lattice.cell / scale
            ),
            maps[0],
            maps[1] if len(maps) > 1 else None,
            crs,
            north if options.north is None else options.north,
            latitude,
            scale,
            notes,
        )

    @cached_property
    def open(self) -> np.ndarray:
        return self.heights == 0

    @cached_property
    def near(self) -> np.ndarray:
        """The open ground among and beside the buildings."""
        distances = ndimage.distance_transform_edt(self.open, self.lattice.cell * self.scale)
        return self.open & (distances <= NEAR)

    def describe(self) -> str:
        width, depth = ((np.ptp(np.flatnonzero(self.heights.any(axis))) + 1) for axis in (0, 1))
        cell = self.lattice.cell
        system = f", in {self.crs.name}" if self.crs else ""
        return (
            f"The buildings cover {width * cell:.4g} × {depth * cell:.4g} m and are up to "
            f"{self.heights.max():.3g} m tall. The map has cells of {cell:.3g} m{system}."
        )


def _require_one_place(name: str, other: str, design: Plan, before: Plan) -> None:
    (low, high), (other_low, other_high) = design.bounds(), before.bounds()
    gap = np.maximum(low - other_high, other_low - high).max()
    width = (np.maximum(high, other_high) - np.minimum(low, other_low)).max()
    if gap > 300 or width > WIDEST:
        raise ScaleSplitError(
            f"{name} and {other} lie in different places; export both on the same coordinates."
        )
