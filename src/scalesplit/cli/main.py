"""The `scalesplit` command."""

import atexit
import gc
import runpy
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer

from scalesplit.cli import (
    convert,
    demo,
    download,
    evaluate,
    export,
    inspect,
    predict,
    report,
    simulate,
    statistics,
    studies,
    train,
    wind,
    wind_training,
)
from scalesplit.cli.sharing import alone, shared
from scalesplit.errors import ScaleSplitError
from scalesplit.files import user_path
from scalesplit.progress import note

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
for command in (
    alone(demo.demo),
    alone(simulate.simulate),
    alone(download.download),
    alone(inspect.inspect),
    alone(convert.convert),
    shared(train.train),
    shared(evaluate.evaluate),
    shared(predict.predict),
    shared(statistics.statistics),
    alone(report.report),
    alone(wind.wind),
    alone(wind_training.train_wind),
    alone(studies.compare),
    alone(studies.ablate),
    alone(export.export),
):
    app.command()(command)


@app.callback(invoke_without_command=True)
def overview(
    context: typer.Context,
    show_version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
    modules: Annotated[
        list[Path] | None,
        typer.Option(
            "--import", help="Run this file first, to register networks.", metavar="FILE.py"
        ),
    ] = None,
) -> None:
    """Learn a fast surrogate of 3D turbulence from a few simulation frames."""
    for module in modules or ():
        runpy.run_path(str(user_path(module)))
    if context.invoked_subcommand is None:
        print(version("scalesplit") if show_version else context.get_help())


def main(arguments: list[str] | None = None) -> None:
    """Run a command; whatever the user can fix ends in one line and a non-zero status."""
    _spare_full_collections()
    try:
        status = app(arguments, prog_name="scalesplit", standalone_mode=False)
    except typer.TyperException as error:
        status = _fail(error.format_message(), 2)
    except ScaleSplitError as error:
        status = _fail(str(error))
    except OSError as error:
        status = _fail(f"{error.filename}: {error.strerror}." if error.filename else str(error))
    except _out_of_memory():
        status = _fail("Out of memory; set a lower --memory, a smaller batch or --device cpu.")
    sys.exit(status)


def _spare_full_collections() -> None:
    """Searching all of PyTorch's objects for garbage, as it loads and at exit, takes half a second.

    Young objects are collected as often as before.
    """
    young, middle, _ = gc.get_threshold()
    gc.set_threshold(young, middle, 1000)
    atexit.register(gc.freeze)


def _out_of_memory() -> tuple[type[Exception], ...]:
    torch = sys.modules.get("torch")
    return (MemoryError,) if torch is None else (MemoryError, torch.OutOfMemoryError)


def _fail(message: str, status: int = 1) -> int:
    note(f"Error: {' '.join(message.splitlines())}")
    return status
