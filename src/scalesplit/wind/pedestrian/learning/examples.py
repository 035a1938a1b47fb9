"""One simulated wind on one site, turned and scaled as the model sees it."""

import zipfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from jaxtyping import Bool, Float
from scipy.ndimage import distance_transform_edt

from scalesplit.errors import ScaleSplitError
from scalesplit.files import staged
from scalesplit.wind.pedestrian.similarity import (
    USUAL_LEVEL,
    TurnedSite,
    fill_gaps,
    level_weights,
    open_ground,
    unit_ratio,
)
from scalesplit.wind.pedestrian.simulation import settle_resolution
from scalesplit.wind.pedestrian.site import HeightMap, require_question

FORMAT_VERSION = 1
# Streets reach this many cells from a wall.
STREET_REACH = 12
# No wind in a street is this many times the reference speed.
FASTEST = 10.0


@dataclass(frozen=True, eq=False)
class Example:
    """Lengths are in cells and speeds in the solver's unit. Unknown statistics are NaN.

    The maps of a draft have coarser cells, which are `cell` of the usual ones wide.
    """

    roofs: Float[np.ndarray, "x y sample sample"]
    roughness: float
    levels: Float[np.ndarray, " level"]
    statistics: Float[np.ndarray, "5 level x y"]
    cell: int = 1

    @classmethod
    def from_maps(
        cls,
        site: HeightMap,
        direction: float,
        mean: Float[np.ndarray, "y x"],
        deviation: Float[np.ndarray, "y x"],
        *,
        roughness: float,
        height: float = 1.5,
        reference_height: float = 10.0,
    ) -> "Example":
        """From any solver's speeds on the site's cells, as ratios like those of `SpeedRatios`."""
        require_question([direction], reference_height=reference_height)
        resolution = settle_resolution(site, roughness, height, None)
        if not np.shape(mean) == np.shape(deviation) == site.heights.shape:
            raise ScaleSplitError(f"The speeds must have the map's shape, {site.heights.shape}.")
        built = site.heights > 0
        maps = fill_gaps(np.stack([mean, deviation]), built)
        if (maps < 0).any() or (maps > FASTEST).any():
            raise ScaleSplitError(
                f"The speeds must lie between 0 and {FASTEST:g} times the reference speed."
            )
        turned = TurnedSite(site, direction, resolution)
        statistics = np.full((5, 1, *turned.roofs.shape[:2]), np.nan, np.float32)
        statistics[:2, 0] = turned.turn(maps) / unit_ratio(resolution, roughness, reference_height)
        levels = np.array([height / resolution])
        example = cls(turned.roofs, roughness / resolution, levels, statistics)
        if not (turned.roofs.any() and example.streets.any()):
            raise ScaleSplitError("A simulation to learn from needs buildings, and speeds by them.")
        return example

    @cached_property
    def ground(self) -> Bool[np.ndarray, "x y"]:
        """The open cells whose speeds are known."""
        return open_ground(self.roofs) & np.isfinite(self.statistics[:2]).all(axis=(0, 1))

    @cached_property
    def streets(self) -> Bool[np.ndarray, "x y"]:
        """The ground near buildings, where the wind is hardest to predict."""
        distances = distance_transform_edt(~self.roofs.any(axis=(2, 3)), self.cell)
        return self.ground & (distances <= STREET_REACH)

    @cached_property
    def has_flow(self) -> bool:
        return bool(np.isfinite(self.statistics[2:]).all())

    @property
    def level(self) -> float:
        """The height at which the example is scored."""
        return float(self.levels[0]) if len(self.levels) == 1 else USUAL_LEVEL

    @cached_property
    def truth(self) -> Float[np.ndarray, "2 x y"]:
        weights = np.ones(1) if len(self.levels) == 1 else level_weights(self.level, 1)
        return np.einsum("slxy,l->sxy", self.statistics[:2], weights)

    def save(self, path: Path) -> None:
        with staged(path) as partial, partial.open("wb") as file:
            np.savez_compressed(
                file,
                format_version=FORMAT_VERSION,
                roofs=self.roofs.astype(np.float16),
                roughness=self.roughness,
                levels=self.levels,
                statistics=self.statistics.astype(np.float16),
                cell=self.cell,
            )

    @classmethod
    def load(cls, path: Path) -> "Example":
        try:
            with np.load(path, allow_pickle=False) as stored:
                if stored["format_version"] != FORMAT_VERSION:
                    raise ValueError("it has another format version")
                return cls(
                    stored["roofs"].astype(np.float32),
                    float(stored["roughness"]),
                    stored["levels"],
                    stored["statistics"].astype(np.float32),
                    int(stored.get("cell", 1)),
                )
        except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise ScaleSplitError(
                f"{path} is no simulated wind that can be read: {error}"
            ) from None
