"""The paper's recipes: Tables 10 and 11 as printed, and the same method sized to a budget."""

from scalesplit.model.networks.fourier import FourierSettings
from scalesplit.model.specification import OperatorSettings, Protocol
from scalesplit.training.recipes.budget import TrainingBudget
from scalesplit.training.recipes.recipe import Recipe, Stage

CHILD = OperatorSettings(
    network=FourierSettings(width=64, depth=8, modes=8), patch=16, overlap=0.33, predicts="state"
)

# The shares, which apply under --minutes, are the stages' hours in Table 13.
MHD64 = Recipe(
    coarse=24,
    parent=OperatorSettings(network=FourierSettings(width=32, depth=4, modes=12)),
    child=CHILD,
    parent_training=Stage(share=0.7, epochs=300, batch=1, learning_rate=2e-3, symmetries="grid"),
    pretraining=Stage(share=1.2, epochs=50, patches_per_pair=64, batch=8, learning_rate=1e-3),
    fine_tuning=Stage(share=7.7, epochs=300, patches_per_pair=64, batch=8, learning_rate=2e-3),
    rollout=Protocol(steps=2, segment=10),
)

JHTDB256 = Recipe(
    coarse=64,
    parent=OperatorSettings(network=FourierSettings(width=32, depth=4, modes=16), patch=32),
    child=CHILD.model_copy(update={"overlap": 0.27}),
    parent_training=Stage(
        share=1.0, epochs=300, patches_per_pair=8, batch=8, learning_rate=2e-3, symmetries="grid"
    ),
    pretraining=Stage(share=3.7, epochs=100, patches_per_pair=256, batch=16, learning_rate=5e-4),
    fine_tuning=Stage(share=20.8, epochs=500, patches_per_pair=256, batch=16, learning_rate=2e-3),
)

# The Child's width and depth, up to the published ones, and the updates that each needs to do
# better than the size before in the same time.
SIZES = ((16, 4, 0), (32, 4, 2_500), (48, 4, 8_000), (48, 6, 15_000), (64, 8, 30_000))
# The best learning rate falls with the width.
RATE_TIMES_WIDTH = 0.32


def urban(budget: TrainingBudget) -> Recipe:
    """Appendix B.8: 500 x 150 x 500 cells have a coarse grid of 125 x 50 x 125."""
    shape = budget.problem.grid.shape
    factors = [3 if size == min(shape) else 4 for size in shape]
    coarse = [max(size // factor, 2) for size, factor in zip(shape, factors, strict=True)]
    modes = min(16, max(coarse) // 2)
    return JHTDB256.with_settings({"coarse": coarse, "parent.network.modes": modes})


def sized(budget: TrainingBudget) -> Recipe:
    """The published method with the networks that the time can train."""
    longest = max(budget.problem.grid.shape)
    coarse = min(max(round(longest * 3 / 8), min(longest, 8)), 64)
    patch, batch = min(16, longest), 4
    children = {
        fewest: FourierSettings(width=width, depth=depth, modes=patch // 2)
        for width, depth, fewest in SIZES
    }
    child = [
        child
        for fewest, child in children.items()
        if budget.updates(child.update_work((patch, patch, patch), batch)) >= fewest
    ][-1]
    rate = RATE_TIMES_WIDTH / child.width
    parent = FourierSettings(
        width=max(child.width // 2, 16), depth=child.depth // 2, modes=min(coarse // 2, 8)
    )
    return Recipe(
        coarse=coarse,
        parent=OperatorSettings(network=parent, patch=32),
        child=OperatorSettings(network=child, patch=patch, predicts="state"),
        parent_training=Stage(share=0.15, batch=1, learning_rate=rate, symmetries="grid"),
        pretraining=Stage(share=0.12, batch=batch, learning_rate=rate / 2),
        fine_tuning=Stage(share=0.73, batch=batch, learning_rate=rate),
    )
