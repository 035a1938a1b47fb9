"""scalesplit inspect"""

import json
from typing import Any

import typer

from scalesplit.cli.data_options import with_data_options
from scalesplit.cli.options import Data, Json, Memory

# A block of each channel, and the checks' temporary copies of it.
_BYTES_PER_VALUE = 16


@with_data_options
def inspect(
    data: Data, reading: dict[str, Any], as_json: Json = False, memory: Memory = None
) -> None:
    """Show what was understood of DATA, and find what would ruin training."""
    from scalesplit.data.checks import inspection
    from scalesplit.data.opening import open_dataset
    from scalesplit.memory import Budget

    budget = Budget(memory)
    dataset = open_dataset(data, **reading)
    max_cells = budget.block_cells(_BYTES_PER_VALUE * len(dataset.channels))
    report = inspection.inspect(dataset, max_cells)
    typer.echo(json.dumps(report, indent=2) if as_json else inspection.as_text(report))
