"""The paper's recipes and its baselines', by name."""

from collections.abc import Callable

from scalesplit.paper import baseline_recipes, published
from scalesplit.training.recipes.budget import TrainingBudget
from scalesplit.training.recipes.recipe import Recipe

RECIPES: dict[str, Callable[[TrainingBudget], Recipe]] = {
    "paper": published.sized,
    "paper-mhd64": lambda _: published.MHD64,
    "paper-jhtdb256": lambda _: published.JHTDB256,
    "paper-urban": published.urban,
    **baseline_recipes.RECIPES,
}


def by_name(budget: TrainingBudget, name: str) -> Recipe:
    return RECIPES[name](budget)
