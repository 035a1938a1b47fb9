"""The kinds of constraint, as a run stores them."""

from typing import ClassVar

from pydantic import Field

from scalesplit.grid.grid import AXES
from scalesplit.grid.nodes import Reach
from scalesplit.grid.schemes import AxisRule
from scalesplit.settings import Settings


class Constraint(Settings):
    kind: ClassVar[str]
    # How far the training frames lie from it, without units; `measures` defines it for each kind.
    level: float = 0.0
    # Whether the step imposes it. If not, it is only measured.
    held: bool = True

    @property
    def name(self) -> str:
        """What the user calls it."""
        raise NotImplementedError

    @property
    def description(self) -> str:
        raise NotImplementedError


class Divergence(Constraint):
    kind = "divergence"
    field: str
    rules: tuple[AxisRule, AxisRule, AxisRule]

    @property
    def name(self) -> str:
        return f"divergence:{self.field}"

    @property
    def description(self) -> str:
        schemes = [rule.scheme for rule in self.rules]
        how = schemes[0] if len(set(schemes)) == 1 else ", ".join(schemes)
        return f"zero divergence of {self.field} ({how})"


class Wall(Constraint):
    kind = "wall"
    channel: str
    axis: int = Field(ge=0, le=2)
    # 0 for the first end of the axis, -1 for the last.
    end: int = Field(ge=-1, le=0)
    reach: Reach
    # None where it differs along the wall or among cases: each step then keeps what it was given.
    value: float | None
    # The channel's spread.
    scale: float = Field(gt=0)

    @property
    def side(self) -> str:
        return f"{AXES[self.axis]}-{'high' if self.end else 'low'}"

    @property
    def name(self) -> str:
        return f"wall:{self.channel}:{self.side}"

    @property
    def description(self) -> str:
        value = "steady" if self.value is None else f"= {self.value:.6g}"
        beyond = " beyond the last point" * (self.reach != "point")
        return f"{self.channel} {value} at the {self.side} wall{beyond}"


class Bounds(Constraint):
    kind = "bounds"
    channel: str
    low: float | None
    high: float | None
    scale: float = Field(gt=0)

    @property
    def name(self) -> str:
        return f"bounds:{self.channel}"

    @property
    def description(self) -> str:
        if self.low is None:
            return f"{self.channel} at most {self.high:.6g}"
        if self.high is None:
            return f"{self.channel} at least {self.low:.6g}"
        return f"{self.channel} from {self.low:.6g} to {self.high:.6g}"


class Constraints(Settings):
    divergences: tuple[Divergence, ...] = ()
    walls: tuple[Wall, ...] = ()
    bounds: tuple[Bounds, ...] = ()
    # The channels whose mean the user holds or frees, whatever training finds.
    means: dict[str, bool] = Field(default_factory=dict)

    @property
    def every(self) -> tuple[Divergence | Wall | Bounds, ...]:
        return (*self.divergences, *self.walls, *self.bounds)

    @property
    def held(self) -> "Constraints":
        kept = {
            name: tuple(each for each in getattr(self, name) if each.held)
            for name in ("divergences", "walls", "bounds")
        }
        return self.model_copy(update=kept)
