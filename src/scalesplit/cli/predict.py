"""The `predict` command."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from scalesplit.cli.data_options import with_data_options
from scalesplit.cli.options import Data, Device, Memory, Overwrite, Parent, Run


@with_data_options
def predict(
    run: Run,
    data: Data,
    out: Annotated[
        Path, Option(help=".h5 (The Well), .nc (NetCDF) or .pvd (ParaView).", show_default=False)
    ],
    reading: dict[str, Any],
    start: Annotated[
        int, Option(help="The frame to start from; -1 is the last.", metavar="FRAME")
    ] = -1,
    steps: Annotated[int, Option(min=1, max=1_000_000, help="Frames to predict.")] = 10,
    trajectory: Annotated[int, Option(min=0, help="The trajectory of that frame.")] = 0,
    parent: Parent = None,
    memory: Memory = None,
    device: Device = "auto",
    overwrite: Overwrite = False,
) -> None:
    """Write a rollout: the starting frame, then the predicted ones."""
    from scalesplit.evaluation.scoring import open_for
    from scalesplit.surrogate.storage import load
    from scalesplit.workflows.predict import predict_to_file

    model = load(run, parent=parent, device=device)
    written = predict_to_file(
        model,
        open_for(model, data, **reading),
        out,
        start=start,
        steps=steps,
        trajectory=trajectory,
        memory=memory,
        overwrite=overwrite,
    )
    print(written)
