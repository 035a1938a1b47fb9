"""The default recipe: a local Child and a small Parent, sized to the flow and the budget."""

import math
from typing import NamedTuple

import numpy as np
import torch

from scalesplit.data.constraints.means import has_closed_domain
from scalesplit.execution import ranks
from scalesplit.grid.grid import Shape
from scalesplit.grid.resampling import coarse_shape
from scalesplit.hardware import choose_dtype
from scalesplit.model.networks.hybrid import HybridSettings
from scalesplit.model.networks.local import LocalSettings
from scalesplit.model.specification import OperatorSettings
from scalesplit.training.recipes.budget import TrainingBudget
from scalesplit.training.recipes.recipe import Recipe, Stage


class Size(NamedTuple):
    width: int
    depth: int
    patch: int
    # The side of a cube with as many cells as the coarse grid.
    coarse: int
    # With fewer updates than this, the size before does better in the same time.
    updates: int


SIZES = (
    Size(16, 4, 16, 16, 0),
    Size(16, 6, 16, 24, 2_500),
    Size(32, 6, 16, 24, 4_500),
    Size(48, 8, 20, 32, 10_000),
    Size(64, 10, 24, 40, 20_000),
    Size(96, 12, 24, 48, 100_000),
)
PARENT_SHARE = 0.2
# Time for more updates than this goes into larger batches.
MOST_UPDATES = 40_000
LARGEST_BATCH = 16
# Sweeps pay once the flow moves this many cells a step.
SWEEP_FROM = 0.8
LONGEST_SWEEP = 12
# On a CPU, compiling takes a minute or two and saves only the passes between convolutions.
CPU_COMPILE_MINUTES = 30


def sized(budget: TrainingBudget, _name: str = "default") -> Recipe:
    shape, device = budget.problem.grid.shape, budget.device
    # oneDNN, several times faster than torch's own float32 convolution, skips a batch of one.
    slow = device.type == "cpu" and choose_dtype("auto", device) == torch.float32
    fewest = (2 if slow else 1) * ranks.count()

    def updates(size: Size) -> float:
        x, y, z = (min(size.patch, length) for length in shape)
        work = _child(size, budget.travel).update_work((x, y, z), fewest)
        return (1 - PARENT_SHARE) * budget.updates(work)

    def room(size: Size) -> float:
        """How many patches' activations, in float32, fit into half of the memory."""
        cells = (size.patch + 2 * size.depth) ** 3
        return budget.memory / 2 / (28 * size.width * size.depth * cells)

    fitting = [size for size in SIZES if updates(size) >= size.updates and room(size) >= 2]
    size = max(fitting, default=SIZES[0])
    multiple = min(updates(size) / MOST_UPDATES, room(size) / 2, LARGEST_BATCH)
    coarse = _coarse_grid(shape, size.coarse)
    parent = HybridSettings(
        width=max(size.width // 32 * 16, 16),
        depth=max(size.depth // 2, 4),
        sweep=_sweep(budget.travel * max(coarse) / max(shape)),
    )
    return Recipe(
        coarse=coarse,
        parent=OperatorSettings(network=parent),
        child=OperatorSettings(network=_child(size, budget.travel), patch=size.patch),
        condition="change",
        bulk=has_closed_domain(budget.problem.grid, budget.problem.static_channels),
        constraints=("auto",),
        parent_training=_stage(PARENT_SHARE, fewest),
        pretraining=None,
        fine_tuning=_stage(1 - PARENT_SHARE, fewest * max(int(multiple), 1)),
        selection="normalized",
        compile=False if device.type == "cpu" and budget.minutes < CPU_COMPILE_MINUTES else None,
    )


def _child(size: Size, travel: float) -> LocalSettings:
    sweep = _sweep(travel)
    # The sweeps cost about as much as a block, and reach farther.
    return LocalSettings(
        width=size.width,
        products=-(-size.width // 32) * 16,
        depth=size.depth - bool(sweep),
        sweep=sweep,
    )


def _sweep(travel: float) -> int:
    """The fastest cells move about twice as far as the typical ones."""
    return min(math.ceil(2 * travel) + 1, LONGEST_SWEEP) if travel >= SWEEP_FROM else 0


def _coarse_grid(shape: Shape, side: int) -> Shape:
    """The finest with at most side³ cells, and at most half the points along the longest axis."""
    longest = min(max(max(shape) // 2, 2), 16 * side)
    while np.prod(coarse_shape(shape, longest)) > side**3:
        longest -= 1
    return coarse_shape(shape, longest)


def _stage(share: float, batch: int) -> Stage:
    return Stage(
        share=share,
        batch=batch,
        learning_rate=4e-3,
        weight_decay=0.01,
        optimizer="soap",
        schedule="linear",
        loss="rmse",
        noise=1.0,
        symmetries="data",
    )
