"""The folder of exported numbers and figures, whose index says which files in it are ours."""

import contextlib
import hashlib
import json
from collections.abc import Collection
from pathlib import Path
from typing import Any

from scalesplit.data.writers.ownership import foreign_file
from scalesplit.errors import ScaleSplitError
from scalesplit.files import refuse_existing, staged
from scalesplit.report.export import stem

INDEX = "report.json"
KINDS = ("tables", "curves", "figures")


def check_folder(folder: Path, *, overwrite: bool) -> None:
    """Stop before any work is done if an export would replace something unasked."""
    for path in (folder, *(folder / kind for kind in KINDS)):
        if path.is_file():
            raise ScaleSplitError(f"{path} is a file; give the name of a folder to export to.")
    if (folder / INDEX).is_file() and _index(folder) is None:
        raise foreign_file(folder / INDEX)
    refuse_existing(folder / INDEX, overwrite=overwrite)


def write_export(
    folder: Path, content: dict[str, Any], files: dict[str, bytes], *, overwrite: bool
) -> None:
    """Nothing is replaced until all is written. Files of ours that are now out of date go last."""
    check_folder(folder, overwrite=overwrite)
    ours = _our_files(folder, files)
    for name in files:
        if (folder / name).exists() and name not in ours:
            raise foreign_file(folder / name)
    index = content | {"files": {name: _digest(data) for name, data in files.items()}}
    with contextlib.ExitStack() as stack:
        for name, data in {INDEX: json.dumps(index).encode(), **files}.items():
            stack.enter_context(staged(folder / name)).write_bytes(data)
    for name in ours - files.keys():
        (folder / name).unlink()


def _index(folder: Path) -> dict[str, Any] | None:
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        index = json.loads((folder / INDEX).read_bytes())
        parts = (set(section) >= {"left_out", "tables", "curves"} for section in index["sections"])
        if {"title", "summary"} <= set(index) and index["sections"] and all(parts):
            return index
    return None


def _our_files(folder: Path, coming: Collection[str]) -> set[str]:
    """A file that the user has edited since is theirs."""
    if (index := _index(folder)) is None:
        return set()
    present = {
        path.relative_to(folder).as_posix()
        for kind in KINDS
        for path in (folder / kind).glob("*")
        if path.is_file()
    }
    if "files" in index:
        listed = present & set(index["files"])
        return {
            name for name in listed if _digest((folder / name).read_bytes()) == index["files"][name]
        }
    # An index without digests names its tables and curves; its figures had the names of today's.
    named = {
        f"{kind}/{stem(name)}.csv"
        for section in index["sections"]
        for kind in KINDS[:2]
        for name in section[kind]
    }
    return present & (named | {name for name in coming if name.startswith("figures/")})


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
