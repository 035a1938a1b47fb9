"""Telling the ground from what stands on it, and refusing terrain and overhangs."""

import numpy as np
from scipy import ndimage

from scalesplit.errors import ScaleSplitError
from scalesplit.wind.design.buildings.plan import Heights, Lattice, place
from scalesplit.wind.design.options import DesignOptions

# In metres: over three cells, the ground rises by less than this, and a wall by more.
STEP = 1.5
# The ground counts as flat within so many metres, or within this share of its width.
FLAT_RELIEF, FLAT_SLOPE = 3.0, 0.01
# In cells of 1 m: eaves and balconies are narrower, and arcades and bridges are not.
NARROWEST_OVERHANG = 4


def find_ground(surface: Heights) -> np.ndarray:
    """The gently sloping part of a surface that spans the most; NaN is no surface."""
    known = np.isfinite(surface)
    highest = ndimage.maximum_filter(np.where(known, surface, -np.inf), 3)
    lowest = ndimage.minimum_filter(np.where(known, surface, np.inf), 3)
    parts, count = ndimage.label(known & (highest - lowest < STEP))
    if not count:
        return parts > 0
    at_zero = np.abs(surface) < 0.25
    if at_zero.sum() > 0.05 * known.sum():
        return np.isin(parts, parts[at_zero]) & (parts > 0)
    spans = [parts[box].size for box in ndimage.find_objects(parts)]
    return parts == 1 + np.argmax(spans)


def span(cells: np.ndarray) -> np.ndarray:
    """How many rows and columns the marked cells reach over."""
    return np.array([np.ptp(np.flatnonzero(cells.any(axis))) + 1 for axis in (1, 0)])


def ground_levels(source: object, surface: Heights, ground: np.ndarray, cell: float) -> Heights:
    """The level of the nearest ground everywhere, if the ground is flat enough."""
    if not ground.any():
        raise ScaleSplitError(f"{source} has no level ground; the wind model knows no terrain.")
    low, high = np.percentile(surface[ground], [1, 99])
    if np.mean(surface[np.isfinite(surface)] < low - FLAT_RELIEF) > 0.05:
        low = np.nanpercentile(surface, 1)
    require_flat(f"The ground in {source}", high - low, span(ground).max() * cell)
    if high - low < 0.1:
        return np.full(surface.shape, np.median(surface[ground]))
    nearest = ndimage.distance_transform_edt(~ground, return_distances=False, return_indices=True)
    return surface[tuple(nearest)]


def require_flat(subject: str, relief: float, width: float, remedy: str = "") -> None:
    allowed = max(FLAT_RELIEF, FLAT_SLOPE * width)
    if relief > allowed:
        raise ScaleSplitError(
            f"{subject} varies by {relief:.1f} m in level, and {allowed:.1f} m is the most that "
            f"counts as flat. Neither the model nor --simulate knows terrain.{remedy}"
        )


def levelling_note(levels: np.ndarray, scale: float) -> list[str]:
    low, high = np.percentile(levels, [1, 99])
    if high - low > 0.1:
        return [f"The ground, from {low / scale:.4g} to {high / scale:.4g} m, was made level."]
    return [f"Heights are counted from the ground at {low / scale:.4g} m."] * bool(abs(low) > 0.1)


def settle_overhangs(
    source: object, overhung: np.ndarray, lattice: Lattice, options: DesignOptions
) -> tuple[np.ndarray, list[str]]:
    """Which of the cells with air beneath a roof to leave open, and a note on that."""
    wide = ndimage.binary_opening(overhung, np.ones((NARROWEST_OVERHANG,) * 2, bool))
    if not wide.any():
        return overhung, ["Narrow overhangs, such as eaves, were left out."] * bool(overhung.any())
    area = f"{wide.sum() / options.scale**2:.4g} m²"
    if options.overhangs is None:
        raise ScaleSplitError(
            f"{source} has {area} of overhangs, passages or canopies, as at "
            f"{place(lattice, wide, options.scale)}. A height map cannot hold air beneath a roof, "
            "and --simulate uses one too. If they do not matter, pass --overhangs solid to fill "
            "the space beneath them, or --overhangs open to remove what is above it."
        )
    if options.overhangs == "open":
        return overhung, [f"What stands above {area} of overhangs was removed."]
    filled = ndimage.binary_propagation(wide, mask=overhung)
    return overhung & ~filled, [f"The space beneath {area} of overhangs was filled."]
