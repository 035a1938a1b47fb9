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
    for name, entry, measure in rows:
        values = [entry[f"{column}_{measure}"] for column in COLUMNS]
        table.add_row(Text(name), *("–" if value is None else f"{value:.3g}" for value in values))
    Console(highlight=False).print(table)
    print(f"{scores['data']}, {scores['split']}")
    print(
        f"Rollouts: {scores['rollout_count']} of {scores['rollout_steps']} step(s), "
        f"{scores['diverged_rollouts']} diverged."
    )
