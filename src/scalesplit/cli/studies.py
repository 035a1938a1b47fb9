"""The `compare` and `ablate` commands."""

from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from scalesplit.cli.data_options import with_data_options
from scalesplit.cli.options import Assignments, Data, Device, Memory
from scalesplit.errors import ScaleSplitError

Out = Annotated[Path, Option(help="The study's folder.", metavar="DIR", show_default=False)]
Minutes = Annotated[float | None, Option(help="Training time of each row.", show_default="5")]
Only = Annotated[
    list[str] | None, Option(help="The methods to run, by name or pattern.", metavar="A,B*")
]
Fractions = Annotated[
    str | None, Option(help="Shares of the training data, such as 1/8,1.", metavar="LIST")
]
Seeds = Annotated[str, Option(help="How many seeds, or a list of them.", metavar="N|A,B")]
Published = Annotated[
    Literal["mhd64", "jhtdb256"] | None,
    Option(help="Use the paper's sizes for this data set, and without --minutes its epochs."),
]
Steps = Annotated[
    int | None, Option(min=1, help="Length of the scored rollouts.", show_default="15")
]


@with_data_options
def compare(
    data: Data,
    out: Out,
    reading: dict[str, Any],
    minutes: Minutes = None,
    only: Only = None,
    fractions: Fractions = None,
    seeds: Seeds = "1",
    published: Published = None,
    steps: Steps = None,
    assignments: Assignments = None,
    memory: Memory = None,
    device: Device = "auto",
) -> None:
    """Train and score our recipes and six baselines alike. The same command again resumes."""
    _run("compare", **locals())


@with_data_options
def ablate(
    data: Data,
    out: Out,
    reading: dict[str, Any],
    minutes: Minutes = None,
    only: Only = None,
    fractions: Fractions = None,
    seeds: Seeds = "1",
    published: Published = None,
    steps: Steps = None,
    assignments: Assignments = None,
    memory: Memory = None,
    device: Device = "auto",
) -> None:
    """Run the paper's ablations of its method. The same command again resumes."""
    _run("ablate", **locals())


def _run(
    study: str,
    data: str,
    reading: dict[str, Any],
    only: list[str] | None,
    fractions: str | None,
    seeds: str,
    assignments: list[str] | None,
    **options: Any,
) -> None:
    import scalesplit

    try:
        shares = [float(Fraction(part)) for part in _parts(fractions)] if fractions else None
        numbers = list(map(int, _parts(seeds))) if "," in seeds else range(int(seeds))
    except (ValueError, ZeroDivisionError):
        raise ScaleSplitError(
            "Write --fractions like 1/8,0.5,1 and --seeds like 3 or 101,202,303."
        ) from None
    dataset = scalesplit.open_dataset(data, **reading)

    from scalesplit.training.recipe import parse_assignment

    outcome = getattr(scalesplit, study)(
        dataset,
        only=only and _parts(",".join(only)),
        fractions=shares,
        seeds=numbers,
        settings=dict(map(parse_assignment, assignments or [])),
        **options,
    )
    print(outcome.markdown)


def _parts(text: str) -> list[str]:
    return [part.strip() for part in text.split(",") if part.strip()]
