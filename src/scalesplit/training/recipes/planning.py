"""From a recipe's name or file, and the user's settings, to a recipe and its printed plan."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import nn

from scalesplit.errors import ScaleSplitError
from scalesplit.execution import ranks
from scalesplit.files import user_path
from scalesplit.memory import GIB
from scalesplit.model.networks.custom import custom_networks
from scalesplit.model.operator import Operator
from scalesplit.model.split import SplitModel
from scalesplit.registry import RECIPES
from scalesplit.training.recipes.budget import TrainingBudget
from scalesplit.training.recipes.recipe import Recipe, StageName, flattened, read_recipe_file
from scalesplit.training.speed import nominal_speed

DEFAULT_MINUTES = 10.0
# The seconds that even the smallest update takes, on a CPU or a GPU.
UPDATE_OVERHEAD = 0.004


def recipe_for(name: str, budget: TrainingBudget) -> Recipe:
    """A registered recipe; or a user's own network alone, trained as the default's Child is."""
    if name != "default" and budget.prefer != "balance":
        raise ScaleSplitError(f"--prefer sizes the default recipe alone, not '{name}'.")
    if name in RECIPES:
        return RECIPES[name](budget, name)
    alone = {"parent": None, "bulk": False, "previous": False, "child.network.kind": name}
    return RECIPES["default"](budget).with_settings(alone | {"constraints": (), "closure": False})


def resolve(recipe: str | Path, settings: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """The built-in recipe to start from, and all settings that change it."""
    changes = flattened(settings)
    if Path(recipe).suffix.lower() == ".toml":
        changes = read_recipe_file(user_path(recipe)) | changes
        recipe = changes.pop("base", "default")
    if str(recipe) not in RECIPES and str(recipe) not in custom_networks():
        names = ", ".join([*RECIPES, *custom_networks()])
        raise ScaleSplitError(f"There is no recipe '{recipe}'; choose {names} or a .toml file.")
    return str(recipe), changes


def require_positive(minutes: float | None) -> None:
    if minutes is not None and not (isinstance(minutes, int | float) and 0 < minutes < math.inf):
        raise ScaleSplitError(f"--minutes must be a positive number, not {minutes}.")


def time_limit(recipe: Recipe, minutes: float | None) -> float | None:
    """Without --minutes, a recipe that counts its updates takes as long as they do."""
    counted = all(stage.steps or stage.epochs for stage in recipe.stages.values())
    return DEFAULT_MINUTES if minutes is None and not counted else minutes


def describe(
    model: SplitModel, recipe: Recipe, minutes: float | None, pairs: int, speed: float | None
) -> list[str]:
    """The plan, with an estimate of whichever it leaves open: the updates or the time."""
    lines = []
    for title, operator in (("Parent", model.parent), ("Child", model.child)):
        if operator is not None:
            lines.append(f"{title}: {_describe_operator(operator)}")
    for name, stage in recipe.stages.items():
        operator = trained_in(name, model)
        work = operator.settings.network.update_work(operator.patch, stage.batch)
        pace = 60 / (work / (speed or nominal_speed(model.device)) + UPDATE_OVERHEAD)
        allowed = minutes * stage.share / recipe.total_share if minutes else math.inf
        count = stage.update_count(pairs) or math.inf
        length = f"{_rounded(allowed)} minutes, roughly {_rounded(allowed * pace)} updates"
        if count < allowed * pace:
            length = f"{count:,} updates, roughly {_rounded(max(count / pace, 0.1))} minutes"
        lines.append(f"  {name}: {length}; batch {stage.batch}, {stage.optimizer}")
    if model.closure is not None:
        lines.append(f"  closure: up to {recipe.closure_length(pairs):,} steps of the whole field")
    memory = max(training_bytes(model, recipe) / GIB, 0.01)
    return [*lines, f"Memory: up to {memory:.2g} GiB, besides the program and cached frames"]


def require_shareable(model: SplitModel, recipe: Recipe) -> None:
    """Refuse what several processes would train differently from one."""
    if ranks.count() == 1:
        return
    if recipe.coupling == "joint":
        raise ScaleSplitError("Joint training runs in one process; start it without torchrun.")
    if any(isinstance(module, nn.modules.batchnorm._BatchNorm) for module in model.modules()):
        raise ScaleSplitError(
            "This network has batch normalization, whose statistics would differ among "
            "processes; start it without torchrun."
        )


def trained_in(stage: StageName, model: SplitModel) -> Operator:
    operator = model.parent if stage == "parent_training" else model.child
    assert operator is not None
    return operator


def training_bytes(model: SplitModel, recipe: Recipe) -> int:
    """An upper estimate of the memory that the largest stage needs, held frames aside."""
    needs = []
    for name, stage in recipe.stages.items():
        operator = trained_in(name, model)
        cells = stage.batch * math.prod(size + 2 * operator.network.halo for size in operator.patch)
        activations = cells * operator.network.bytes_per_cell() * operator.settings.network.depth
        # Two moments, the best weights, and a cast copy for validation.
        needs.append(activations + 14 * parameter_count(operator))
    return max(needs)


def parameter_count(operator: Operator) -> int:
    return sum(weights.numel() for weights in operator.parameters())


def _rounded(value: float) -> str:
    return f"{float(f'{value:.2g}'):,.10g}"


def _describe_operator(operator: Operator) -> str:
    network = operator.settings.network
    grid, patch = ("×".join(map(str, shape)) for shape in (operator.grid.shape, operator.patch))
    where = f"the whole {grid} grid" if grid == patch else f"{patch} patches of {grid}"
    reach = f", reach {operator.network.halo} cells" if operator.network.halo else ""
    return (
        f"{network.describe()}{reach}, {parameter_count(operator) / 1e6:.3g}M weights, on {where}"
    )
