"""What a run stores about itself: the request, the plan, its progress and its history."""

from time import monotonic
from typing import Any

from pydantic import BaseModel, Field

from scalesplit.data.constraints.kinds import Constraints
from scalesplit.execution import ranks
from scalesplit.settings import Settings
from scalesplit.training.recipes.budget import Preference
from scalesplit.training.recipes.recipe import Recipe, StageName


class Request(Settings):
    """The command that started a run. Only the same one resumes it."""

    recipe: str
    settings: dict[str, Any]
    minutes: float | None
    prefer: Preference = "balance"
    seed: int = Field(ge=0, lt=2**32)
    # Every reading option; None in runs of format 1.
    reading: dict[str, Any] | None = None
    data_fingerprint: str
    # A digest of the weights that it started from.
    init: str | None = None


class Run(Settings):
    request: Request
    recipe: Recipe
    constraints: Constraints = Constraints()
    minutes: float | None
    # The operations a second that the plan was made for; None is the nominal speed.
    speed: float | None = None
    # Whether it goes on from the finished run in the same folder.
    continues: bool = False
    # Format 1 knew no cases: it split all trajectories alike, and read no parameters.
    by_case: bool = False


class Record(Settings):
    """One validation. Both errors are mean squares on the same patches, in the recipe's units."""

    stage: StageName
    step: int
    seconds: float
    loss: float | None
    validation: float
    persistence: float


class History(Settings):
    records: tuple[Record, ...]
    seconds: float


class Progress(BaseModel):
    """Where a run stands. Times are seconds of the run's own clock, which resumes carry on."""

    seconds: float = 0.0
    stage: int = 0
    step: int = 0
    # The stretch of the clock over which the stage's schedule runs.
    schedule_start: float = 0.0
    schedule_end: float | None = None
    compiled: bool = False
    records: list[Record] = []
    # The first so many records are those of the finished run that this one continues.
    inherited: int = 0


class Clock:
    """Reads the same on every rank, so that they all take the same turns."""

    def __init__(self) -> None:
        self.origin = monotonic()

    def __call__(self) -> float:
        return ranks.least(monotonic() - self.origin)

    def add(self, seconds: float) -> None:
        self.origin -= seconds
