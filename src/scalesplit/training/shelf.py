"""Finished stages that several runs share, so that each is trained once."""

import hashlib
from pathlib import Path

from safetensors import safe_open
from safetensors.torch import load_file

from scalesplit.execution import ranks, storage
from scalesplit.model.operator import Operator
from scalesplit.training.recipes.recipe import StageName
from scalesplit.training.records import History, Run


class ShelvedStage:
    """A stage's place in a folder, named by all that decides its result.

    Only for the stages before fine-tuning, which depend on no other.
    """

    def __init__(self, folder: Path, run: Run, name: StageName, operator: Operator) -> None:
        recipe, request, self.network = run.recipe, run.request, operator.network
        stage = recipe.stages[name]
        causes = (
            (request.data_fingerprint, request.seed, request.init),
            (recipe.data_fraction, recipe.precision, recipe.selection, recipe.symmetries),
            (operator.settings, operator.grid.shape, operator.condition is None),
            (operator.input_ranks, request.reading),
            stage.model_dump(exclude={"share"}),
            run.minutes and f"{run.minutes * stage.share / recipe.total_share:.4g}",
        )
        digest = hashlib.sha256(repr(causes).encode()).hexdigest()[:16]
        self.path = folder / f"{name}-{digest}.safetensors"

    def take(self) -> History | None:
        """Load the weights if the stage is there, and tell how it went."""
        if not ranks.least(self.path.exists()):
            return None
        with storage.reading(self.path), safe_open(self.path, "pt") as file:
            self.network.load_state_dict(load_file(self.path))
            return History.model_validate_json(file.metadata()["history"])

    def put(self, history: History) -> None:
        weights, text = self.network.state_dict(), history.model_dump_json()
        ranks.once(lambda: storage.write_tensors(self.path, weights, history=text))
