"""The default recipe: a folded local Child and a small Parent, sized to the flow and the budget."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch

from scalesplit.data.constraints.means import has_closed_domain
from scalesplit.execution import ranks
from scalesplit.grid.grid import Grid, Shape
from scalesplit.grid.resampling import coarse_shape
from scalesplit.hardware import choose_dtype
from scalesplit.model.networks.hybrid import HybridSettings
from scalesplit.model.networks.local import LocalSettings
from scalesplit.model.specification import OperatorSettings
from scalesplit.training.recipes.budget import TrainingBudget
from scalesplit.training.recipes.recipe import Recipe, Stage


class Size(NamedTuple):
    width: int
    products: int
    depth: int
    patch: int
    # The side of a cube with as many cells as the coarse grid.
    coarse: int
    # The time must allow this many updates; with fewer, the size before does about as well.
    updates: int


SIZES = (
    Size(32, 16, 2, 24, 16, 0),
    Size(48, 32, 3, 28, 32, 600),
    Size(64, 32, 4, 28, 32, 6_000),
    Size(96, 48, 5, 32, 40, 12_000),
    Size(128, 64, 6, 32, 48, 25_000),
    Size(128, 128, 8, 40, 64, 100_000),
)
PARENT_SHARE = 0.2
# Time for more updates than this goes into larger batches.
MOST_UPDATES = 40_000
LARGEST_BATCH = 16
LONGEST_SWEEP = 12
# A flow that moves fewer cells a step than this does with one sweep.
SLOW_TRAVEL = 0.8
# A folded cell holds eight values of each channel; with more channels it would be too wide.
MOST_FOLDED_CHANNELS = 15
# Fitting the closure takes a few steps of the whole field. That is a small share of a training
# whose patches add up to so many fields.
CLOSURE_FIELDS = 4
# By how many sizes each preference departs from the balance.
PREFERENCES = {"speed": -1, "balance": 0, "accuracy": 1}


def sized(budget: TrainingBudget, _name: str = "default") -> Recipe:
    problem, device = budget.problem, budget.device
    # oneDNN, several times faster than torch's own float32 convolution, skips a batch of one.
    slow = device.type == "cpu" and choose_dtype("auto", device) == torch.float32
    fewest = (2 if slow else 1) * ranks.count()

    def updates(size: Size) -> float:
        plain = LocalSettings(width=size.width, products=size.products, depth=size.depth, fold=2)
        return (1 - PARENT_SHARE) * budget.updates(plain.update_work((size.patch,) * 3, fewest))

    def room(size: Size) -> float:
        """How many patches' activations, in float32, fit into half of the memory."""
        cells = (size.patch // 2 + 2 * size.depth) ** 3
        return budget.memory / 2 / (56 * size.width * size.depth * cells)

    fitting = [size for size in SIZES if room(size) >= 2] or [SIZES[0]]
    balanced = sum(updates(size) >= size.updates for size in fitting) - 1
    size = fitting[np.clip(balanced + PREFERENCES[budget.prefer], 0, len(fitting) - 1)]
    multiple = min(updates(size) / MOST_UPDATES, room(size) / 2, LARGEST_BATCH)
    shape, channels = problem.grid.shape, len(problem.channels)
    coarse = _coarse_grid(problem.grid, size.coarse)
    parent = _network(size, channels, budget.travel * max(coarse) / max(shape))
    parent |= {"swept_blocks": (1,)}
    return Recipe(
        coarse=coarse,
        parent=OperatorSettings(network=HybridSettings(**parent), positions="distance"),
        child=OperatorSettings(
            network=LocalSettings(**_network(size, channels, budget.travel)),
            patch=size.patch if channels <= MOST_FOLDED_CHANNELS else 16,
            positions="distance",
        ),
        condition="change",
        bulk=has_closed_domain(problem.grid, problem.static_channels),
        closure=updates(size) * size.patch**3 >= CLOSURE_FIELDS * math.prod(shape),
        constraints=("auto",),
        parent_training=_stage(PARENT_SHARE, fewest),
        pretraining=None,
        fine_tuning=_stage(1 - PARENT_SHARE, fewest * max(int(multiple), 1)),
        selection="normalized",
        # On a CPU nearly all the time is in convolutions, which the compiler leaves alone.
        compile=False if device.type == "cpu" else None,
    )


def _network(size: Size, channels: int, travel: float) -> dict[str, Any]:
    """For a grid on which the flow moves `travel` cells a step."""
    folds = channels <= MOST_FOLDED_CHANNELS
    # A folded cell must be wider than what it predicts.
    width = max(size.width, (channels // 2 + 1) * 16) if folds else size.width
    slow = travel < SLOW_TRAVEL
    return {
        "width": width,
        # A slow flow needs fewer products, and a wide cell can afford fewer.
        "products": max(size.products - 16 * (slow or width > size.width), 16),
        "cell_products": 2 * size.products * folds,
        "depth": size.depth,
        "fold": 1 + folds,
        # The fastest cells move about twice as far as the typical ones.
        "sweep": int(np.clip(math.ceil(2 * travel) + (not slow), 2, LONGEST_SWEEP)),
        "swept_blocks": (1,) if slow else (1, max(size.depth // 2 + 1, 2)),
    }


def _coarse_grid(grid: Grid, side: int) -> Shape:
    """The finest with at most side³ cells, and at most half the points along the longest axis."""
    longest = min(max(max(grid.shape) // 2, 2), 16 * side)
    while np.prod(coarse_shape(grid.shape, longest)) > side**3:
        longest -= 1
    # Folding an odd periodic axis leaves a seam, so a slightly coarser grid is better.
    shapes = [coarse_shape(grid.shape, points) for points in range(longest, longest * 3 // 4, -1)]
    return min(shapes, key=lambda shape: int(np.mod(shape, 2) @ grid.periodic))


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
