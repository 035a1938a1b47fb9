"""Buildings from STL and OBJ files."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import ndimage

from scalesplit.errors import ScaleSplitError
from scalesplit.wind.design.buildings.ground import (
    find_ground,
    ground_levels,
    levelling_note,
    require_flat,
    settle_overhangs,
    span,
)
from scalesplit.wind.design.buildings.lengths import (
    LOWEST,
    WIDEST,
    metres,
    require_plausible,
)
from scalesplit.wind.design.buildings.mesh_files import named_unit, read_triangles
from scalesplit.wind.design.buildings.plan import KERB, Heights, Lattice, Plan, no_buildings
from scalesplit.wind.design.buildings.roofs import survey_roofs
from scalesplit.wind.design.buildings.triangles import Triangles, crossings, highest
from scalesplit.wind.design.options import DesignOptions

# A ground plate may be this many times as wide as the widest site.
PLATE_WIDTH = 10
# A slab under everything is a plate if it is thinner than this share of its width.
PLATE_THICKNESS = 0.03


def read_mesh(path: Path, options: DesignOptions) -> Plan:
    unit = options.units or named_unit(path)
    triangles = read_triangles(path) * (metres(unit) * options.scale)
    extents = np.ptp(triangles, axis=(0, 1))
    require_plausible(
        path.name, max(extents[1:].min(), 1e-9), extents.max(), options.scale, PLATE_WIDTH * WIDEST
    )
    ground_level = options.ground_level
    if ground_level is not None:
        options = options.model_copy(update={"ground_level": ground_level * metres(unit)})
    plan = _upright_plan(path.name, triangles, options)
    named = [f"The file gives its lengths in {unit}."] * (unit != options.units and unit != "m")
    return replace(plan, notes=named + plan.notes)


def _upright_plan(source: str, triangles: Triangles, options: DesignOptions) -> Plan:
    """Without --up, z is up unless only y makes sense. If both do, the user must choose."""
    if options.up:
        return _plan(source, triangles if options.up == "z" else _y_up(triangles), options)
    y_rests, z_rests = np.abs(triangles[..., 1:].min(axis=(0, 1))) < 0.01
    try:
        plan = _plan(source, triangles, options)
    except ScaleSplitError as error:
        with suppress(ScaleSplitError):
            plan = _plan(source, _y_up(triangles), options.model_copy(update={"overhangs": None}))
            # An arch on its side is a sound building too, so a lone shape proves nothing.
            if ndimage.label(plan.heights)[1] > 2 or (y_rests and not z_rests):
                return replace(plan, notes=["The file has y up, so north is -z.", *plan.notes])
        raise ScaleSplitError(f"{error} If y is up, pass --up y.") from None
    if y_rests and not z_rests:
        try:
            _plan(source, _y_up(triangles), options.model_copy(update={"overhangs": None}))
        except ScaleSplitError:
            return plan
        raise ScaleSplitError(f"{source} rests on y = 0, not on z = 0; pass --up y or --up z.")
    return plan


def _y_up(triangles: Triangles) -> Triangles:
    return triangles[..., [0, 2, 1]] * (1, -1, 1)


def _plan(source: str, triangles: Triangles, options: DesignOptions) -> Plan:
    triangles, notes = _on_level_ground(source, triangles, options)
    standing = (triangles[..., 2].max(axis=1) >= KERB)[:, None, None]
    if not standing.any():
        raise no_buildings(source)
    low = triangles.min(axis=(0, 1), where=standing, initial=np.inf)
    high = triangles.max(axis=(0, 1), where=standing, initial=-np.inf)
    require_plausible(source, high[2], (high - low)[:2].max(), options.scale)
    lattice = Lattice.around(low[:2], high[:2])
    roofs, overhung, mending = survey_roofs(triangles, lattice)
    removed, settling = settle_overhangs(source, overhung, lattice, options)
    roofs[removed] = 0
    # A hill among the buildings shows only now.
    ground_levels(source, roofs, find_ground(roofs), lattice.cell)
    return Plan(roofs, lattice, notes=notes + mending + settling)


def _on_level_ground(
    source: str, triangles: Triangles, options: DesignOptions
) -> tuple[Triangles, list[str]]:
    """The mesh with its ground at z = 0, and without its ground plate."""
    if options.ground_level is not None:
        return triangles - (0, 0, options.ground_level * options.scale), []
    low, high = triangles.min(axis=(0, 1))[:2], triangles.max(axis=(0, 1))[:2]
    lattice = Lattice.around(low, high, max(2, (high - low).max() / 1000))
    surface = highest(triangles, lattice)
    ground, notes = find_ground(surface), []
    if _is_plate(triangles, surface, ground):
        levels = ground_levels(source, surface, ground, lattice.cell)
        kept = np.ones(len(triangles), bool)
        for cells, _, owners in crossings(triangles, lattice):
            kept[owners[ground.flat[cells]]] = False
        triangles, notes = triangles[kept], ["The surface under the buildings is the ground."]
    else:
        levels = _bases(source, triangles, surface, lattice)
    levelled = triangles.copy()
    levelled[..., 2] -= levels[lattice.nearest(triangles[..., 0], triangles[..., 1])]
    return levelled, notes + levelling_note(levels, options.scale)


def _is_plate(triangles: Triangles, surface: Heights, ground: np.ndarray) -> bool:
    """Whether `ground` lies under all else, and is not the roof of a podium."""
    if not ground.any() or (span(ground) < 0.8 * span(np.isfinite(surface))).any():
        return False
    level, width = surface[ground].min(), np.ptp(triangles[..., :2], axis=(0, 1))
    if np.nanmax(surface) < level + LOWEST:
        return False
    deep = triangles[triangles[..., 2] < level - max(LOWEST, PLATE_THICKNESS * width.max())]
    walled = len(deep) and (np.ptp(deep[:, :2], axis=0) > 0.8 * width).all()
    return abs(level) < KERB or not walled


def _bases(source: str, triangles: Triangles, surface: Heights, lattice: Lattice) -> Heights:
    """Without a plate, the ground is where the nearest building begins."""
    covered = np.isfinite(surface)
    # Walls alone have nothing that is seen from above.
    covered[lattice.nearest(triangles[..., 0], triangles[..., 1])] = True
    buildings, count = ndimage.label(covered, np.ones((3, 3)))
    bases = np.full(count + 1, np.inf)
    owners = buildings[lattice.nearest(triangles[..., 0], triangles[..., 1])]
    np.minimum.at(bases, owners.ravel(), triangles[..., 2].ravel())
    covered &= np.isfinite(bases)[buildings]
    low, high = np.percentile(bases[buildings[covered]], [2, 98], method="nearest")
    if abs(high) < 0.1 and low > -30:
        # What lies deeper are basements.
        return np.zeros(lattice.shape)
    require_flat(
        f"The base of the buildings in {source}",
        high - low,
        span(covered).max() * lattice.cell,
        " If they have basements or parts that float, give --ground-level.",
    )
    nearest = ndimage.distance_transform_edt(~covered, return_distances=False, return_indices=True)
    return np.clip(bases, low, high)[buildings[tuple(nearest)]]
