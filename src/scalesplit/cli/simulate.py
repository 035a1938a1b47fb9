"""The `simulate` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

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
        seed=seed,
        device=device,
        overwrite=overwrite,
    )
    print(written)
