"""The `report` command."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from scalesplit.cli.data_options import with_data_options
from scalesplit.cli.options import (
    Device,
    Extrapolate,
    Json,
    Memory,
    OptionalData,
    Overwrite,
    Parent,
    Precision,
    Run,
)
from scalesplit.cli.wind_options import with_wind_options
from scalesplit.progress import note


@with_data_options
@with_wind_options
def report(
    run: Run,
    reading: dict[str, Any],
    wind: Any,
    data: OptionalData = None,
    out: Annotated[
        Path | None,
        Option(help="The page to write.", metavar="FILE.html", show_default="RUN/report.html"),
    ] = None,
    export: Annotated[
        Path | None, Option(help="Also write JSON, CSV files and figures here.", metavar="DIR")
    ] = None,
    steps: Annotated[
        int | None, Option(min=1, help="Length of the scored rollouts.", show_default="15")
    ] = None,
    long_steps: Annotated[
        int | None,
        Option(
            min=1,
            help="Length of the rollout whose statistics are judged.",
            show_default="100 to 1000, by the grid's size",
        ),
    ] = None,
    rollouts: Annotated[int, Option(min=1, help="The most rollouts to score.")] = 2,
    pairs: Annotated[int, Option(min=1, help="The most further pairs to score for one step.")] = 16,
    statistic: Annotated[
        str | None,
        Option(
            help="To plot against a family's parameters: energy, enstrophy, dissipation, skewness, "
            "flatness, mean:CHANNEL, variance:CHANNEL or covariance:CHANNEL,CHANNEL.",
            metavar="NAME",
            show_default="enstrophy",
        ),
    ] = None,
    solver_seconds: Annotated[
        float | None,
        Option(help="Your solver's time for one stored frame, to compare with.", metavar="SECONDS"),
    ] = None,
    parent: Parent = None,
    extrapolate: Extrapolate = False,
    precision: Precision = "float32",
    memory: Memory = None,
    device: Device = "auto",
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Write one page that shows whether to trust a run: errors, pictures and physics."""
    from scalesplit.files import user_path
    from scalesplit.report.document import check_page
    from scalesplit.report.folder import check_folder
    from scalesplit.wind.report.build import build_report
    from scalesplit.workflows.predict import existing_folder

    page = user_path(out or run / "report.html")
    check_page(page, overwrite=overwrite)
    if export is not None:
        check_folder(user_path(export), overwrite=overwrite)
    result = build_report(
        run,
        data,
        steps=steps,
        long_steps=long_steps,
        rollouts=rollouts,
        pairs=pairs,
        statistic=statistic,
        solver_seconds=solver_seconds,
        wind=wind,
        parent=parent,
        extrapolate=extrapolate,
        precision=precision,
        memory=memory,
        device=device,
        scratch=existing_folder(page),
        reading=reading,
    )
    result.save(page, overwrite=overwrite)
    if export is not None:
        result.export(export, overwrite=overwrite)
    print(result.to_json() if as_json else "\n".join(result.summary))
    note(f"Report: {page}")
