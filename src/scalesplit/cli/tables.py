"""Results as tables on stdout."""

from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

COLUMNS = {
    "one_step": "one step",
    "persistence": "persistence",
    "rollout": "rollout",
    "rollout_persistence": "persistence",
}


def print_scores(scores: dict[str, Any]) -> None:
    table = Table("NMSE", *COLUMNS.values(), box=box.SIMPLE_HEAD)
    rows = [(name, entry, "nmse") for name, entry in scores["channels"].items()]
    rows += [(f"mean {name.upper()}", scores, name) for name in ("nmse", "nrmse", "vrmse")]
    for row in rows:
        table.add_row(*_cells(*row))
    Console(highlight=False).print(table)
    if len(scores["cases"]) > 1:
        table = Table("NMSE by case", *COLUMNS.values(), box=box.SIMPLE_HEAD)
        for case in scores["cases"]:
            table.add_row(*_cells(case["name"], case, "nmse"))
        Console(highlight=False).print(table)
    for name, shift in scores["mean_corrections"].items():
        print(
            f"The mean of {name} is held: each step is shifted by {shift['per_step']:.2g}, "
            f"{shift['share_of_change'] or 0:.2%} of its change."
        )
    for kind, shifts in scores["constraint_corrections"].items():
        if moved := [
            f"{name} by {shift['share_of_change'] or 0:.2%}" for name, shift in shifts.items()
        ]:
            print(f"The {kind} constraint moves {', '.join(moved)} of a step's change.")
    for exceeded in scores["extrapolated"]:
        print(f"Extrapolated: {exceeded}")
    print(f"{scores['data']}, {scores['split']}")
    print(
        f"Rollouts: {scores['rollout_count']} of {scores['rollout_steps']} step(s), "
        f"{scores['diverged_rollouts']} diverged."
    )


def _cells(name: str, scores: dict[str, Any], measure: str) -> list[Text]:
    values = [scores[f"{column}_{measure}"] for column in COLUMNS]
    return [Text(name), *(Text("–" if value is None else f"{value:.3g}") for value in values)]
