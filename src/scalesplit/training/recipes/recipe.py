"""A recipe: a model's architecture and how each of its stages is trained."""

import contextlib
import json
import math
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, ValidationError

from scalesplit.errors import ScaleSplitError
from scalesplit.hardware import Precision
from scalesplit.model.networks.custom import register_network
from scalesplit.model.specification import Architecture, Protocol
from scalesplit.settings import Names, Settings, first_problem

StageName = Literal["parent_training", "pretraining", "fine_tuning"]
# The baselines have the MSE of normalized and of physical fields, and H¹. CRPS scores two draws.
Loss = Literal["nrmse", "rmse", "mse", "physical", "h1", "crps"]
UPDATES_A_STEP, FEWEST_CLOSURE_STEPS, MOST_CLOSURE_STEPS = 10, 3, 2000


class Stage(Settings):
    """Ends after `steps` updates (or `epochs`), or when its share of the time is used."""

    share: float = Field(gt=0)
    steps: int | None = Field(default=None, ge=1)
    epochs: float | None = Field(default=None, gt=0)
    patches_per_pair: int = Field(default=1, ge=1)
    batch: int = Field(ge=1, le=65536)
    learning_rate: float = Field(gt=0)
    weight_decay: float = Field(default=1e-4, ge=0)
    optimizer: Literal["adamw", "soap"] = "adamw"
    schedule: Literal["cosine", "linear"] = "cosine"
    loss: Loss = "nrmse"
    # Half of the input patches get white noise, of up to this many times a step's usual change.
    noise: float = Field(default=0, ge=0, le=10)
    # Augment with the symmetries that the grid allows, or only those that the data show too.
    symmetries: Literal["grid", "data"] | None = None

    def update_count(self, pairs: int) -> int | None:
        if self.steps is not None or self.epochs is None:
            return self.steps
        return max(round(self.epochs * pairs * self.patches_per_pair / self.batch), 1)


class Recipe(Architecture):
    parent_training: Stage | None
    # The Child without its condition, then with it.
    pretraining: Stage | None
    fine_tuning: Stage | None
    # In fine-tuning the Parent is frozen, learns too, or is replaced by the coarse target.
    coupling: Literal["frozen", "joint", "target"] = "frozen"
    # Checkpoints are chosen by validation MSE in these units.
    selection: Literal["physical", "normalized"] = "physical"
    # Names such as mirror-z, which replace what the stages would take from the grid or the data.
    symmetries: Names | None = ("auto",)
    # Changes to the constraints that the data obey, such as no-divergence; empty seeks none.
    constraints: Names | None = ()
    # The most time, beside the stages' shares, and the most steps that fitting the closure takes.
    closure_share: float = Field(default=0.12, gt=0)
    closure_steps: int | None = Field(default=None, ge=FEWEST_CLOSURE_STEPS)
    data_fraction: float = Field(default=1.0, gt=0, le=1)
    precision: Precision = "auto"
    # None compiles the stages that are long enough to repay it.
    compile: bool | None = None
    rollout: Protocol = Protocol()

    @property
    def architecture(self) -> Architecture:
        own = {name: getattr(self, name) for name in Architecture.model_fields}
        # Networks that are told the earlier frame, or noise, do the closure's work themselves.
        own["closure"] &= not (self.previous or self.noise_channels)
        return Architecture(**own)

    @property
    def stages(self) -> dict[StageName, Stage]:
        stages: dict[StageName, Stage | None] = {
            "parent_training": self.parent_training if self.parent else None,
            "pretraining": self.pretraining if self.child else None,
            "fine_tuning": self.fine_tuning if self.child else None,
        }
        # No other loss teaches a Child what to do with its noise.
        drawn = {"loss": "crps"} if self.noise_channels else {}
        return {
            name: stage if name == "parent_training" else stage.model_copy(update=drawn)
            for name, stage in stages.items()
            if stage is not None
        }

    @property
    def total_share(self) -> float:
        return sum(stage.share for stage in self.stages.values()) + self.closing_share

    @property
    def closing_share(self) -> float:
        return self.closure_share * self.architecture.closure

    def closure_length(self, pairs: int) -> int:
        """Unless it is set, in proportion to the updates of the last stage."""
        updates = [*self.stages.values()][-1].update_count(pairs) or math.inf
        return self.closure_steps or int(
            min(max(updates / UPDATES_A_STEP, FEWEST_CLOSURE_STEPS), MOST_CLOSURE_STEPS)
        )

    def with_settings(self, settings: Mapping[str, Any]) -> "Recipe":
        """A copy with dotted keys, such as `child.network.width`, replaced."""
        tree = self.model_dump()
        # A kind of network comes first, since another kind has other settings.
        for key, value in sorted(settings.items(), key=lambda item: not item[0].endswith(".kind")):
            *path, last = key.split(".")
            branch = tree
            for name in path:
                if not isinstance(branch.get(name), dict):
                    branch[name] = {}
                branch = branch[name]
            if last == "kind" and branch.get(last) != value:
                branch.clear()
            # TOML has no null.
            branch[last] = None if isinstance(value, str) and value.lower() == "none" else value
        try:
            recipe = Recipe.model_validate(tree)
        except ValidationError as error:
            raise ScaleSplitError(f"Bad recipe setting {first_problem(error)}.") from None
        if conflict := recipe._conflict():
            raise ScaleSplitError(f"The recipe has {conflict}.")
        return recipe

    def _conflict(self) -> str | None:
        if not (self.parent or self.child):
            return "neither a Parent nor a Child"
        if self.noise_channels and not self.child:
            return "noise_channels but no Child to draw with them"
        if not self.noise_channels and any(stage.loss == "crps" for stage in self.stages.values()):
            return "the loss crps but no noise_channels"
        if self.parent and not self.parent_training:
            return "a Parent but no parent_training"
        if self.child and not (self.pretraining or self.fine_tuning):
            return "a Child but neither pretraining nor fine_tuning"
        if self.parent and self.condition == "input":
            return "a Parent, which condition=input does not use; set parent=none"
        if not self.parent and self.coupling != "frozen":
            return f"coupling={self.coupling} but no Parent"
        if self.parent and self.parent.predicts == "residual":
            return "a Parent that predicts a residual, which only a Child can"
        forecast = self.parent and self.condition == "forecast" and not self.pretraining
        if self.child and self.child.predicts == "residual" and not forecast:
            return "a residual Child, which needs a Parent, condition=forecast and pretraining=none"
        return None


def read_recipe_file(path: Path) -> dict[str, Any]:
    """A TOML file's contents under dotted keys."""
    try:
        return flattened(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise ScaleSplitError(f"{path} is not TOML in UTF-8: {error}.") from None


def parse_assignment(text: str) -> tuple[str, Any]:
    """KEY=VALUE as typed after --set. Validation converts the text; only lists need splitting."""
    key, equals, value = (part.strip() for part in text.partition("="))
    if not (key and equals and value):
        raise ScaleSplitError(f"--set takes KEY=VALUE, such as fine_tuning.batch=4, not '{text}'.")
    if ".options." in key:
        # Nothing validates a user's own options, so numbers and lists are read as JSON here.
        with contextlib.suppress(ValueError):
            return key, json.loads(value)
    return key, value.strip("[]()").split(",") if "," in value else value.strip("\"'")


def flattened(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for key, value in tree.items():
        if isinstance(value, type):
            # A module class stands for its registered name.
            value = {"kind": register_network(value).__name__}
        nested = isinstance(value, Mapping)
        settings.update(flattened(value, f"{prefix}{key}.") if nested else {prefix + key: value})
    return settings
