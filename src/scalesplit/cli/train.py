"""The `train` command."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from scalesplit.cli.data_options import with_data_options
from scalesplit.cli.options import Assignments, Data, Device, Memory, Overwrite, Seed


@with_data_options
def train(
    data: Data,
    out: Annotated[Path, Option(help="The run folder.", metavar="RUN", show_default=False)],
    reading: dict[str, Any],
    recipe: Annotated[
        str,
        Option(help="default, paper, paper-{mhd64,jhtdb256,urban}, a baseline or a .toml file."),
    ] = "default",
    minutes: Annotated[
        float | None, Option(help="Time for the whole run, across resumes.", show_default="10")
    ] = None,
    prefer: Annotated[
        Literal["speed", "balance", "accuracy"],
        Option(help="A faster model, or a more accurate one, than the default's balance."),
    ] = "balance",
    assignments: Assignments = None,
    init: Annotated[
        Path | None, Option(help="Start from this finished run's weights.", metavar="RUN")
    ] = None,
    tensorboard: Annotated[
        bool, Option("--tensorboard", help="Log to RUN/tensorboard as well.")
    ] = False,
    memory: Memory = None,
    seed: Seed = 0,
    device: Device = "auto",
    overwrite: Overwrite = False,
) -> None:
    """Train a surrogate. The same command again resumes it; with more --minutes it goes on."""
    from scalesplit.data.opening import open_dataset

    dataset = open_dataset(data, **reading)

    from scalesplit.training import trainer
    from scalesplit.training.recipes.recipe import parse_assignment

    trainer.train(
        dataset,
        out,
        recipe=recipe,
        minutes=minutes,
        prefer=prefer,
        seed=seed,
        settings=dict(map(parse_assignment, assignments or [])),
        memory=memory,
        device=device,
        init=init,
        tensorboard=tensorboard,
        overwrite=overwrite,
    )
    print(out)
