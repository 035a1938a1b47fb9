"""What every example solver hands to `simulate`."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from jaxtyping import Float
from torch import Tensor

from scalesplit.data.fields import Field
from scalesplit.flows.restart import Frame, Restart
from scalesplit.grid.grid import Grid

FORCE_FIELD = Field("force", 1)


@dataclass(frozen=True)
class Trajectory:
    """An endless, statistically steady run: spin-up happens before the first frame."""

    frames: Iterator[Frame]
    static: Float[Tensor, "static x y z"] | None = None


@dataclass(frozen=True)
class Flow:
    """A configured solver. `trajectory(index)` is called with 0, 1, 2, ... in order."""

    grid: Grid
    fields: tuple[Field, ...]
    interval: float
    parameters: Mapping[str, float]
    trajectory: Callable[[int], Trajectory]
    # The solver for stored frames, with so many points for each stored one along an axis.
    restart: Callable[[float], Restart]
    # The values of that ratio which are worth trying.
    resolutions: tuple[float, ...]
    static_channels: tuple[str, ...] = ()
    # The names of those `fields` that are prescribed; each acts from its frame to the next.
    forcing: tuple[str, ...] = ()
    # The solver's cells, over those that it usually has for this grid.
    refinement_cost: float = 1
