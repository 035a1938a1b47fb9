"""The ablations of the paper's method, each as changes to its recipe (appendix D.2)."""

from typing import Any

from scalesplit.errors import ScaleSplitError
from scalesplit.grid.grid import Shape
from scalesplit.grid.resampling import coarse_shape
from scalesplit.model.networks.fourier import FourierSettings
from scalesplit.model.specification import OperatorSettings
from scalesplit.training.recipes.recipe import Recipe

REFERENCE = "paper"
COARSE_INPUT = "coarse-input"
# Table 2's variants, then Table 8's for a Parent that works on patches.
TITLES = {
    REFERENCE: "final configuration",
    "no-pretraining": "without pretraining and zero initialization",
    "no-fine-tuning": "without Child fine-tuning",
    "coarse-target": "fine-tuning with the coarse target",
    "residual": "residual on the forecast",
    "joint": "joint training",
    "coarse-smaller": "smaller coarse grid",
    "coarse-larger": "larger coarse grid",
    "patch-smaller": "smaller Child patch",
    "patch-larger": "larger Child patch",
    "parent-patch-smaller": "smaller Parent patch",
    "parent-patch-larger": "larger Parent patch",
}


def variants(recipe: Recipe, shape: Shape) -> dict[str, dict[str, Any]]:
    parent, child, first, last = recipe.parent, recipe.child, recipe.pretraining, recipe.fine_tuning
    if not (parent and child and first and last):
        raise ScaleSplitError("Ablations need the whole method: a Parent and both Child stages.")

    def merged(stage: str) -> dict[str, Any]:
        """One stage as long as the Child's two."""
        lengths = {
            key: (getattr(first, key), getattr(last, key)) for key in ("share", "epochs", "steps")
        }
        sums = {f"{stage}.{key}": a + b for key, (a, b) in lengths.items() if a and b}
        return sums | {"fine_tuning" if stage == "pretraining" else "pretraining": None}

    changes: dict[str, dict[str, Any]] = {
        REFERENCE: {},
        "no-pretraining": merged("fine_tuning") | {"child.network.zero_condition": False},
        "no-fine-tuning": merged("pretraining") | {"parent": None},
        "coarse-target": {"coupling": "target"},
        "residual": merged("fine_tuning") | {"child.predicts": "residual"},
        "joint": {"coupling": "joint"},
        COARSE_INPUT: {"parent": None, "condition": "input"},
    }
    coarse = recipe.coarse if isinstance(recipe.coarse, int) else max(recipe.coarse)
    patched = patched_parent(recipe, shape)
    for name, coarse_factor, patch_factor, parent_factor in (
        ("smaller", 1 / 2 if patched else 2 / 3, 3 / 4, 1 / 2),
        ("larger", 2 if patched else 4 / 3, 3 / 2, 2),
    ):
        side = min(max(round(coarse * coarse_factor), 2), max(shape))
        modes = _modes(parent, min(side, parent.patch or side), 1 if patched else coarse_factor)
        changes[f"coarse-{name}"] = {"coarse": side, "parent.network.modes": modes}
        side = min(max(round((child.patch or max(shape)) * patch_factor), 2), max(shape))
        modes = _modes(child, side, patch_factor)
        changes[f"patch-{name}"] = {"child.patch": side, "child.network.modes": modes}
        if patched and parent.patch:
            side = min(max(round(parent.patch * parent_factor), 2), coarse)
            modes = _modes(parent, side, 1)
            changes[f"parent-patch-{name}"] = {"parent.patch": side, "parent.network.modes": modes}
    return changes


def patched_parent(recipe: Recipe, shape: Shape) -> bool:
    coarse = coarse_shape(shape, recipe.coarse) if isinstance(recipe.coarse, int) else recipe.coarse
    return bool(recipe.parent and recipe.parent.patch and recipe.parent.patch < max(coarse))


def _modes(operator: OperatorSettings, side: int, factor: float) -> int:
    assert isinstance(operator.network, FourierSettings)
    return max(min(round(operator.network.modes * factor), side // 2), 1)
