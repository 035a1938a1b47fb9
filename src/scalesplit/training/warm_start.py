"""Starting from another run's weights."""

import hashlib
from pathlib import Path

from scalesplit.data.fields import channel_names
from scalesplit.errors import ScaleSplitError
from scalesplit.execution import storage
from scalesplit.execution.surrogate import Surrogate
from scalesplit.model.specification import Problem, Provenance
from scalesplit.training.recipes.recipe import Recipe


class WarmStart:
    """The networks carry over; the statistics are measured anew, so units may differ."""

    def __init__(self, run: Path) -> None:
        self.run, self.donor = run, storage.load(run, device="cpu")
        with (run / storage.WEIGHTS_FILE).open("rb") as weights:
            self.digest = hashlib.file_digest(weights, "sha256").hexdigest()

    def provenance(self) -> Provenance:
        """What the donor learned from, which the new run has then seen too."""
        return self.donor.specification.provenance

    def adapt(self, recipe: Recipe) -> Recipe:
        """The recipe's training with the donor's networks."""
        theirs = self.donor.specification.architecture
        kept = "condition", "previous", "noise_channels"
        changes = {name: getattr(theirs, name) for name in kept}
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
        ours, theirs = _inputs(model.problem), _inputs(self.donor.problem)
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


def _inputs(problem: Problem) -> dict[str, object]:
    """All that decides what a network's input channels mean."""
    return {
        "channels": problem.channels,
        "static inputs": problem.static_channels,
        "forcing": channel_names(problem.forcing),
        "parameters": tuple(problem.varied),
        "periodic axes": problem.grid.periodic,
        "stretched axes": tuple(map(problem.grid.is_stretched, range(3))),
        "time steps that are": "uneven" if problem.uneven else "even",
    }
