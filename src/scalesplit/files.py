"""Writing files so that nothing is lost and nothing half-written passes for complete."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from scalesplit.errors import ScaleSplitError


def refuse_existing(path: Path, *, overwrite: bool) -> None:
    """Stop before any work is done if the output would replace something unasked."""
    if path.is_dir():
        raise ScaleSplitError(f"{path} is a folder; give the name of a file to write.")
    if path.exists() and not overwrite:
        raise ScaleSplitError(f"{path} exists; choose another name or pass --overwrite.")


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Yield a hidden name beside `path`; what is written there becomes `path` on success."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        yield partial
        if partial.is_file():
            # Without this, a power cut can leave the new name on an empty file.
            with partial.open("rb+") as written:
                os.fsync(written.fileno())
        partial.replace(path)
    finally:
        if partial.is_dir():
            shutil.rmtree(partial)
        partial.unlink(missing_ok=True)
