"""The `simulate` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from scalesplit.cli.options import Device, Overwrite, Seed


def simulate(
    kind: Annotated[str, Argument(help="isotropic, mhd or urban.", show_default=False)],
    out: Annotated[Path, Option(help="The file to write, such as flow.h5.", show_default=False)],
    size: Annotated[
        int | None, Option(help="Store about N³ cells a frame.", metavar="N", show_default="64")
    ] = None,
    frames: Annotated[
        int | None, Option(help="Frames in each trajectory.", show_default="by flow")
    ] = None,
    trajectories: Annotated[
        int | None, Option(help="Independent runs.", show_default="by flow")
    ] = None,
    directions: Annotated[
        str | None,
        Option(help="Urban: where the winds come from.", metavar="DEGREES,...", show_default="270"),
    ] = None,
    layouts: Annotated[
        int | None, Option(min=1, help="Urban: how many districts.", show_default="1")
    ] = None,
    parameter: Annotated[
        list[str] | None,
        Option(help="A case for each value: viscosity=0.01,0.02.", metavar="NAME=VALUE,..."),
    ] = None,
    extent: Annotated[
        str, Option(help="Times as long along each axis, with the same cells.", metavar="X,Y,Z")
    ] = "1,1,1",
    store_force: Annotated[
        bool, Option("--store-force", help="Drive by a random force, and store it as forcing.")
    ] = False,
    seed: Seed = 0,
    device: Device = "auto",
    overwrite: Overwrite = False,
) -> None:
    """Generate turbulent example data with a built-in solver."""
    from scalesplit.workflows.simulate import simulate as run

    written = run(
        kind,
        out,
        size=size,
        frames=frames,
        trajectories=trajectories,
        directions=None if directions is None else _numbers(directions, "--directions", "270,180"),
        layouts=layouts,
        parameters=_parameters(parameter or []),
        extent=_numbers(extent.replace("x", " "), "--extent", "2,1,1"),  # type: ignore[arg-type]
        store_force=store_force,
        seed=seed,
        device=device,
        overwrite=overwrite,
    )
    print(written)


def _parameters(assignments: list[str]) -> dict[str, list[float]]:
    parameters: dict[str, list[float]] = {}
    for name, _, text in (assignment.partition("=") for assignment in assignments):
        parameters.setdefault(name.strip(), []).extend(_numbers(text, "--parameter", "0.01,0.02"))
    return parameters


def _numbers(text: str, option: str, example: str) -> list[float]:
    # Where semicolons separate the numbers, commas are decimal marks.
    spaced = text.replace(",", "." if ";" in text else " ").replace(";", " ").replace("°", " ")
    try:
        return [float(word) for word in spaced.split()]
    except ValueError:
        raise BadParameter(f"{option} takes numbers, such as {example}; not '{text}'.") from None
