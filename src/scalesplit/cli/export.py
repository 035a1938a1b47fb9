"""The `export` command."""

from pathlib import Path
from typing import Annotated

from typer import Option

from scalesplit.cli.options import Overwrite, Parent, Run
from scalesplit.progress import note


def export(
    run: Run,
    out: Annotated[Path, Option(help="The .onnx file.", metavar="FILE", show_default=False)],
    parent: Parent = None,
    overwrite: Overwrite = False,
) -> None:
    """Write one whole step as ONNX, checked in ONNX Runtime against PyTorch."""
    from scalesplit.execution import export, storage

    model = storage.load(run, parent=parent, device="cpu")
    difference = export.export(model, out, overwrite=overwrite)
    note(f"ONNX Runtime agrees with PyTorch to {difference:.1g} of the predicted change.")
    print(out)
