"""From a recipe's name or file, and the user's settings, to a recipe and its printed plan."""

import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from scalesplit.errors import ScaleSplitError
from scalesplit.surrogate.model import Surrogate
from scalesplit.surrogate.operator import Operator
from scalesplit.training import published
from scalesplit.training.recipe import Recipe, flattened, read_recipe_file
from scalesplit.training.situation import Situation

DEFAULT_MINUTES = 10.0

RECIPES: dict[str, Callable[[Situation], Recipe]] = {
    "default": published.sized,
    "paper": published.sized,
    "paper-mhd64": lambda _: published.MHD64,
    "paper-jhtdb256": lambda _: published.JHTDB256,
    "paper-urban": published.urban,
}


def resolve(recipe: str | Path, settings: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """The built-in recipe to start from, and all settings that change it."""
    changes = flattened(settings)
    if Path(recipe).suffix.lower() == ".toml":
        changes = read_recipe_file(Path(recipe)) | changes
        recipe = changes.pop("base", "default")
    if str(recipe) not in RECIPES:
        raise ScaleSplitError(
            f"There is no recipe '{recipe}'; choose {', '.join(RECIPES)} or a .toml file."
        )
    return str(recipe), changes


def time_limit(recipe: Recipe, minutes: float | None) -> float | None:
    """Without --minutes, a recipe that counts its updates takes as long as they do."""
    counted = all(stage.steps or stage.epochs for stage in recipe.stages.values())
    return DEFAULT_MINUTES if minutes is None and not counted else minutes


def describe(model: Surrogate, recipe: Recipe, minutes: float | None, pairs: int) -> list[str]:
    lines = []
    for title, operator in (("Parent", model.parent), ("Child", model.child)):
        if operator is not None:
            lines.append(f"{title}: {_describe_operator(operator)}")
    total = sum(stage.share for stage in recipe.stages.values())
    for name, stage in recipe.stages.items():
        limits = [f"{count:,} updates"] if (count := stage.update_count(pairs)) else []
        limits += [f"{minutes * stage.share / total:.2g} minutes"] if minutes else []
        lines.append(f"  {name}: {' or '.join(limits)}, batch {stage.batch}, {stage.optimizer}")
    return lines


def training_bytes(model: Surrogate, recipe: Recipe) -> int:
    """An upper estimate of the memory that the largest stage needs, held frames aside."""
    needs = []
    for name, stage in recipe.stages.items():
        operator = model.parent if name == "parent_training" else model.child
        assert operator is not None
        cells = stage.batch * math.prod(size + 2 * operator.network.halo for size in operator.patch)
        activations = cells * operator.network.bytes_per_cell() * operator.settings.network.depth
        # Two moments, the best weights, and a cast copy for validation.
        needs.append(activations + 14 * parameter_count(operator))
    return max(needs)


def parameter_count(operator: Operator) -> int:
    return sum(weights.numel() for weights in operator.parameters())


def _describe_operator(operator: Operator) -> str:
    network = operator.settings.network
    grid, patch = ("×".join(map(str, shape)) for shape in (operator.grid.shape, operator.patch))
    where = f"the whole {grid} grid" if grid == patch else f"{patch} patches of {grid}"
    reach = f", reach {operator.network.halo} cells" if operator.network.halo else ""
    return (
        f"{network.kind} network of width {network.width} and depth {network.depth}{reach}, "
        f"{parameter_count(operator) / 1e6:.3g}M weights, on {where}"
    )
