"""The baselines' recipes: Table 12 as printed, and each sized to a budget."""

import functools
from collections.abc import Callable
from typing import Literal, NamedTuple

from scalesplit.model.networks.backbone import NetworkSettings
from scalesplit.model.specification import OperatorSettings
from scalesplit.paper.baselines.eddyformer import EddyFormerSettings
from scalesplit.paper.baselines.fno import FnoSettings, MultigridSettings
from scalesplit.paper.baselines.p3d import P3dSettings
from scalesplit.paper.baselines.revit import RevitSettings
from scalesplit.paper.baselines.unet import UNetSettings
from scalesplit.training.recipes.budget import TrainingBudget
from scalesplit.training.recipes.recipe import Loss, Recipe, Stage

PublishedSize = Literal["mhd64", "jhtdb256"]

# A larger network is chosen once the time allows it this many updates.
FEWEST_UPDATES = 600


class Published(NamedTuple):
    network: NetworkSettings
    batch: int
    # None for EddyFormer, which the paper gives 80,000 updates with all of the data.
    epochs: int | None


class BaselineRecipes(NamedTuple):
    loss: Loss
    learning_rate: float
    mhd64: Published
    jhtdb256: Published
    # Smaller networks in rising order, and the learning rate that suits a short run of the first.
    smaller: tuple[NetworkSettings, ...]
    short_rate: float
    # The side of the crops that it trains on, where the grid is larger.
    crop: int | None = None
    published_prediction: Literal["state", "change"] = "state"


BASELINES = {
    "unet": BaselineRecipes(
        "mse",
        2e-4,
        Published(UNetSettings(width=64), 2, 300),
        Published(UNetSettings(width=16), 1, 300),
        (UNetSettings(width=16, depth=2), UNetSettings(width=16), UNetSettings(width=32)),
        3e-3,
    ),
    "fno": BaselineRecipes(
        "mse",
        1e-3,
        Published(FnoSettings(width=48, modes=16), 1, 400),
        Published(FnoSettings(width=12, modes=12), 1, 400),
        (FnoSettings(width=16, depth=2, modes=16), FnoSettings(width=24, modes=16)),
        3e-2,
    ),
    "mg-tfno": BaselineRecipes(
        "h1",
        1e-3,
        Published(MultigridSettings(width=64, modes=32), 1, 500),
        Published(MultigridSettings(width=40, modes=24, checkpointing=True), 1, 200),
        (
            MultigridSettings(width=16, depth=2, modes=24, padding=2),
            MultigridSettings(width=32, modes=32, padding=4),
        ),
        3e-2,
    ),
    "eddyformer": BaselineRecipes(
        "mse",
        1e-3,
        Published(EddyFormerSettings(width=32), 1, None),
        Published(EddyFormerSettings(width=32), 1, None),
        (EddyFormerSettings(width=8, depth=1, modes=9), EddyFormerSettings(width=16, depth=2)),
        3e-2,
    ),
    "p3d": BaselineRecipes(
        "physical",
        2e-4,
        Published(P3dSettings(width=128), 8, 1000),
        Published(P3dSettings(width=64), 4, 4000),
        (P3dSettings(width=16, depth=1), P3dSettings(width=32), P3dSettings(width=64)),
        1e-2,
        crop=128,
    ),
    "revit": BaselineRecipes(
        "physical",
        1e-3,
        Published(RevitSettings(width=48), 2, 300),
        Published(RevitSettings(width=48, token=4, checkpointing=True), 1, 300),
        (RevitSettings(width=16, depth=2, heads=2),),
        1e-2,
        published_prediction="change",
    ),
}


def published(baseline: BaselineRecipes, size: PublishedSize, _: TrainingBudget) -> Recipe:
    network, batch, epochs = getattr(baseline, size)
    stage = Stage(
        share=1,
        epochs=epochs,
        steps=None if epochs else 80_000,
        batch=batch,
        learning_rate=baseline.learning_rate,
        loss=baseline.loss,
    )
    return _alone(baseline, network, baseline.published_prediction, stage)


def sized(baseline: BaselineRecipes, budget: TrainingBudget) -> Recipe:
    """It predicts the change and warms its learning rate up, both of which help a short run."""
    x, y, z = (min(size, baseline.crop or size) for size in budget.problem.grid.shape)
    smallest, *larger = (*baseline.smaller, baseline.mhd64.network)
    affordable = [
        network
        for network in larger
        if budget.updates(network.update_work((x, y, z), 1)) >= FEWEST_UPDATES
    ]
    network = [smallest, *affordable][-1]
    rate = baseline.short_rate * smallest.width / network.width
    stage = Stage(share=1, batch=1, learning_rate=rate, schedule="linear", loss=baseline.loss)
    return _alone(baseline, network, "change", stage)


def _alone(
    baseline: BaselineRecipes,
    network: NetworkSettings,
    predicts: Literal["state", "change"],
    stage: Stage,
) -> Recipe:
    return Recipe(
        parent=None,
        child=OperatorSettings(
            network=network, patch=baseline.crop, overlap=0.25, predicts=predicts
        ),
        parent_training=None,
        pretraining=None,
        fine_tuning=stage,
        compile=False,
    )


RECIPES: dict[str, Callable[[TrainingBudget], Recipe]] = {}
for name, baseline in BASELINES.items():
    RECIPES[name] = functools.partial(sized, baseline)
    RECIPES[f"{name}-mhd64"] = functools.partial(published, baseline, "mhd64")
    RECIPES[f"{name}-jhtdb256"] = functools.partial(published, baseline, "jhtdb256")
