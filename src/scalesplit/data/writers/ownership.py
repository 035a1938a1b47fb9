"""Telling the files that we wrote, which --overwrite may remove, from other programs' files."""

import re
from pathlib import Path

import h5py

from scalesplit.errors import ScaleSplitError

VERSION_ATTRIBUTE = "scalesplit_format_version"
LISTING_HEAD = "# Written by scalesplit convert."
# Our VTK files of format 1 carry no name. They are known by a layout that VTK's writers never use.
_OUR_TEXT = re.compile(
    rb'\n  <FieldData>\n    <DataArray type="Float64" Name="TimeValue" format="ascii" '
    rb'|\n    <DataSet timestep="[^"]+" part="0" file="[^"]+_frames/frame_00000\.vt[ir]" />'
    rb"|\A" + re.escape(LISTING_HEAD.encode())
)
_HEAD_BYTES = 2**16


def is_ours(file: Path) -> bool:
    try:
        if h5py.is_hdf5(file):
            with h5py.File(file, "r") as opened:
                return VERSION_ATTRIBUTE in opened.attrs
        return bool(_OUR_TEXT.search(_head(file).replace(b"\r\n", b"\n")))
    except OSError:
        return False


def is_foreign_data(file: Path) -> bool:
    """Whether another program's flow data lie there, in one of the formats that we write."""
    if not file.is_file() or is_ours(file):
        return False
    return h5py.is_hdf5(file) or bool(re.search(rb"\ACDF[\x01\x02\x05]|<VTKFile", _head(file)))


def holds_only_ours(folder: Path, names: re.Pattern[str]) -> bool:
    """Whether every file below `folder` has one of our `names`, and was written by us."""
    return not folder.is_symlink() and all(
        not entry.is_symlink()
        and (
            entry.is_dir()
            or (names.fullmatch(entry.relative_to(folder).as_posix()) and is_ours(entry))
        )
        for entry in folder.rglob("*")
    )


def foreign_file(path: Path) -> ScaleSplitError:
    return ScaleSplitError(
        f"{path} exists and was not written by scalesplit, so even --overwrite leaves it alone; "
        "choose another name, or remove it yourself."
    )


def _head(file: Path) -> bytes:
    with file.open("rb") as opened:
        return opened.read(_HEAD_BYTES)
