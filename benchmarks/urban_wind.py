"""How well surrogates keep the wind at pedestrian height, for docs/wind.md.

python benchmarks/urban_wind.py FOLDER --size 64 --minutes 10

One model learns `simulate urban` as it comes. Another learns several wind directions and districts,
and is tested on new simulations. FOLDER keeps the flows and the runs.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Option

import scalesplit
from scalesplit.data.dataset import Dataset
from scalesplit.execution.matching import open_for
from scalesplit.execution.surrogate import Surrogate
from scalesplit.execution.workspace import Workspace
from scalesplit.memory import Budget
from scalesplit.training.recipes.recipe import parse_assignment
from scalesplit.wind.rollouts.study import QUANTITIES, WindStudy

# 270 is not first, so that the seen case below starts from other noise than any in training.
DIRECTIONS = (180.0, 270.0, 225.0, 315.0)
# Each test is a new simulation, of a direction on the first district that a seed draws.
TESTS = {
    "seen case": (270.0, 0),
    "held-out direction": (247.5, 0),
    "held-out layout": (270.0, 1),
}
COLUMNS = (
    *("test", "one-step NMSE", "persistence", "inflow", "error", "training map", "starting frame"),
    *(f"{quantity} bias" for quantity in QUANTITIES),
    *("hit rate", "FAC2", "gust bias if steady"),
)


def main(
    folder: Path,
    size: int = 64,
    minutes: Annotated[float | None, Option(help="Training time of each model.")] = None,
    only: Annotated[Literal["bias", "transfer"] | None, Option(help="Skip the other.")] = None,
    run: Annotated[Path | None, Option(help="Measure this run's bias instead of training.")] = None,
    frames: Annotated[int, Option(help="Training frames of each direction and layout.")] = 40,
    layouts: int = 3,
    rollout: Annotated[int, Option(help="Steps of each long rollout.")] = 100,
    recipe: str = "default",
    changes: Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE")] = None,
    device: str = "auto",
) -> None:
    def flow(directions: Sequence[float], **options: int) -> Dataset:
        # The name holds all that makes a flow, so that a kept one is never taken for another.
        parts = [size, *directions, *(f"{key}{value}" for key, value in options.items())]
        path = folder / f"urban-{'-'.join(map(str, parts))}.h5"
        if not path.exists():
            scalesplit.simulate(
                "urban", path, size=size, directions=directions, device=device, **options
            )
        return scalesplit.open_dataset(path)

    def train(data: Dataset, name: str) -> Surrogate:
        """The same command again resumes, or finds the run finished."""
        settings = dict(map(parse_assignment, changes or []))
        return scalesplit.train(
            data, folder / name, recipe=recipe, minutes=minutes, settings=settings, device=device
        )

    print_row(COLUMNS)
    print_row(["---"] * len(COLUMNS))
    if only != "transfer":
        model = scalesplit.load(run, device=device) if run else train(flow([270.0]), "bias")
        for row in measure(model, open_for(model), rollout):
            print_row(["own test set", *row])
    if only != "bias":
        # The last two trajectories repeat earlier cases, and are the validation and test sets.
        count = len(DIRECTIONS) * layouts + 2
        cases = flow(DIRECTIONS, layouts=layouts, trajectories=count, frames=frames)
        model = train(cases, "transfer")
        for name, (direction, seed) in TESTS.items():
            for row in measure(model, flow([direction], seed=seed, frames=rollout + 1), rollout):
                print_row([name, *row])


def measure(model: Surrogate, data: Dataset, steps: int) -> Iterator[list[str]]:
    """With the inflow free and held. The errors, hit rate and FAC2 are of the mean speed.

    The last figure is the gust bias of a model with the exact mean and no fluctuation at all.
    """
    scores = scalesplit.evaluate(model, data, steps=1, extrapolate=True)
    errors = [f"{scores[key] or float('nan'):.3g}" for key in ("one_step_nmse", "persistence_nmse")]
    for name, inflow in ("free", None), ("held", "start"):
        options = scalesplit.wind_options(steps=steps, inflow=inflow)
        workspace = Workspace(Budget(), model.device)
        (case,) = WindStudy(model, data, workspace, options, extrapolate=True).cases
        if case.predicted is None:
            yield [*errors, name, case.failure]
            continue
        mean, gust = case.agreement("mean"), case.agreement("gust")
        biases = [f"{case.agreement(quantity).bias:+.1%}" for quantity in QUANTITIES]
        steady = f"{mean.simulated / gust.simulated - 1:+.1%}"
        rival = case.agreement_of_reuse("mean")
        places = f"{mean.error:.1%}", f"{rival.error:.1%}" if rival else ""
        frozen = f"{case.persistence_error:.1%}"
        yield [
            *errors,
            name,
            *places,
            frozen,
            *biases,
            f"{mean.hit_rate:.2f}",
            f"{mean.fac2:.2f}",
            steady,
        ]


def print_row(cells: Sequence[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
