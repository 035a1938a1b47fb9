"""Opening a dataset from files, or from arrays in memory."""

import itertools
import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from scalesplit.data.cases import CASES_FILE, Case, Cases
from scalesplit.data.dataset import Dataset
from scalesplit.data.fields import SOLID, Field, channel_slices
from scalesplit.data.in_memory import MaskedAsNan, plain_frames, plain_solid, plain_times
from scalesplit.data.inference.ordering import infer_axes
from scalesplit.data.options import Table, overlay, parse_options, read_toml
from scalesplit.data.readers.contents import Contents, Variable, require_sane, wrap_errors
from scalesplit.data.readers.finding import find_files, split_of
from scalesplit.data.readers.folder import describe_folders
from scalesplit.data.readers.predictions import read_mark
from scalesplit.data.storage.store import Store
from scalesplit.errors import ScaleSplitError
from scalesplit.files import user_path
from scalesplit.grid.grid import Grid


def open_dataset(path: str | Path, **options: Any) -> Dataset:
    """Open a file, a folder, a glob pattern or a TOML file, without loading its frames.

    `options` give what the files do not say: lag, frames, axes, channels, vectors, fields,
    periodic, spacing, box, halo, step, mask, mask_marks, vertical, select, shape, dtype,
    parameters, forcing and skip_checks. docs/data.md describes them, and docs/cases.md a TOML
    file of several cases.
    """
    if not isinstance(path, str | os.PathLike):
        raise ScaleSplitError(
            f"open_dataset takes one path or pattern, and not a {type(path).__name__}; "
            "from_arrays takes arrays."
        )
    name = str(path)
    target = user_path(path).absolute()
    given = {key: value for key, value in options.items() if value is not None}
    if "mask" in given and (mask := user_path(str(given["mask"]))).is_file():
        given["mask"] = str(mask.absolute())
    if os.path.isfile(target / CASES_FILE):  # noqa: PTH113, as Path raises where it may not look.
        target /= CASES_FILE
    if target.suffix.lower() != ".toml":
        return _open(name, target, given)
    with wrap_errors(target):
        tables = read_toml(target)
    origin = {"path": str(target), **_stated(given)}
    tables = [table._replace(options=overlay(table.options, given)) for table in tables]
    if tables[0].name is None:
        return _open(name, tables[0].target, tables[0].options)
    first = _open_case(name, tables[0])
    return Cases(name, [first, *(_open_case(name, table, first) for table in tables[1:])], origin)


def _open_case(family: str, table: Table, like: Case | None = None) -> Case:
    """With its fields in the order of those of `like`, if it has the same ones."""
    name = f"{family}, case '{table.name}'"
    data = _open(name, table.target, table.options)
    ours, theirs = (
        [field.name for field in (*side.fields, *side.forcing_fields, *side.store.fixed.fields)]
        for side in (data, like.data if like else data)
    )
    if ours != theirs and set(ours) == set(theirs):
        data = _open(name, table.target, table.options | {"fields": theirs})
    return Case(str(table.name), data, table.split)


def _stated(given: dict[str, Any]) -> dict[str, Any]:
    """Even a default is kept, since it may overrule a TOML file."""
    return parse_options(given).model_dump(mode="json", exclude_unset=True)


def _open(name: str, target: Path, given: dict[str, Any]) -> Dataset:
    parsed = parse_options(given)
    with wrap_errors(target):
        groups = find_files(target, parsed.select, without=Path(parsed.mask or ""))
    folders = describe_folders(groups, parsed)
    store, ambiguity = infer_axes(name, list(folders.values()), parsed)
    origin = {"path": str(target), **parsed.model_dump(mode="json", exclude_defaults=True)}
    data = Dataset(store, origin, _given_split(list(folders), store.group_sizes), ambiguity)
    if parsed.box is not None and store.files[0].format not in ("OpenFOAM", "VTK mesh"):
        raise ScaleSplitError(f"--box is for OpenFOAM cases and .vtu files, and {name} is neither.")
    marks = [store.files[0].prediction, *map(read_mark, [groups[0][0], store.files[0].path])]
    data.prediction = next((mark for mark in marks if mark is not None), None)
    return data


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
    `solid` is ([trajectory,] x, y, z), true inside solids. The masked cells of a masked array are
    solids too, and xarray's labels count. `options` are those of `open_dataset`, such as `lag`,
    `forcing`, or `parameters` with one number or one for each trajectory.
    """
    values, labelled_times = plain_frames(frames, fields, grid)
    count, length = values.shape[:2]
    stamps = plain_times(labelled_times if times is None else times, count, length)
    masked = np.ma.is_masked(values)
    variables = [
        Variable(
            field.name,
            MaskedAsNan(values[:, :, span]) if masked else np.asarray(values[:, :, span]),
            "ntcxyz",
            times=stamps,
            fills=(np.nan,) * masked,
        )
        for field, span in channel_slices(fields).items()
    ]
    if solid is not None:
        mask = plain_solid(solid, count, grid)
        variables.append(Variable(SOLID, mask, "nxyz"[-mask.ndim :], static=True))
    contents = Contents(
        Path("arrays"),
        "arrays",
        variables,
        coordinates=tuple(np.asarray(axis, dtype=np.float64) for axis in grid.coordinates),
        periodic=grid.periodic,
        trajectory_count=count,
        ordered=True,
        mask=("fill",) * masked,
    )
    require_sane(contents)
    return Dataset(Store("arrays in memory", [[contents]], parse_options(options)), None)
