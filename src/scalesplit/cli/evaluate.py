"""The `evaluate` command."""

import json
from typing import Annotated, Any, Literal

from typer import Option

from scalesplit.cli.data_options import with_data_options
from scalesplit.cli.options import (
    Device,
    Extrapolate,
    Json,
    Memory,
    OptionalData,
    Parent,
    Precision,
    Run,
)
from scalesplit.cli.tables import print_scores


@with_data_options
def evaluate(
    run: Run,
    reading: dict[str, Any],
    data: OptionalData = None,
    steps: Annotated[
        int | None, Option(min=1, help="Length of the scored rollouts.", show_default="15")
    ] = None,
    split: Annotated[
        Literal["test", "validation"], Option(help="Tune on validation; report on test.")
    ] = "test",
    parent: Parent = None,
    extrapolate: Extrapolate = False,
    precision: Precision = "float32",
    memory: Memory = None,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Score a run on frames that it has not seen, beside persistence."""
    from scalesplit.evaluation import scoring
    from scalesplit.execution.matching import open_for
    from scalesplit.execution.storage import load

    model = load(run, parent=parent, device=device, precision=precision)
    dataset = open_for(model, data, **reading)
    scores = scoring.evaluate(
        model, dataset, steps=steps, split=split, extrapolate=extrapolate, memory=memory
    )
    if as_json:
        print(json.dumps(scores, indent=1))
    else:
        print_scores(scores)
