"""The `demo` command."""

from pathlib import Path
from typing import Annotated

from typer import Option

from scalesplit.cli.options import Device
from scalesplit.cli.tables import print_scores


def demo(
    out: Annotated[Path, Option(help="The folder to work in.", metavar="DIR")] = Path(
        "scalesplit-demo"
    ),
    device: Device = "auto",
) -> None:
    """Simulate a small turbulent flow, learn it, and show the result."""
    from scalesplit.workflows.demo import run_demo

    result = run_demo(out, device=device)
    print_scores(result.scores)
    print("", *result.summary, "", sep="\n")
    print(f"Truth, prediction and error: {result.picture}")
    print(f"Report: {result.page}")
