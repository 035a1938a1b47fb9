"""A folder of series, for a split or for trajectories that one file cannot hold."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from scalesplit.data.writers.ownership import foreign_file, holds_only_ours, is_ours
from scalesplit.data.writers.series import holds_trajectories
from scalesplit.errors import ScaleSplitError
from scalesplit.files import staged_folder

# The Well's names for the parts of a split.
SPLIT_FOLDERS = {"train": "data/train", "validation": "data/valid", "test": "data/test"}
OUR_FILE = re.compile(
    r"cases\.toml|(case_\d+/)?(data/(train|valid|test)/)?part_\d+"
    r"(\.h5|\.hdf5|/flow\.nc|/flow\.pvd|/flow_frames/frame_\d+\.vt[ir])"
)


def lay_out(
    kinds: Sequence[object], split: Mapping[str, Sequence[int]] | None, suffix: str
) -> dict[Path, list[int]]:
    """The files of the folder, each with its trajectories; their order is kept.

    Only neighbours of one kind, such as one length, share a file.
    """
    several = holds_trajectories(suffix)
    folders = {
        trajectory: SPLIT_FOLDERS[part]
        for part, trajectories in (split or {}).items()
        for trajectory in trajectories
    }
    groups = itertools.groupby(
        range(len(kinds)),
        lambda index: (folders.get(index, ""), kinds[index] if several else index),
    )
    # NetCDF or VTK files that share a folder would read as the pieces of one trajectory.
    ending = suffix if several else f"/flow{suffix}"
    return {
        Path(folder, f"part_{number:03d}{ending}"): list(trajectories)
        for number, ((folder, _), trajectories) in enumerate(groups)
    }


def check_folder(path: Path, *, overwrite: bool) -> None:
    """Only an earlier output is ever replaced."""
    if path.is_dir():
        if not holds_only_ours(path, OUR_FILE):
            raise ScaleSplitError(f"{path} is a folder that holds other data; choose another name.")
        if not any(map(Path.is_file, path.rglob("*"))):
            return
    elif path.exists() and not is_ours(path):
        raise foreign_file(path)
    if path.exists() and not overwrite:
        raise ScaleSplitError(f"{path} exists; choose another name or pass --overwrite.")


@contextmanager
def create_folder(path: Path, *, overwrite: bool) -> Iterator[Path]:
    """Yield a hidden folder that becomes `path` on success."""
    check_folder(path, overwrite=overwrite)
    with staged_folder(path.absolute()) as (partial, _):
        yield partial
        check_folder(path, overwrite=overwrite)
