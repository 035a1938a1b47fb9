"""Telling a file's format from its content, and handing it to its reader."""

from pathlib import Path

import h5py

from scalesplit.data.options import ReadOptions
from scalesplit.data.readers import fluidsim, well
from scalesplit.data.readers.contents import Contents, blaming, require_sane
from scalesplit.errors import ScaleSplitError


def describe(path: Path, options: ReadOptions) -> list[Contents]:
    with blaming(path), h5py.File(path, "r") as file:
        for reader in well, fluidsim:
            if reader.recognise(file):
                contents = reader.describe(file, path)
                require_sane(contents)
                return [contents]
    raise ScaleSplitError(f"{path} is in no known format.")
