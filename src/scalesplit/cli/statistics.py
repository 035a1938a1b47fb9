"""The `statistics` command."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from scalesplit.cli.data_options import with_data_options
from scalesplit.cli.options import Data, Device, Extrapolate, Memory, Overwrite, Precision, Seed


@with_data_options
def statistics(
    data: Data,
    out: Annotated[Path, Option(help="The NetCDF file.", metavar="FILE.nc", show_default=False)],
    reading: dict[str, Any],
    run: Annotated[
        Path | None,
        Option("--run", help="Predict the frames with this run.", metavar="RUN"),
    ] = None,
    start: Annotated[
        int | None,
        Option(help="The first frame.", metavar="FRAME", show_default="0; the last with --run"),
    ] = None,
    steps: Annotated[
        int | None, Option(help="Frames to gather.", show_default="all; 200 with --run")
    ] = None,
    spin_up: Annotated[int, Option(help="Frames before the statistics begin.")] = 0,
    trajectory: Annotated[int, Option(min=0, help="The trajectory of those frames.")] = 0,
    members: Annotated[int | None, Option(help="Random realizations, gathered together.")] = None,
    seed: Seed = 0,
    average_over: Annotated[
        str | None,
        Option(
            help="The axes that profiles average over: xy, none, ...",
            metavar="AXES",
            show_default="the periodic ones",
        ),
    ] = None,
    every: Annotated[
        int | None,
        Option(
            help="Take spectra, gradients and PDFs of every so many frames.",
            show_default="1; 7 with --run",
        ),
    ] = None,
    extrapolate: Extrapolate = False,
    precision: Precision = "float32",
    memory: Memory = None,
    device: Device = "auto",
    overwrite: Overwrite = False,
) -> None:
    """Gather means, profiles, spectra and PDFs of the data's frames, or of a long rollout."""
    from scalesplit.data.opening import open_dataset
    from scalesplit.execution.matching import open_for
    from scalesplit.execution.storage import load
    from scalesplit.workflows import statistics as workflow

    model = None if run is None else load(run, device=device, precision=precision)
    workflow.statistics(
        open_dataset(data, **reading)
        if model is None
        else open_for(model, data, every_frame=True, **reading),
        model,
        out=out,
        start=start,
        steps=steps,
        spin_up=spin_up,
        trajectory=trajectory,
        members=members,
        seed=seed,
        average_over=average_over,
        every=every,
        extrapolate=extrapolate,
        memory=memory,
        overwrite=overwrite,
    )
    print(out)
