"""The mark that our own predictions carry, which keeps them apart from a solver's data."""

import json
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import h5py

from scalesplit.data.readers.contents import wrap_errors
from scalesplit.data.readers.hdf5_array import texts

MARK = "scalesplit_prediction"
# Field data come before the arrays in a VTK file.
_HEAD_BYTES = 2**14


def is_prediction(path: Path) -> bool:
    """A file that cannot be read is left for its reader to refuse."""
    try:
        if h5py.is_hdf5(path):
            with h5py.File(path, "r") as file:
                return MARK in file.attrs
        # Where a Zarr store keeps its attributes, and an OpenFOAM case its mark.
        inside = "zarr.json", ".zattrs", f"{MARK}.json"
        heads = [path / name for name in inside] if path.is_dir() else [path]
        for head in filter(Path.is_file, heads):
            with head.open("rb") as file:
                if MARK.encode() in file.read(-1 if path.suffix == ".pvd" else _HEAD_BYTES):
                    return True
    except OSError:
        pass
    return False


def read_mark(path: Path) -> dict[str, Any] | None:
    """Empty where a file carries the mark, but another program has rewritten its text."""
    if not is_prediction(path):
        return None
    with wrap_errors(path):
        try:
            record = json.loads(_text(path))
        except (ValueError, ElementTree.ParseError):
            return {}
    return record if isinstance(record, dict) else {}


def _text(path: Path) -> str:
    if path.is_dir():
        return ""
    if h5py.is_hdf5(path):
        with h5py.File(path, "r") as file:
            return "".join(texts(file.attrs[MARK]))
    parser: Any = ElementTree.XMLPullParser(["start", "end"])
    with path.open("rb") as file:
        # Line by line, since raw arrays that are not XML may follow.
        for line in file:
            parser.feed(line)
            for event, element in parser.read_events():
                if MARK in element.attrib:
                    return element.attrib[MARK]
                if event == "end" and element.get("Name") == MARK:
                    # VTK writes a string as the numbers of its bytes.
                    return bytes(map(int, (element.text or "").split())).rstrip(b"\0").decode()
    return ""
