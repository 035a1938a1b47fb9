"""Training on users' own simulations, stored in the layout of `scalesplit wind`'s wind.nc."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import xarray

from scalesplit.errors import ScaleSplitError
from scalesplit.files import user_path
from scalesplit.wind.climate.criteria import PEAK_FACTOR
from scalesplit.wind.pedestrian.learning.examples import Example
from scalesplit.wind.pedestrian.site import HeightMap, require_positive

MAPS = {"direction", "y", "x"}
VARIABLES = {"building_height": {"y", "x"}, "mean_speed": MAPS, "gust_speed": MAPS}
LENGTHS = ("roughness", "height", "reference_height")
# One site in this many is held out, and one at least.
HELD_OUT = 5


def split_studies(paths: Sequence[str | Path]) -> tuple[list[Example], list[Example]]:
    """Training and validation examples. The last sites are held out whole."""
    sites: dict[bytes, list[Example]] = {}
    for path in paths:
        site, examples = read_study(path)
        sites.setdefault(site.heights.tobytes(), []).extend(examples)
    if len(sites) < 2:
        raise ScaleSplitError(
            "Give simulations of two different sites or designs at least: one is held out, to "
            "measure the errors and set the intervals."
        )
    groups, held = list(sites.values()), max(len(sites) // HELD_OUT, 1)
    training, validation = (
        [example for group in part for example in group]
        for part in (groups[:-held], groups[-held:])
    )
    return training, validation


def read_study(path: str | Path) -> tuple[HeightMap, list[Example]]:
    """A site and an example for each of its winds, from a file or a folder with a wind.nc."""
    path = user_path(path)
    path = path / "wind.nc" if path.is_dir() else path
    with xarray.open_dataset(path, engine="netcdf4") as maps:
        try:
            return _examples(maps)
        except (ValueError, TypeError) as error:
            raise ScaleSplitError(f"{path}: {error}") from None


def _examples(maps: xarray.Dataset) -> tuple[HeightMap, list[Example]]:
    missing = [name for name in (*VARIABLES, "approach_speed", *sorted(MAPS)) if name not in maps]
    if missing := missing + [name for name in LENGTHS if name not in maps.attrs]:
        raise ScaleSplitError(f"It lacks {', '.join(missing)}; see docs/wind-model.md.")
    if maps.attrs.get("source") == "model":
        raise ScaleSplitError("It holds a model's prediction; make it with --simulate.")
    for name, axes in VARIABLES.items():
        if set(maps[name].dims) != axes:
            raise ScaleSplitError(f"{name} must lie over {', '.join(sorted(axes))}.")
    maps = maps[[*VARIABLES, "approach_speed"]].sortby(["y", "x"]).transpose("direction", "y", "x")
    steps = np.concatenate([np.diff(maps["x"]), np.diff(maps["y"])])
    if len(steps) == 0 or not np.allclose(steps, steps.mean(), rtol=0.01, atol=0):
        raise ScaleSplitError("Its cells must be squares of one size.")
    site = HeightMap(maps["building_height"].fillna(0).values, float(steps.mean()))
    lengths = {name: float(maps.attrs[name]) for name in LENGTHS}
    require_positive(approach_speed=float(maps["approach_speed"].min(skipna=False)))
    means, gusts = ((maps[name] / maps["approach_speed"]).values for name in list(VARIABLES)[1:])
    if (gusts < means).any():
        raise ScaleSplitError("A gust speed is below the mean speed.")
    directions = maps["direction"].values - float(maps.attrs.get("bearing_of_y", 0))
    return site, [
        Example.from_maps(site, float(direction), mean, (gust - mean) / PEAK_FACTOR, **lengths)
        for direction, mean, gust in zip(directions, means, gusts, strict=True)
    ]
