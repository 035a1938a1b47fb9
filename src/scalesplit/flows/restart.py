"""A solver that takes over from a stored frame, as the rival of a surrogate."""

from abc import ABC, abstractmethod

from jaxtyping import Float
from torch import Tensor

from scalesplit.grid.grid import Shape

Frame = Float[Tensor, "channel x y z"]
# With fewer points along the side of a cube, a grid cannot hold the forced modes or a building.
FEWEST_POINTS = 8


class Restart(ABC):
    """It is solved on a grid of its own, and takes and gives frames on the stored one."""

    shape: Shape

    @abstractmethod
    def load(self, frame: Frame, static: Frame | None = None) -> None:
        """Forget everything, and start from this frame."""

    @abstractmethod
    def safe_steps(self, duration: float) -> int:
        """The steps that the solver's own stability rule asks for, from the present state."""

    @abstractmethod
    def step(self, duration: float) -> None:
        """One time step, however long."""

    @abstractmethod
    def frame(self) -> Frame: ...

    def drive(self, force: Frame) -> None:
        """Apply this force until another one is given."""
        raise NotImplementedError("This flow has no random force.")


def usable(size: int, resolutions: tuple[float, ...]) -> tuple[float, ...]:
    return tuple(share for share in resolutions if share * size >= FEWEST_POINTS)
