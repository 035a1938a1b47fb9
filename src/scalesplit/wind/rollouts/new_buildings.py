"""Reading the buildings that are to stand in the place of the data's own."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from scalesplit.data.dataset import Dataset
from scalesplit.data.mask_files import read_mask_file
from scalesplit.data.solids import Mask
from scalesplit.errors import ScaleSplitError
from scalesplit.grid.grid import AXES
from scalesplit.grid.regions import Region, side
from scalesplit.progress import note
from scalesplit.wind.rollouts.site import Site


def read_buildings(path: Path, data: Dataset, old: Site, marks: str | None) -> Mask:
    """An unlabelled array that fits in several ways has its axes in the data's own order."""
    if not path.exists():
        raise ScaleSplitError(f"{path} does not exist.")
    stored, shape = next(iter(data.store.variables.values())).axes, old.grid.shape
    order = "".join(axis for axis in stored if axis in AXES)
    coordinates = [np.asarray(points) for points in old.grid.coordinates]
    (marked, *_), may_mark_air = read_mask_file(
        path, coordinates, order, AXES[old.up], ground=old.ground
    )
    top = side(shape, old.up, -1)
    if marks is None and may_mark_air and marked(top).mean() > 0.5:
        note(f"{path} marks the top of the domain, so its ones are read as air.")
        marks = "fluid"
    # A map of buildings need not repeat the one solid level that is the data's ground.
    keeps_floor = old.solids.read(side(shape, old.up, 0)).all()

    def find(region: Region) -> np.ndarray:
        solid = marked(region) ^ (marks == "fluid")
        if keeps_floor and region[old.up].start == 0:
            old.upright(solid)[..., 0] = True
        return solid

    new = replace(old, solids=Mask(shape, find))
    if new.solids.share == 1:
        raise ScaleSplitError(f"By {path}, every cell is solid.")
    if (new.solids.read(top) & ~old.solids.read(top)).any():
        raise ScaleSplitError(
            f"The buildings of {path} do not fit under the lid: they reach the data's highest "
            f"level, at {old.levels[-1]:.6g}."
        )
    (ours, _), (lowest, usual) = (
        np.quantile(site.lowest_air, (0.1, 0.3), method="lower") for site in (new, old)
    )
    if ours > usual or ours < old.lowest_air.min():
        raise ScaleSplitError(
            f"The ground of {path} lies at {new.bottoms[min(ours, len(new.levels) - 1)]:.6g}, but "
            f"that of the data at {old.bottoms[lowest]:.6g}; its heights seem to have another "
            "datum. Give them in the data's own coordinates."
        )
    return new.solids
