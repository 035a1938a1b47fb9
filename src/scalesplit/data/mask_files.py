"""Solids kept in a file of their own: a list of cells, a height map, or a 3D mask."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from scalesplit.data.mask_placement import Placer, Reading, placed
from scalesplit.data.readers import cf
from scalesplit.data.readers.contents import LazyArray, wrap_errors
from scalesplit.data.readers.formats import stored_arrays
from scalesplit.data.readers.stored import Stored
from scalesplit.data.solids import Cells
from scalesplit.errors import ScaleSplitError
from scalesplit.grid.grid import AXES
from scalesplit.grid.regions import Region, extent

Finder = Callable[[Region], Cells]
# Heights below this stand for no value, as -999 and -9999 do.
NO_DATA = -900.0


def read_mask_file(
    path: Path,
    coordinates: Sequence[np.ndarray],
    order: str,
    vertical: str,
    *,
    ground: float | None = None,
    is_still: Callable[[Finder], bool] = lambda _: False,
) -> tuple[list[Finder], bool]:
    """Every reading of the file that fits the grid, and whether it may mark the fluid instead.

    The reading with the axes in `order` comes first. `ground` is the height of the data's ground,
    where that is known. A doubtful map is refused unless the flow `is_still` in its solids.
    """
    with wrap_errors(path):
        if path.suffix.lower() == ".txt":
            return [_from_cell_list(path, tuple(map(len, coordinates)))], False
        stored = stored_arrays(path)
        arrays = {array.name: array for array in stored if len(array.shape) in (2, 3)}
        placer = Placer(path, stored, coordinates)
        if {"buildings_2d", "buildings_3d", "zt"} & set(arrays):
            # PALM measures from an origin of its own, which its output need not share.
            return [_from_palm(placer, arrays, coordinates[2])], False
        if len(arrays) != 1:
            raise ScaleSplitError(f"{path} must hold one 3D mask or one 2D height map.")
        (array,), up, doubt = arrays.values(), AXES.index(vertical), None
        finders: list[Finder]
        if is_mask := len(array.shape) == 3:
            readings = placer.covering(array, order)
            finders = [partial(_marked, path, array.array, reading) for reading in readings]
        else:
            heights = array.values() * (cf.factor(array.text("units"), "m") or 1.0)
            readings = placer.readings(array, order.replace(vertical, ""))
            maps = [placed(heights, reading) for reading in readings]
            finders = [partial(_below, top, coordinates[up], up) for top in maps]
            doubt = _implausible(heights, maps[0], coordinates[up], ground)
        doubt = placer.doubt or doubt
        if doubt and not any(map(is_still, finders)):
            raise ScaleSplitError(f"{path} {doubt}")
        return finders, is_mask


def _implausible(
    heights: np.ndarray, on_grid: np.ndarray, levels: np.ndarray, ground: float | None
) -> str | None:
    """What speaks against a height map, given as it is stored and as it lies on the grid."""
    step = levels[1] - levels[0]
    floor = levels[0] - step / 2 if ground is None else ground
    lid = 1.5 * levels[-1] - levels[-2] / 2
    known, landed = heights[heights > NO_DATA], on_grid[on_grid > NO_DATA]
    if not (known > levels[0]).any():
        return f"lies beneath the grid's ground at {floor:g}." if (known > 0).any() else None
    if not (landed > levels[0]).any():
        return "has no building within the grid, by its coordinates."
    # A map that leaves out more than a margin leaves out the open ground, and gives only roofs.
    low = landed.min() if known.size > 0.9 * heights.size else floor
    highest_ground = max(floor, 0 if levels[0] >= 0 else floor) + step / 2
    if not floor - 1.5 * step <= low <= highest_ground:
        return (
            f"has its lowest ground at {low:g}, but the grid's is at {floor:g}; its heights seem "
            "to have another datum. Give them in the grid's own coordinates."
        )
    if landed.max() > lid + step / 4:
        return (
            f"has a height of {landed.max():g}, which does not fit under the grid's lid at {lid:g}."
        )
    return None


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


def _from_palm(placer: Placer, arrays: dict[str, Stored], levels: np.ndarray) -> Finder:
    """PALM's static file, stored (z,) y, x. Buildings stand on the terrain."""

    def reading(array: Stored) -> Reading:
        return placer.readings(array, "yx", in_order=True)[0]

    def on_grid(name: str) -> np.ndarray:
        return placed(arrays[name].values(), reading(arrays[name]))

    maps = {name: np.nan_to_num(on_grid(name)) for name in arrays.keys() & {"zt", "buildings_2d"}}
    if buildings := arrays.get("buildings_3d"):
        plan = np.broadcast_to(0, buildings.shape[1:])
        columns = reading(replace(buildings, array=plan, dimensions=buildings.dimensions[1:]))
    flat = np.zeros(placer.plan_shape)
    # PALM measures heights from the lowest point of the terrain, and fills each cell or none of it.
    terrain = maps.get("zt", flat) - maps.get("zt", flat).min()
    if "building_id" in arrays:
        # A building has one floor, at the highest ground beneath it. A bridge (type 7) has none.
        numbers = on_grid("building_id")
        built = numbers >= 0
        if "building_type" in arrays and "buildings_3d" in arrays:
            built &= on_grid("building_type") != 7
        _, members = np.unique(numbers[built], return_inverse=True)
        highest = np.zeros(members.max(initial=0) + 1)
        np.maximum.at(highest, members, terrain[built])
        terrain[built] = highest[members]
    buried = np.searchsorted(levels, terrain, side="right")
    if buildings is None:
        faces = np.concatenate([[0], (levels[1:] + levels[:-1]) / 2, [np.inf]])
        roofs = faces[buried] + maps.get("buildings_2d", flat).clip(0)
        return partial(_below, np.nextafter(roofs, np.inf), levels, 2)
    # Its level 0 is the surface itself, so level k is the k-th cell above the terrain.

    def find(region: Region) -> Cells:
        x, y, z = region
        within = {"z": np.arange(buildings.shape[0])} | {a: i.clip(0) for a, i in columns.items()}
        stacks = _marked(placer.path, buildings.array, within, (x, y, slice(None)))
        stacks &= (columns["x"][x, None, None] >= 0) & (columns["y"][y, None] >= 0)
        level = np.arange(z.start, z.stop) - buried[x, y, None] + 1
        built = np.take_along_axis(stacks, level.clip(0, stacks.shape[2] - 1), axis=2)
        return (level < 1) | (built & (level < stacks.shape[2]))

    return find
