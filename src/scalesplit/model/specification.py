"""Everything about a model but its weights; a run stores it as JSON."""

import math
from typing import Any, Literal

import numpy as np
from pydantic import Field as Bounds

from scalesplit.data.dataset import Dataset
from scalesplit.data.fields import SOLID, Field, channel_names
from scalesplit.errors import ScaleSplitError
from scalesplit.grid.grid import SPACING_TOLERANCE, Grid, Shape
from scalesplit.model.networks.fourier import FourierSettings
from scalesplit.model.networks.hybrid import HybridSettings
from scalesplit.model.networks.local import LocalSettings
from scalesplit.paper.baselines.eddyformer import EddyFormerSettings
from scalesplit.paper.baselines.fno import FnoSettings, MultigridSettings
from scalesplit.paper.baselines.p3d import P3dSettings
from scalesplit.paper.baselines.revit import RevitSettings
from scalesplit.paper.baselines.unet import UNetSettings
from scalesplit.settings import Settings

# Intervals within this share of each other count as one.
INTERVAL_TOLERANCE = 0.02
# How far past the shortest and longest training interval an uneven model may be used.
INTERVAL_MARGIN = 1.25

Network = (
    FourierSettings
    | LocalSettings
    | HybridSettings
    | UNetSettings
    | FnoSettings
    | MultigridSettings
    | EddyFormerSettings
    | P3dSettings
    | RevitSettings
)
# What the Child is told: the Parent's forecast, the change that it forecasts, or, with no Parent,
# the coarse input.
Condition = Literal["forecast", "change", "input"]


class OperatorSettings(Settings):
    network: Network = Bounds(discriminator="kind")
    # The side of a training patch; None is the whole grid.
    patch: int | None = Bounds(default=None, ge=2)
    overlap: float = Bounds(default=0.33, ge=0, le=0.9)
    # The residual is the next state less the Parent's forecast.
    predicts: Literal["state", "change", "residual"] = "change"


class Problem(Settings):
    """What is predicted: the fields, where they live, and how long a step is."""

    grid: Grid
    fields: tuple[Field, ...]
    static_channels: tuple[str, ...] = ()
    interval: float = 1.0
    interval_range: tuple[float, float] = (1.0, 1.0)

    @classmethod
    def of(cls, data: Dataset, intervals: list[float]) -> "Problem":
        return cls(
            grid=data.grid,
            fields=data.fields,
            static_channels=data.static_channels,
            interval=float(np.median(intervals)),
            interval_range=(min(intervals), max(intervals)),
        )

    @property
    def channels(self) -> tuple[str, ...]:
        return channel_names(self.fields)

    @property
    def has_solids(self) -> bool:
        return self.static_channels[:1] == (SOLID,)

    @property
    def uneven(self) -> bool:
        return not math.isclose(*self.interval_range, rel_tol=INTERVAL_TOLERANCE)

    def require_same(self, other: "Problem | Dataset", name: str) -> None:
        """Refuse data or a Parent on which the model would give plausible nonsense."""
        for what, ours, theirs in (
            ("channels", self.channels, other.channels),
            ("static inputs", self.static_channels, other.static_channels),
            ("grid", self.grid.shape, other.grid.shape),
            ("periodic axes", self.grid.periodic, other.grid.periodic),
        ):
            if ours != theirs:
                option = {"static inputs": "--mask", "periodic axes": "--periodic"}.get(what)
                remedy = f" If the files do not say, {option} does." if option else ""
                raise ScaleSplitError(
                    f"{name} has {what} {theirs}, but the model has {ours}.{remedy}"
                )
        for axis in range(3):
            sizes = self.grid.cell_sizes(axis), other.grid.cell_sizes(axis)
            if not np.allclose(*sizes, rtol=2 * SPACING_TOLERANCE, atol=0):
                raise ScaleSplitError(
                    f"{name} has other cell sizes along {'xyz'[axis]} (mean {sizes[1].mean():.4g}) "
                    f"than the model (mean {sizes[0].mean():.4g})."
                )

    def require_interval(self, interval: float, name: str) -> None:
        shortest, longest = self.interval_range
        margin = INTERVAL_MARGIN if self.uneven else 1 + 2 * INTERVAL_TOLERANCE
        if not shortest / margin <= interval <= longest * margin:
            learned = f"{shortest:.4g} to {longest:.4g}" if self.uneven else f"{self.interval:.4g}"
            raise ScaleSplitError(
                f"{name} has a time step of {interval:.4g}, but the model learned {learned}."
            )


class Architecture(Settings):
    """Without a Child the model is a Parent alone, and without a Parent a Child alone."""

    # Coarse points along the longest axis, or along each.
    coarse: int | Shape = 24
    parent: OperatorSettings | None
    child: OperatorSettings | None
    condition: Condition = "forecast"
    # Whether to keep the domain's means and energy where the training data keep them.
    bulk: bool = False


class Protocol(Settings):
    """How rollouts are scored: over `steps` steps, from every `segment`-th frame."""

    steps: int = Bounds(default=15, ge=1)
    segment: int | None = Bounds(default=None, ge=1)


class Provenance(Settings):
    """Which data made the model, so that it is never tested on them."""

    origin: dict[str, Any] | None = None
    fingerprint: str = ""
    seen_frames: tuple[str, ...] = ()
    seen_geometries: tuple[str, ...] = ()


class Specification(Settings):
    problem: Problem
    architecture: Architecture
    protocol: Protocol = Protocol()
    provenance: Provenance = Provenance()
