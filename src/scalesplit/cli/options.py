"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Context, Option


def _state_memory(context: Context, limit: str | None) -> str | None:
    from scalesplit.memory import stating

    return context.with_resource(stating(limit))


Run = Annotated[Path, Argument(help="A run folder made by `train`.", show_default=False)]
Data = Annotated[str, Argument(help="A file, folder, glob or TOML file.", show_default=False)]
OptionalData = Annotated[
    str | None, Argument(help="Other data than the run's own.", show_default=False)
]
Memory = Annotated[
    str | None,
    Option(
        help="Limit on the whole process's memory, such as 4GiB.",
        metavar="SIZE",
        callback=_state_memory,
    ),
]
Device = Annotated[str, Option(help="auto, cpu, cuda or cuda:N.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the output if it exists.")]
Json = Annotated[bool, Option("--json", help="Print JSON instead of text.")]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, help="Seed of all random draws.")]
Assignments = Annotated[
    list[str] | None, Option("--set", help="Change a recipe setting.", metavar="KEY=VALUE")
]
Precision = Annotated[
    Literal["float32", "bfloat16"],
    Option(help="bfloat16 is faster, but rounds small differences between states away."),
]
Extrapolate = Annotated[
    bool,
    Option("--extrapolate", help="Go on outside the training range; the output records it."),
]
Parent = Annotated[
    Path | None, Option(help="Use this run's Parent instead of the model's own.", metavar="RUN")
]
