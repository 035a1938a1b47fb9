"""Everything about a model but its weights; a run stores it as JSON."""

import math
from typing import Annotated, Any, Literal

import torch
from pydantic import BeforeValidator, SerializeAsAny
from pydantic import Field as Bounds

from scalesplit.data.constraints.kinds import Constraints
from scalesplit.data.fields import SOLID, Field, channel_names
from scalesplit.grid.grid import Grid, Shape
from scalesplit.model.networks.backbone import NetworkSettings
from scalesplit.registry import NETWORKS
from scalesplit.settings import Settings

# Intervals within this share of each other count as one.
INTERVAL_TOLERANCE = 0.02

# What the Child is told: the Parent's forecast, the change that it forecasts, or, with no Parent,
# the coarse input.
Condition = Literal["forecast", "change", "input"]


def _of_its_kind(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    if (kind := str(value.get("kind"))) not in NETWORKS:
        raise ValueError(
            f"there is no network '{kind}'; choose from {', '.join(NETWORKS)}, or register your "
            "own first (scalesplit.register_network, or --import)"
        )
    return NETWORKS[kind].model_validate(value)


class OperatorSettings(Settings):
    network: Annotated[SerializeAsAny[NetworkSettings], BeforeValidator(_of_its_kind)]
    # The side of a training patch; None is the whole grid.
    patch: int | None = Bounds(default=None, ge=2)
    overlap: float = Bounds(default=0.33, ge=0, le=0.9)
    # The residual is the next state less the Parent's forecast.
    predicts: Literal["state", "change", "residual"] = "change"
    # How a cell's place on an open axis is told: as a share of the axis, or as its distance from
    # both ends, which means the same on any extent.
    positions: Literal["share", "distance"] = "share"


class Problem(Settings):
    """What is predicted: the fields, where they live, and how long a step is."""

    grid: Grid
    fields: tuple[Field, ...]
    static_channels: tuple[str, ...] = ()
    # Fields that are prescribed, and never predicted.
    forcing: tuple[Field, ...] = ()
    # The lowest and highest value of each among the training cases.
    parameters: dict[str, tuple[float, float]] = Bounds(default_factory=dict)
    interval: float = 1.0
    interval_range: tuple[float, float] = (1.0, 1.0)
    # Of the fields outside the networks; float64 keeps a small signal on a large offset.
    storage: Literal["float32", "float64"] = "float32"

    @property
    def channels(self) -> tuple[str, ...]:
        return channel_names(self.fields)

    @property
    def dtype(self) -> torch.dtype:
        return getattr(torch, self.storage)

    @property
    def has_solids(self) -> bool:
        return self.static_channels[:1] == (SOLID,)

    @property
    def uneven(self) -> bool:
        return not math.isclose(*self.interval_range, rel_tol=INTERVAL_TOLERANCE)

    def ratio(self, interval: float) -> float:
        """A step's length as a multiple of the usual one; exactly 1 if they count as the same."""
        same = math.isclose(interval, self.interval, rel_tol=2 * INTERVAL_TOLERANCE)
        return 1.0 if same and not self.uneven else interval / self.interval

    @property
    def varied(self) -> dict[str, tuple[float, float]]:
        """The parameters that differ among the training cases; only these enter the networks."""
        return {name: span for name, span in self.parameters.items() if span[0] < span[1]}


class Architecture(Settings):
    """Without a Child the model is a Parent alone, and without a Parent a Child alone."""

    # Coarse points along the longest axis, or along each.
    coarse: int | Shape = 24
    parent: OperatorSettings | None
    child: OperatorSettings | None
    condition: Condition = "forecast"
    # Whether to hold the means that the training data conserve.
    bulk: bool = False
    # Whether rollouts draw what the networks' forecast leaves out.
    closure: bool = False
    # Whether the networks are also told the frame one step earlier, where there is one.
    previous: bool = False
    # Channels of white noise from which the networks draw what they cannot know.
    noise_channels: int = Bounds(default=0, ge=0, le=16)


class Protocol(Settings):
    """How rollouts are scored: over `steps` steps, from every `segment`-th frame."""

    steps: int = Bounds(default=15, ge=1)
    segment: int | None = Bounds(default=None, ge=1)


class Provenance(Settings):
    """Which data made the model, so that it is never tested on them."""

    origin: dict[str, Any] | None = None
    fingerprint: str = ""
    # Digests of the frames that trained or validated it, and of those that only validated it.
    seen_frames: tuple[str, ...] = ()
    validation_frames: tuple[str, ...] = ()
    seen_geometries: tuple[str, ...] = ()
    # The mean velocities that entered the domain in training frames; None where not recorded.
    inflows: tuple[tuple[float, float, float], ...] | None = None
    # Some of the frames were seen only as coarse fields of these shapes.
    coarse_shapes: tuple[Shape, ...] = ()

    def including(self, other: "Provenance") -> "Provenance":
        """With the record of a run whose weights are used too."""
        theirs, shapes = set(other.seen_frames), [*self.coarse_shapes, *other.coarse_shapes]
        return self.model_copy(
            update={
                "seen_frames": tuple(sorted({*self.seen_frames, *theirs})),
                "validation_frames": tuple(
                    sorted(set(self.validation_frames) - (theirs - set(other.validation_frames)))
                ),
                "coarse_shapes": tuple(sorted(set(shapes))),
            }
        )


class Specification(Settings):
    problem: Problem
    architecture: Architecture
    constraints: Constraints = Constraints()
    protocol: Protocol = Protocol()
    provenance: Provenance = Provenance()
