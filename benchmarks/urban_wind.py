"""How well a surrogate keeps the wind at pedestrian height, for docs/wind.md.

python benchmarks/urban_wind.py bias RUN
python benchmarks/urban_wind.py transfer FOLDER --size 48 --minutes 10
"""

from pathlib import Path
from typing import Annotated

import typer

import scalesplit
from scalesplit.data.dataset import Dataset
from scalesplit.evaluation.scoring import open_for
from scalesplit.evaluation.wind.options import wind_options
from scalesplit.evaluation.wind.study import QUANTITIES, study_wind
from scalesplit.memory import Budget
from scalesplit.surrogate.model import Surrogate
from scalesplit.surrogate.workspace import Workspace
from scalesplit.training.recipe import parse_assignment

DIRECTIONS = (180.0, 270.0, 225.0, 315.0)
# Each test is a new simulation, of a direction on the first district that a seed draws.
TESTS = {
    "seen case": (270.0, 0),
    "held-out direction": (247.5, 0),
    "held-out layout": (270.0, 1),
}
WIND_COLUMNS = ("inflow", *(f"{name} bias" for name in QUANTITIES), "hit rate", "FAC2")

Rollout = Annotated[int, typer.Option(help="Steps of each long rollout.")]
app = typer.Typer(add_completion=False, help=__doc__)


@app.command()
def bias(run: Path, data: str | None = None, rollout: Rollout = 150, device: str = "auto") -> None:
    """The bias of a run's mean and gust speed, against its own data or other data."""
    model = scalesplit.load(run, device=device)
    print_table(WIND_COLUMNS, wind_rows(model, open_for(model, data), rollout))


@app.command()
def transfer(
    folder: Path,
    size: int = 48,
    frames: Annotated[int, typer.Option(help="Frames of each training trajectory.")] = 40,
    layouts: int = 3,
    minutes: float | None = None,
    steps: Annotated[int | None, typer.Option(help="Updates in each of --stages.")] = None,
    stages: str = "parent_training,pretraining,fine_tuning",
    changes: Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE")] = None,
    rollout: Rollout = 100,
    device: str = "auto",
) -> None:
    """Train on several directions and layouts, and test on others. FOLDER keeps the flows."""

    def flow(directions: tuple[float, ...], **options: int) -> Dataset:
        # The name holds all that makes a flow, so that a kept one is never taken for another.
        parts = [size, *directions, *(f"{key}{value}" for key, value in options.items())]
        path = folder / f"urban-{'-'.join(map(str, parts))}.h5"
        if not path.exists():
            scalesplit.simulate(
                "urban", path, size=size, directions=directions, device=device, **options
            )
        return scalesplit.open_dataset(path)

    # The last two trajectories repeat earlier cases, and are the validation and test sets.
    count = len(DIRECTIONS) * layouts + 2
    training = flow(DIRECTIONS, layouts=layouts, trajectories=count, frames=frames)
    tests = {
        name: flow((direction,), seed=seed, frames=rollout + 1)
        for name, (direction, seed) in TESTS.items()
    }
    settings = {} if steps is None else {f"{stage}.steps": steps for stage in stages.split(",")}
    model = scalesplit.train(
        training,
        folder / "run",
        minutes=minutes,
        settings=settings | dict(map(parse_assignment, changes or [])),
        device=device,
        overwrite=True,
    )
    rows = []
    for name, data in tests.items():
        scores = scalesplit.evaluate(model, data, steps=1)
        errors = [f"{scores[key]:.3g}" for key in ("one_step_nmse", "persistence_nmse")]
        velocity = [scores["channels"][f"velocity_{axis}"]["one_step_nmse"] for axis in "xyz"]
        errors.append(", ".join(f"{error:.2g}" for error in velocity))
        rows += [[name, *errors, *row] for row in wind_rows(model, data, rollout)]
    print_table(("test", "one-step NMSE", "persistence", "of u, v, w", *WIND_COLUMNS), rows)


def wind_rows(model: Surrogate, data: Dataset, steps: int) -> list[list[str]]:
    """With the inflow free and held; the hit rate and FAC2 are of the mean speed."""
    rows = []
    for name, inflow in ("free", None), ("held", "start"):
        options = wind_options(steps=steps, inflow=inflow)
        (case,) = study_wind(model, data, Workspace(Budget(), model.device), options).cases
        if case.predicted is None:
            rows.append([name, case.failure, *["–"] * (len(WIND_COLUMNS) - 2)])
            continue
        mean = case.agreement("mean")
        biases = [f"{case.agreement(quantity).bias:+.1%}" for quantity in QUANTITIES]
        rows.append([name, *biases, f"{mean.hit_rate:.2f}", f"{mean.fac2:.2f}"])
    return rows


def print_table(columns: tuple[str, ...], rows: list[list[str]]) -> None:
    for row in columns, ["---"] * len(columns), *rows:
        print(f"| {' | '.join(row)} |")


if __name__ == "__main__":
    app()
