"""Starting from another run's weights."""

import hashlib
from pathlib import Path

from scalesplit.errors import ScaleSplitError
from scalesplit.execution import storage
from scalesplit.execution.surrogate import Surrogate
from scalesplit.model.specification import Problem
from scalesplit.training.recipes.recipe import Recipe


class WarmStart:
    """The networks carry over; the statistics are measured anew, so units may differ."""

    def __init__(self, run: str | Path) -> None:
        self.run, self.donor = run, storage.load(run, device="cpu")
        with (Path(run) / storage.WEIGHTS_FILE).open("rb") as weights:
            self.digest = hashlib.file_digest(weights, "sha256").hexdigest()

    def adapt(self, recipe: Recipe) -> Recipe:
        """The recipe's training with the donor's networks."""
        theirs = self.donor.specification.architecture
        changes = {"condition": theirs.condition}
        for role in ("parent", "child"):
            ours, donors = getattr(recipe, role), getattr(theirs, role)
            if ours is None or donors is None:
                continue
            if ours.network.kind != donors.network.kind:
                raise ScaleSplitError(
                    f"{self.run} has a {donors.network.kind} network where this recipe has a "
                    f"{ours.network.kind} one; pass the --recipe that it was trained with."
                )
            changes[role] = donors
        return recipe.model_copy(update=changes)

    def apply(self, model: Surrogate) -> None:
        ours, theirs = _ports(model.problem), _ports(self.donor.problem)
        for what in ours:
            if ours[what] != theirs[what]:
                raise ScaleSplitError(
                    f"{self.run} has {what} {theirs[what]}, but the data have {ours[what]}."
                )
        for operator, donor in ((model.parent, self.donor.parent), (model.child, self.donor.child)):
            if operator is not None and donor is not None:
                try:
                    operator.network.load_state_dict(donor.network.state_dict())
                except RuntimeError:
                    raise ScaleSplitError(
                        f"The networks of {self.run} do not fit this grid and these settings."
                    ) from None


def _ports(problem: Problem) -> dict[str, object]:
    """All that decides what a network's input channels mean."""
    return {
        "channels": problem.channels,
        "static inputs": problem.static_channels,
        "periodic axes": problem.grid.periodic,
        "stretched axes": tuple(map(problem.grid.is_stretched, range(3))),
        "time steps that are": "uneven" if problem.uneven else "even",
    }
