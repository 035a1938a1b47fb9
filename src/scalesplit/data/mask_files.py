"""Solids kept in a file of their own: a list of cells, a height map, or a 3D mask."""

import itertools
import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from scalesplit.data.readers import cf
from scalesplit.data.readers.contents import LazyArray, wrap_errors
from scalesplit.data.readers.dimensions import Dimensions
from scalesplit.data.readers.formats import stored_arrays
from scalesplit.data.readers.stored import Stored
from scalesplit.data.solids import Cells
from scalesplit.errors import ScaleSplitError
from scalesplit.grid.grid import AXES
from scalesplit.grid.regions import Region, extent

Finder = Callable[[Region], Cells]
# For each stored axis in turn: the grid's axis, and the index that each of its points takes.
Reading = dict[str, np.ndarray]


def read_mask_file(
    path: Path, coordinates: Sequence[np.ndarray], order: str, vertical: str
) -> tuple[list[Finder], bool]:
    """Every reading of the file that fits the grid, and whether it may mark the fluid instead.

    The reading with the axes in `order` comes first.
    """
    with wrap_errors(path):
        if path.suffix.lower() == ".txt":
            return [_from_cell_list(path, tuple(map(len, coordinates)))], False
        stored = stored_arrays(path)
        arrays = {array.name: array for array in stored if len(array.shape) in (2, 3)}
        if {"buildings_2d", "buildings_3d", "zt"} & set(arrays):
            return [_from_palm(path, arrays, coordinates)], False
        if len(arrays) != 1:
            raise ScaleSplitError(f"{path} must hold one 3D mask or one 2D height map.")
        (array,) = arrays.values()
        axes = order if len(array.shape) == 3 else order.replace(vertical, "")
        readings = _readings(path, array, Dimensions(stored), axes, coordinates)
        if len(array.shape) == 3:
            if any(np.any(indices < 0) for reading in readings for indices in reading.values()):
                raise ScaleSplitError(f"By its coordinates, {path} does not cover the grid.")
            return [partial(_marked, path, array.array, reading) for reading in readings], True
        up = AXES.index(vertical)
        heights = array.values() * (cf.factor(array.text("units"), "m") or 1.0)
        # The added row and column are the open ground beyond the map.
        heights = np.pad(np.nan_to_num(heights, nan=-np.inf), (0, 1), constant_values=-np.inf)
        maps = [
            heights[np.ix_(*reading.values())].transpose(np.argsort([*reading]))
            for reading in readings
        ]
        _require_plausible_heights(path, heights[:-1, :-1].min(), maps[0].max(), coordinates[up])
        return [partial(_below, top, coordinates[up], up) for top in maps], False


def _readings(
    path: Path, array: Stored, dimensions: Dimensions, axes: str, coordinates: Sequence[np.ndarray]
) -> list[Reading]:
    lines = dict(zip(AXES, coordinates, strict=True))
    is_labelled = sorted(labels := dimensions.of(array)) == sorted(axes)
    own = [dimensions.positions(name) for name in array.dimensions] if is_labelled else [None] * 3
    readings = []
    for letters in [tuple(labels)] if is_labelled else itertools.permutations(axes):
        found = [_nearest(own[at], array.shape[at], lines[axis]) for at, axis in enumerate(letters)]
        if all(indices.max() >= 0 for indices in found):
            readings.append(dict(zip(letters, found, strict=True)))
    if not readings and any(line is not None for line in own):
        raise ScaleSplitError(
            f"By its coordinates, {path} lies outside the grid or does not fit it."
        )
    if not readings:
        raise _misfit(path, array.shape, coordinates)
    return readings


def _nearest(own: np.ndarray | None, size: int, points: np.ndarray) -> np.ndarray:
    """The index of the file's cell at each point of the grid, or -1 where it has none."""
    if own is None or size < 2:
        return np.arange(size) if size == len(points) else np.full(len(points), -1)
    order = np.argsort(own)
    own, step = own[order], np.diff(points).mean()
    edges = np.convolve(np.pad(own, 1, "reflect", reflect_type="odd"), [0.5, 0.5], "valid")
    cells = np.searchsorted(edges, points, side="right") - 1
    inside = (cells >= 0) & (cells < size)
    if size == len(points):
        # The same cells, named by their corners or from another origin, or only counted.
        if np.allclose(own - own[0], points - points[0], rtol=0, atol=0.1 * step):
            if abs(own[0] - points[0]) < 0.6 * step or not inside.any():
                return order
        elif any(np.array_equal(line, np.arange(size)) for line in (own, points)):
            return order
    return np.where(inside, order[cells.clip(0, size - 1)], -1)


def _require_plausible_heights(path: Path, low: float, high: float, levels: np.ndarray) -> None:
    step = levels[1] - levels[0]
    floor, lid = levels[0] - step / 2, 1.5 * levels[-1] - levels[-2] / 2
    if low > (max(floor, 0) if levels[0] >= 0 else floor) + step / 4 or 0 < high < floor:
        raise ScaleSplitError(
            f"The heights in {path} run from {max(low, 0):g} to {high:g}, but the grid's ground is "
            f"at {floor:g}; they seem to have another datum. Measure them from the grid's ground."
        )
    if high > lid + step / 4:
        raise ScaleSplitError(
            f"{path} has a height of {high:g}, which does not fit under the grid's lid at {lid:g}. "
            "If a body really spans the domain, give a 3D mask."
        )


def _misfit(path: Path, shape: Sequence[int], coordinates: Sequence[np.ndarray]) -> ScaleSplitError:
    own, grid = (" × ".join(map(str, sizes)) for sizes in (shape, map(len, coordinates)))
    return ScaleSplitError(f"{path} is {own}, which does not fit the grid of {grid}.")


def _marked(path: Path, array: LazyArray, reading: Reading, region: Region) -> Cells:
    wanted = [indices[region[AXES.index(axis)]] for axis, indices in reading.items()]
    with wrap_errors(path):
        box = np.asarray(array[tuple(slice(row.min(), row.max() + 1) for row in wanted)]) > 0.5
    return box[np.ix_(*(row - row.min() for row in wanted))].transpose(np.argsort([*reading]))


def _below(top: np.ndarray, levels: np.ndarray, up: int, region: Region) -> Cells:
    ground = tuple(span for axis, span in enumerate(region) if axis != up)
    return np.moveaxis(levels[region[up]] < top[ground][..., None], -1, up)


def _from_cell_list(path: Path, shape: tuple[int, ...]) -> Finder:
    """uDALES's solid_c.txt: i, j, k of each solid cell, counted from 1."""
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise ScaleSplitError(f"{path} is not UTF-8 text; save it as UTF-8.") from None
    cells = []
    for number, line in enumerate(lines, start=1):
        words = re.findall(r"[^\s,;]+", line.partition("#")[0])
        if not words or [word.lower() for word in words] == ["i", "j", "k"]:
            continue
        cell = [int(word) - 1 if word.isdecimal() else -1 for word in words]
        if len(cell) != 3 or not all(0 <= cell[axis] < shape[axis] for axis in range(3)):
            raise ScaleSplitError(
                f"{path}, line {number}: '{line.strip()[:40]}' is not a cell i j k, counted from "
                f"1, of the grid of {' × '.join(map(str, shape))}."
            )
        cells.append(cell)
    if not any(map(str.strip, lines)):
        raise ScaleSplitError(f"{path} is empty; if there are no solids, add --mask none.")
    return partial(_listed, np.array(cells, dtype=np.int32).reshape(-1, 3))


def _listed(cells: np.ndarray, region: Region) -> Cells:
    solid = np.zeros(extent(region), dtype=bool)
    local = cells - [span.start for span in region]
    solid[tuple(local[((local >= 0) & (local < solid.shape)).all(axis=1)].T)] = True
    return solid


def _from_palm(path: Path, arrays: dict[str, Stored], coordinates: Sequence[np.ndarray]) -> Finder:
    """PALM's static file, stored (z,) y, x. Buildings stand on the terrain."""
    ground = len(coordinates[1]), len(coordinates[0])
    maps = {}
    for name in arrays.keys() & {"zt", "buildings_2d", "buildings_3d"}:
        if arrays[name].shape[-2:] != ground:
            raise _misfit(path, arrays[name].shape[::-1], coordinates)
        if name != "buildings_3d":
            maps[name] = np.nan_to_num(arrays[name].values()).T
    flat = np.zeros(ground[::-1])
    levels = coordinates[2]
    # PALM measures heights from the lowest point of the terrain, and fills each cell or none of it.
    terrain = maps.get("zt", flat) - maps.get("zt", flat).min()
    if "building_id" in arrays:
        # A building has one floor, at the highest ground beneath it. A bridge (type 7) has none.
        numbers = arrays["building_id"].values().T
        built = numbers >= 0
        if "building_type" in arrays and "buildings_3d" in arrays:
            built &= arrays["building_type"].values().T != 7
        _, members = np.unique(numbers[built], return_inverse=True)
        highest = np.zeros(members.max(initial=0) + 1)
        np.maximum.at(highest, members, terrain[built])
        terrain[built] = highest[members]
    buried = np.searchsorted(levels, terrain, side="right")
    if "buildings_3d" not in arrays:
        faces = np.concatenate([[0], (levels[1:] + levels[:-1]) / 2, [np.inf]])
        roofs = faces[buried] + maps.get("buildings_2d", flat).clip(0)
        return partial(_below, np.nextafter(roofs, np.inf), levels, 2)
    buildings = arrays["buildings_3d"]
    # Its level 0 is the surface itself, so level k is the k-th cell above the terrain.

    def find(region: Region) -> Cells:
        x, y, z = region
        with wrap_errors(path):
            columns = np.asarray(buildings.array[slice(None), y, x]).T == 1
        level = np.arange(z.start, z.stop) - buried[x, y, None] + 1
        built = np.take_along_axis(columns, level.clip(0, columns.shape[2] - 1), axis=2)
        return (level < 1) | (built & (level < columns.shape[2]))

    return find
