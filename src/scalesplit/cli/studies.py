"""The `compare` and `ablate` commands."""

import inspect
from collections.abc import Callable
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

import scalesplit
from scalesplit.cli.data_options import with_data_options
from scalesplit.cli.options import Assignments, Data, Device, Memory
from scalesplit.errors import ScaleSplitError


def _command(name: str, summary: str) -> Callable[..., None]:
    def command(
        data: Data,
        out: Annotated[Path, Option(help="The study's folder.", metavar="DIR", show_default=False)],
        reading: dict[str, Any],
        minutes: Annotated[
            float | None, Option(help="Training time of each row.", show_default="5")
        ] = None,
        only: Annotated[
            list[str] | None, Option(help="The methods to run, by name or pattern.", metavar="A,B*")
        ] = None,
        fractions: Annotated[
            str | None, Option(help="Shares of the training data, such as 1/8,1.", metavar="LIST")
        ] = None,
        seeds: Annotated[str, Option(help="How many seeds, or a list.", metavar="N|A,B")] = "1",
        published: Annotated[
            Literal["mhd64", "jhtdb256"] | None,
            Option(help="Use the paper's sizes for this data set; without --minutes, its epochs."),
        ] = None,
        steps: Annotated[
            int | None, Option(min=1, help="Length of the scored rollouts.", show_default="15")
        ] = None,
        work_precision: Annotated[
            bool,
            Option(
                "--work-precision",
                help="Chart error against computing time, beside the solver of a simulated flow.",
            ),
        ] = False,
        run: Annotated[
            list[Path] | None, Option(help="A finished run to add to that chart.", metavar="RUN")
        ] = None,
        assignments: Assignments = None,
        memory: Memory = None,
        device: Device = "auto",
    ) -> None:
        try:
            shares = [float(Fraction(part)) for part in _parts(fractions or "")]
            numbers = list(map(int, _parts(seeds))) if "," in seeds else range(int(seeds))
        except (ValueError, ArithmeticError):
            raise ScaleSplitError(
                "Write --fractions like 1/8,0.5,1 and --seeds like 3 or 101,202,303."
            ) from None
        dataset = scalesplit.open_dataset(data, **reading)

        from scalesplit.training.recipes.recipe import parse_assignment

        outcome = getattr(scalesplit, name)(
            dataset,
            out,
            minutes=minutes,
            only=_parts(",".join(only or [])),
            fractions=shares,
            seeds=numbers,
            published=published,
            steps=steps,
            settings=dict(map(parse_assignment, assignments or [])),
            memory=memory,
            device=device,
            **({"work_precision": work_precision, "runs": run or ()} if name == "compare" else {}),
        )
        print(outcome.markdown)

    if name != "compare":
        signature = inspect.signature(command)
        kept = [p for p in signature.parameters.values() if p.name not in ("work_precision", "run")]
        command.__signature__ = signature.replace(parameters=kept)  # type: ignore[attr-defined]
    command.__name__, command.__doc__ = name, f"{summary} The same command again resumes."
    return with_data_options(command)


def _parts(text: str) -> list[str]:
    return [part.strip() for part in text.split(",") if part.strip()]


compare = _command("compare", "Train and score our recipes and six baselines alike.")
ablate = _command("ablate", "Run the paper's ablations of its method.")
