"""A study's rows: what each one runs, and what came of it."""

from fractions import Fraction
from pathlib import Path
from typing import Any, Literal

from scalesplit.settings import Settings
from scalesplit.training.recipes.budget import Preference
from scalesplit.training.recipes.recipe import Recipe

SOLVER = "solver"

Kind = Literal["compare", "ablate", "work-precision"]
Status = Literal["ok", "undertrained", "does not fit", "failed"]


class Terms(Settings):
    """What all rows in a folder have in common."""

    study: Kind
    data_fingerprint: str
    minutes: float | None
    published: str | None
    steps: int
    settings: dict[str, Any]
    # A digest of the parameters and of the names of the other inputs; format 1 has none.
    inputs: str | None = None
    # Where rows are compared by their speed, what they were timed on.
    hardware: str | None = None


class Plan(Settings):
    terms: Terms
    # The recipe that an ablation varies. Its sizes depend on the machine, so it is kept.
    reference: Recipe | None = None
    # A digest of the code of each network that a user has entered.
    networks: dict[str, str] = {}  # noqa: RUF012


class Training(Settings):
    """Rows that name the same run share it."""

    run: str
    recipe: str
    settings: dict[str, Any]
    minutes: float | None
    shares_stages: bool = False
    prefer: Preference = "balance"
    # The frames in a step; None is as the data were opened.
    lag: int | None = None


class Row(Settings):
    method: str
    # The share of the training data.
    fraction: float = 1.0
    seed: int = 0
    training: Training | None = None
    # The rest changes a trained model: its overlaps, its Parent, or what stands in for that.
    overlap: float | None = None
    parent_overlap: float | None = None
    parent: Training | None = None
    told_target: bool = False
    # Whether to measure the memory at other batch sizes too.
    sweeps_batch: bool = False
    # Rows that train nothing: the solver's points for each stored one, or a user's own run.
    resolution: float | None = None
    finished_run: Path | None = None

    @property
    def name(self) -> str:
        return run_name(self.method, self.fraction, self.seed)


class Point(Settings):
    """A point of the work-precision chart."""

    setting: str
    nmse: float
    seconds: float


class Result(Settings):
    method: str
    fraction: float
    seed: int
    status: Status
    one_step_nmse: float | None = None
    rollout_nmse: float | None = None
    persistence_nmse: float | None = None
    rollout_persistence_nmse: float | None = None
    rollout_steps: int | None = None
    training_gib: float | None = None
    training_seconds: float | None = None
    updates: int | None = None
    seconds_per_frame: float | None = None
    weights: int | None = None
    # The cells that the Child and the Parent predict, as multiples of their grids.
    child_cells: float | None = None
    parent_cells: float | None = None
    # The stored training data, as a share of all of it at full resolution.
    storage: float | None = None
    note: str = ""
    # By stage, then by batch size.
    gib_by_batch: dict[str, dict[int, float]] = {}  # noqa: RUF012
    points: list[Point] = []  # noqa: RUF012

    @classmethod
    def of(cls, row: Row, status: Status, **values: Any) -> "Result":
        return cls(method=row.method, fraction=row.fraction, seed=row.seed, status=status, **values)

    @property
    def finished(self) -> bool:
        return self.status in ("ok", "undertrained")


def run_name(method: str, fraction: float, seed: int) -> str:
    return f"{method}_{fraction:g}_seed{seed}"


def share(fraction: float) -> str:
    """As a reader would write it: 1/8, 0.123 or all."""
    simple = Fraction(fraction).limit_denominator(64)
    return "all" if fraction == 1 else str(simple) if float(simple) == fraction else f"{fraction:g}"
