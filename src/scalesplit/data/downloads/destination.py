"""The folder that a download fills: hidden while unfinished, so that no part passes for all."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from types import ModuleType

from filelock import FileLock, Timeout

from scalesplit.errors import ScaleSplitError
from scalesplit.files import writing


@contextmanager
def unfinished(out: Path, name: str) -> Iterator[Path]:
    """Yield a folder that outlives failures; on success its `data` becomes `out/data`."""
    if (out / "data").exists():
        raise ScaleSplitError(
            f"{out / 'data'} exists: a download there is complete, or it holds other data. "
            "Choose another --out to download again."
        )
    work = out / f".{name}.unfinished"
    try:
        with writing(out):
            work.mkdir(parents=True, exist_ok=True)
            with FileLock(work / "lock", timeout=0):
                yield work
                (work / "data").rename(out / "data")
    except Timeout:
        raise ScaleSplitError(f"Another download into {out} is running.") from None
    shutil.rmtree(work)


def require_space(out: Path, size: int) -> None:
    free = shutil.disk_usage(out).free
    if size > free:
        raise ScaleSplitError(
            f"The download needs {size / 1e9:.1f} GB more, but {out} has {free / 1e9:.1f} GB free."
        )


def import_client(module: str) -> ModuleType:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ScaleSplitError(
            f"This download needs {error.name}: pip install '.[download]' in the clone."
        ) from None
