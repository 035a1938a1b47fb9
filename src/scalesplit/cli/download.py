"""The `download` command."""

from enum import StrEnum
from importlib import import_module
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from scalesplit.files import user_path


class Published(StrEnum):
    MHD64 = "mhd64"
    JHTDB256 = "jhtdb256"


def download(
    name: Annotated[
        Published,
        Argument(help="mhd64 (7.3 GB), or jhtdb256 (134 GB; needs a token in JHTDB_TOKEN)."),
    ],
    out: Annotated[Path, Option(help="The folder to fill.", metavar="DIR", show_default=False)],
) -> None:
    """Fetch one of the paper's data sets with its split. Run it again to resume."""
    import_module(f"scalesplit.data.downloads.{name}").download(user_path(out))
    print(out)
