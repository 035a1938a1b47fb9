"""The pattern that alternates from cell to cell, which no resolved flow has."""

import numpy as np
import torch
from jaxtyping import Float

from scalesplit.evaluation.errors import fluid_in
from scalesplit.evaluation.physics.gradients import BLOCK_CELLS
from scalesplit.evaluation.physics.profiles import CPU
from scalesplit.grid.regions import blocks
from scalesplit.model.frames import Frames


def checkerboard(frames: Frames, solids: Frames | None) -> Float[np.ndarray, "channel axis"]:
    """The mean square of its amplitude on the lines that meet no solid; NaN if all meet one.

    The amplitude is an alternating sum. Unless a line closes on itself, a Hann window keeps smooth
    fields from adding to it.
    """
    squares, lines = torch.zeros(frames.channels, 3, dtype=torch.float64), torch.zeros(3)
    for region in blocks(frames.grid.shape, BLOCK_CELLS):
        values, fluid = frames.read(0, region).cpu(), fluid_in(solids, region, CPU)
        for axis, size in enumerate(values.shape[1:]):
            cells = torch.arange(size, dtype=torch.float64)
            window = torch.sin(torch.pi * (cells + 0.5) / size) ** 2
            if frames.grid.periodic[axis] and size == frames.grid.shape[axis] and size % 2 == 0:
                window = torch.ones_like(window)
            weights = window * (-1) ** cells
            # Without this, a large mean would leak in on a short line.
            weights = (weights - window * weights.sum() / window.sum()) / window.sum()
            amplitudes = (values.movedim(axis + 1, -1) @ weights.to(values.dtype)).double()
            amplitudes = amplitudes.flatten(1) if fluid is None else amplitudes[:, fluid.all(axis)]
            squares[:, axis] += amplitudes.square().sum(1)
            lines[axis] += amplitudes.shape[1]
    return (squares / lines).numpy()
