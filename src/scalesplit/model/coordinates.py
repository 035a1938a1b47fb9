"""What a network is told about where its cells lie."""

import numpy as np
import torch
from jaxtyping import Float

from scalesplit.grid.grid import Grid
from scalesplit.grid.patches import Patches
from scalesplit.model.frames import upload
from scalesplit.model.networks.backbone import Edges
from scalesplit.model.specification import OperatorSettings

# The distance, in cells, over which the ends of an open axis fade from view.
FADING = 8.0


def coordinate_features(
    grid: Grid, patches: Patches, settings: OperatorSettings
) -> dict[str, Float[np.ndarray, "patch _feature _x _y _z"]]:
    """For each axis that has any, features that vary along that axis alone."""
    features = {}
    for axis, size in enumerate(grid.shape):
        positions = patches.positions(axis)
        inside = positions.clip(0, size - 1)
        lines = []
        if not grid.periodic[axis]:
            if settings.positions == "share":
                lines.append(positions / (size - 1))
            else:
                distances = inside, size - 1 - inside
                lines += [np.exp(-cells / FADING) for cells in distances]
            if settings.network.has_halo and settings.network.fold == 1:
                lines.append(np.sign(positions - inside))
        elif settings.network.takes_patch_coordinates:
            lines.append((positions - positions[:, :1]) / (patches.shape[axis] - 1))
        if grid.is_stretched(axis):
            sizes = np.log(grid.cell_sizes(axis) / grid.spacing[axis])
            lines.append(sizes[patches.cells(grid)[axis]])
        if lines:
            others = tuple(2 + other for other in range(3) if other != axis)
            features["xyz"[axis]] = np.expand_dims(np.stack(lines, 1), others).astype(np.float32)
    return features


def edges_of(
    grid: Grid, patches: Patches, whole: tuple[bool, bool, bool], device: torch.device
) -> Edges:
    masks = {}
    for axis, size in enumerate(grid.shape):
        if not (whole[axis] or grid.periodic[axis]):
            positions = patches.positions(axis)
            masks[axis] = upload((positions >= 0) & (positions < size), device)
    return Edges(whole, grid.periodic, masks)
