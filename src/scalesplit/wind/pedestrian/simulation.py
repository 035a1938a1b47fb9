"""The wind on a site, by large-eddy simulation."""

from collections.abc import Sequence

import numpy as np

from scalesplit.errors import ScaleSplitError
from scalesplit.progress import track
from scalesplit.wind.pedestrian.similarity import (
    TurnedSite,
    choose_resolution,
    level_weights,
    typical_width,
    unit_ratio,
)
from scalesplit.wind.pedestrian.site import (
    HeightMap,
    SpeedRatios,
    require_positive,
    require_question,
)

# Cells along a side of the map. A site that fills it takes several gigabytes.
WIDEST = 1200
# The typical building's least width, and the largest roughness length, in cells.
NARROWEST, ROUGHEST = 3.0, 2.0


def simulate_site(
    site: HeightMap,
    directions: Sequence[float],
    *,
    roughness: float,
    height: float = 1.5,
    reference_height: float = 10.0,
    resolution: float | None = None,
    seed: int = 0,
) -> SpeedRatios:
    """Simulate each wind in turn. Directions are where it comes from, in degrees from north.

    Lengths are in metres. `resolution` is the solver's cell, by default `choose_resolution`'s.
    """
    from scalesplit.wind.pedestrian.les.averaging import simulate_roofs

    require_question(directions, reference_height=reference_height)
    resolution = settle_resolution(site, roughness, height, resolution)
    weights = level_weights(height, resolution)
    weights *= unit_ratio(resolution, roughness, reference_height)
    maps = []
    for direction in track(directions, "Simulating", len(directions)):
        turned = TurnedSite(site, direction, resolution)
        levels = simulate_roofs(turned.roofs, roughness / resolution, seed=seed)
        maps.append(turned.restore(np.einsum("slxy,l->sxy", levels[:2], weights)))
    return SpeedRatios(*np.stack(maps, axis=1))


def settle_resolution(
    site: HeightMap, roughness: float, height: float, resolution: float | None
) -> float:
    """Check a question about a site, and return the cell in metres that answers it."""
    require_positive(roughness=roughness, height=height)
    resolution = choose_resolution(site, height) if resolution is None else resolution
    require_positive(resolution=resolution)
    level_weights(height, resolution)
    side = max(site.heights.shape) * site.cell
    if side > WIDEST * resolution:
        raise ScaleSplitError(
            f"The map is {side:.4g} m wide, but at most {WIDEST * resolution:.4g} m fit the cells "
            f"of {resolution:.3g} m that the wind at {height:g} m needs. Check the units, or cut "
            "the site down."
        )
    if (width := typical_width(site)) < NARROWEST * resolution:
        raise ScaleSplitError(
            f"The buildings are typically {width:.2g} m wide, too narrow for cells of "
            f"{resolution:.2g} m, which their height and the wind at {height:g} m call for. "
            "Check the units."
        )
    if roughness > ROUGHEST * resolution:
        raise ScaleSplitError(
            f"A roughness length of {roughness:g} m is too large for the wind at {height:g} m; "
            "a city's is about 1 m at full scale."
        )
    return resolution
