"""Solids kept in a file of their own: a list of cells, a height map, or a 3D mask."""

import itertools
import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from scalesplit.data.readers.contents import LazyArray, wrap_errors
from scalesplit.data.readers.formats import stored_arrays
from scalesplit.data.readers.stored import Stored, axis_of
from scalesplit.data.solids import Cells
from scalesplit.errors import ScaleSplitError
from scalesplit.grid.grid import AXES
from scalesplit.grid.regions import Region, extent

Finder = Callable[[Region], Cells]


def read_mask_file(
    path: Path, coordinates: Sequence[np.ndarray], order: str, vertical: str
) -> tuple[list[Finder], bool]:
    """Every reading of the file that fits the grid, and whether it may mark the fluid instead.

    The reading with the axes in `order` comes first.
    """
    sizes = dict(zip(AXES, map(len, coordinates), strict=True))
    with wrap_errors(path):
        if path.suffix.lower() == ".txt":
            return [_from_cell_list(path, tuple(sizes.values()))], False
        arrays = {array.name: array for array in stored_arrays(path) if len(array.shape) in (2, 3)}
        if {"buildings_2d", "buildings_3d", "zt"} & set(arrays):
            return [_from_palm(path, arrays, coordinates)], False
        if len(arrays) != 1:
            raise ScaleSplitError(f"{path} must hold one 3D mask or one 2D height map.")
        (array,) = arrays.values()
        axes = order if len(array.shape) == 3 else order.replace(vertical, "")
        labels = tuple(axis_of(name) for name in array.dimensions)
        fitting = [
            "".join(letters)
            for letters in ([labels] if set(labels) == set(axes) else itertools.permutations(axes))
            if tuple(sizes[letter] for letter in letters) == array.shape
        ]
        if not fitting:
            raise _misfit(path, array.shape, coordinates)
        if len(array.shape) == 3:
            return [partial(_marked, path, array.array, letters) for letters in fitting], True
        heights, up = np.nan_to_num(array.values(), nan=-np.inf), AXES.index(vertical)
        maps = [heights if letters[0] < letters[1] else heights.T for letters in fitting]
        return [partial(_below, top, coordinates[up], up) for top in maps], False


def _misfit(path: Path, shape: Sequence[int], coordinates: Sequence[np.ndarray]) -> ScaleSplitError:
    own, grid = (" × ".join(map(str, sizes)) for sizes in (shape, map(len, coordinates)))
    return ScaleSplitError(f"{path} is {own}, which does not fit the grid of {grid}.")


def _marked(path: Path, array: LazyArray, letters: str, region: Region) -> Cells:
    with wrap_errors(path):
        values = np.asarray(array[tuple(region[AXES.index(letter)] for letter in letters)])
    return values.transpose([letters.index(axis) for axis in AXES]) > 0.5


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
