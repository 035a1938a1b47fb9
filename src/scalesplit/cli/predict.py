"""The `predict` command."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import BadParameter, Option

from scalesplit.cli.data_options import with_data_options
from scalesplit.cli.options import (
    Data,
    Device,
    Extrapolate,
    Memory,
    Overwrite,
    Parent,
    Precision,
    Run,
    Seed,
)
from scalesplit.cli.wind_options import with_wind_options

# The wind options that shape a rollout's frames, and not only its statistics.
_INFLOW_OPTIONS = {"inflow", "reference_height", "north", "roughness"}


@with_wind_options
@with_data_options
def predict(
    run: Run,
    data: Data,
    out: Annotated[
        Path,
        Option(
            help=".h5 (The Well), .nc (NetCDF), .pvd (ParaView), .foam or a case (OpenFOAM); "
            ".nc or .csv for --statistics.",
            show_default=False,
        ),
    ],
    reading: dict[str, Any],
    wind: Any,
    start: Annotated[
        int, Option(help="The frame to start from; -1 is the last.", metavar="FRAME")
    ] = -1,
    steps: Annotated[
        int | None,
        Option(
            min=1, max=1_000_000, help="Frames to predict.", show_default="10; 200 for --statistics"
        ),
    ] = None,
    trajectory: Annotated[int, Option(min=0, help="The trajectory of that frame.")] = 0,
    members: Annotated[
        int | None,
        Option(min=1, max=1000, help="Random realizations, each a trajectory of a .h5 file."),
    ] = None,
    seed: Seed = 0,
    best_estimate: Annotated[
        bool,
        Option(
            "--best-estimate", help="Draw nothing: nearer the truth for a few steps, but smooth."
        ),
    ] = False,
    buildings: Annotated[
        Path | None,
        Option(help="A new mask or height map.", metavar="FILE", rich_help_panel="Wind"),
    ] = None,
    statistics: Annotated[
        bool,
        Option("--statistics", help="Write statistics, not frames; with buildings, the wind's."),
    ] = False,
    spin_up: Annotated[
        int | None,
        Option(
            min=0,
            max=1_000_000,
            help="Steps before the statistics begin.",
            show_default="one crossing after a change",
            rich_help_panel="Wind",
        ),
    ] = None,
    parent: Parent = None,
    extrapolate: Extrapolate = False,
    precision: Precision = "float32",
    memory: Memory = None,
    device: Device = "auto",
    overwrite: Overwrite = False,
) -> None:
    """Write a rollout: the starting frame, then the predicted ones."""
    if not statistics and (spin_up is not None or wind.model_fields_set - _INFLOW_OPTIONS):
        raise BadParameter("these wind options apply only with --statistics.")
    if statistics and best_estimate:
        raise BadParameter("a best estimate has the wrong statistics; leave --best-estimate out.")
    from scalesplit.execution.matching import open_for
    from scalesplit.execution.storage import load
    from scalesplit.wind.rollouts.frames import predict_to_file
    from scalesplit.wind.rollouts.predict import predict_wind

    model = load(run, parent=parent, device=device, precision=precision)
    if statistics and not (model.problem.has_solids or buildings or wind.model_fields_set):
        from scalesplit.workflows.statistics import statistics as gather

        gather(
            open_for(model, data, every_frame=True, **reading),
            model,
            out=out,
            start=start,
            steps=steps,
            spin_up=spin_up or 0,
            trajectory=trajectory,
            members=members,
            seed=seed,
            extrapolate=extrapolate,
            memory=memory,
            overwrite=overwrite,
        )
        print(out)
        return
    if statistics and members is not None:
        raise BadParameter("the wind's statistics take no --members; ask for more --steps.")
    lengths = {"steps": steps, "spin_up": spin_up, "members": members}
    write: Callable[..., Path] = predict_wind if statistics else predict_to_file
    written = write(
        model,
        open_for(model, data, every_frame=True, **reading),
        out,
        start=start,
        trajectory=trajectory,
        seed=None if best_estimate else seed,
        buildings=buildings,
        wind=wind,
        extrapolate=extrapolate,
        memory=memory,
        overwrite=overwrite,
        **{name: count for name, count in lengths.items() if count is not None},
    )
    print(written)
