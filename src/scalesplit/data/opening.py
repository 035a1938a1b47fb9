"""Opening a dataset from files, or from arrays in memory."""

import itertools
import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from scalesplit.data.dataset import Dataset
from scalesplit.data.fields import SOLID, Field, channel_names, channel_slices
from scalesplit.data.inference.ordering import settle
from scalesplit.data.options import parse_options, read_toml
from scalesplit.data.readers.contents import Contents, Variable, blaming, require_sane
from scalesplit.data.readers.finding import find_files, split_of
from scalesplit.data.readers.folder import describe_folder
from scalesplit.data.readers.frame_folders import join_frame_folders
from scalesplit.data.storage.store import Store
from scalesplit.errors import ScaleSplitError
from scalesplit.grid.grid import Grid


def open_dataset(path: str | Path, **options: Any) -> Dataset:
    """Open a file, a folder, a glob pattern or a TOML file, without loading its frames.

    `options` give what the files do not say: lag, frames, axes, channels, vectors, fields,
    periodic, spacing, step, mask, mask_marks, vertical, select, shape, dtype and skip_checks.
    docs/data.md describes them.
    """
    name = str(path)
    target = Path(path).expanduser().absolute()
    given = {key: value for key, value in options.items() if value is not None}
    if "mask" in given and (mask := Path(str(given["mask"])).expanduser()).is_file():
        given["mask"] = str(mask.absolute())
    if target.suffix.lower() == ".toml":
        with blaming(target):
            target, written = read_toml(target)
        given = written | given
    parsed = parse_options(given)
    groups = find_files(target, parsed.select, without=Path(parsed.mask or ""))
    folders = join_frame_folders(
        {files[0].parent: describe_folder(files, parsed) for files in groups}
    )
    store, doubt = settle(name, list(folders.values()), parsed)
    origin = {"path": str(target), **parsed.model_dump(mode="json", exclude_defaults=True)}
    return Dataset(store, origin, _given_split(list(folders), store.group_sizes), doubt)


def _given_split(folders: list[Path], sizes: list[int]) -> dict[str, tuple[int, ...]] | None:
    root = Path(os.path.commonpath(folders))
    split: dict[str, tuple[int, ...]] = defaultdict(tuple)
    for folder, size, end in zip(folders, sizes, itertools.accumulate(sizes), strict=True):
        if (part := split_of(folder, root)) is None:
            return None
        split[part] += tuple(range(end - size, end))
    return dict(split) if "train" in split else None


def from_arrays(
    frames: ArrayLike,
    *,
    fields: Sequence[Field],
    grid: Grid,
    times: ArrayLike | None = None,
    solid: ArrayLike | None = None,
    **options: Any,
) -> Dataset:
    """A dataset over arrays in memory, which are not copied.

    `frames` is ([trajectory,] time, channel, x, y, z), `times` is ([trajectory,] time), and
    `solid` is ([trajectory,] x, y, z), true inside solids. `options` are those of
    `open_dataset`, such as `lag`.
    """
    values = np.asarray(frames)
    expected = (len(channel_names(fields)), *grid.shape)
    if values.ndim not in (5, 6) or values.shape[-4:] != expected:
        raise ScaleSplitError(
            f"The frames are shaped {values.shape}; these fields and this grid need "
            f"([trajectory,] time, {', '.join(map(str, expected))})."
        )
    values = values if values.ndim == 6 else values[None]
    count, length = values.shape[:2]
    stamps = np.arange(length) if times is None else np.asarray(times)
    if stamps.shape not in ((length,), (count, length)) or not np.all(np.diff(stamps) > 0):
        raise ScaleSplitError(f"Give {length} increasing times, once or for each trajectory.")
    variables = [
        Variable(field.name, values[:, :, span], "ntcxyz", times=stamps)
        for field, span in channel_slices(fields).items()
    ]
    if solid is not None:
        mask = np.asarray(solid)
        if mask.shape not in (grid.shape, (count, *grid.shape)):
            raise ScaleSplitError(f"`solid` is shaped {mask.shape}, and the grid {grid.shape}.")
        variables.append(Variable(SOLID, mask, "nxyz"[-mask.ndim :], static=True))
    contents = Contents(
        Path("arrays"),
        "arrays",
        variables,
        coordinates=tuple(np.asarray(axis, dtype=np.float64) for axis in grid.coordinates),
        periodic=grid.periodic,
        trajectory_count=count,
        ordered=True,
        mask=(),
    )
    require_sane(contents)
    return Dataset(Store("arrays in memory", [[contents]], parse_options(options)), None)
