"""Which axis points up."""

import numpy as np

from scalesplit.data.dataset import Dataset
from scalesplit.data.solids import Mask
from scalesplit.grid.grid import AXES
from scalesplit.grid.regions import side


def vertical_axis(data: Dataset, solids: Mask) -> int:
    """The axis given as --vertical; else the one at whose low end the solids stand."""
    options = data.store.options
    footing = [
        solids.read(side(solids.shape, axis, 0)).mean()
        - solids.read(side(solids.shape, axis, -1)).mean()
        for axis in range(3)
    ]
    stated = AXES.index(options.vertical)
    # Buildings that the domain's edge cuts through stand on a side too, so the lead must be clear.
    if "vertical" in options.model_fields_set or max(footing) <= 4 * max(footing[stated], 0):
        return stated
    return int(np.argmax(footing))
