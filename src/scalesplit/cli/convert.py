"""The `convert` command."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from scalesplit.cli.data_options import with_data_options
from scalesplit.cli.options import Data, Memory, Overwrite


@with_data_options
def convert(
    data: Data,
    out: Annotated[
        Path,
        Option(
            help="Ends in .h5 (The Well), .nc (NetCDF) or .pvd (ParaView).",
            metavar="FILE",
            show_default=False,
        ),
    ],
    reading: dict[str, Any],
    coarse: Annotated[
        int | None,
        Option(help="Store coarse fields only, R points along the longest axis.", metavar="R"),
    ] = None,
    memory: Memory = None,
    overwrite: Overwrite = False,
) -> None:
    """Rewrite data for fast patch reads, for another program, or as coarse fields."""
    from scalesplit.data.opening import open_dataset
    from scalesplit.workflows.convert import convert as run

    dataset = open_dataset(data, **reading)
    print(run(dataset, out, coarse=coarse, memory=memory, overwrite=overwrite))
