"""One simulated wind on one site, turned and scaled as the model sees it."""

import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import Float

from scalesplit.errors import ScaleSplitError
from scalesplit.files import staged

FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False)
class Example:
    """Lengths are in cells and speeds in the solver's unit. Unknown statistics are NaN."""

    roofs: Float[np.ndarray, "x y sample sample"]
    roughness: float
    levels: Float[np.ndarray, " level"]
    statistics: Float[np.ndarray, "2 level x y"]

    def save(self, path: Path) -> None:
        with staged(path) as partial, partial.open("wb") as file:
            np.savez_compressed(
                file,
                format_version=FORMAT_VERSION,
                roofs=self.roofs.astype(np.float16),
                roughness=self.roughness,
                levels=self.levels,
                statistics=self.statistics.astype(np.float16),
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
                )
        except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise ScaleSplitError(
                f"{path} is no simulated wind that can be read: {error}"
            ) from None
