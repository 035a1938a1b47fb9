"""Another wind speed by similarity: a neutral flow round sharp buildings looks the same at any."""

import re

import numpy as np

from scalesplit.data.dataset import Dataset
from scalesplit.data.fields import VELOCITY, channel_slices
from scalesplit.data.naming import plain
from scalesplit.data.solids import Mask
from scalesplit.execution.stores import StoredFrames
from scalesplit.grid.regions import Region
from scalesplit.model.frames import Frames
from scalesplit.model.split import SplitModel

PRESSURES = ("pressure", "p", "pres", "prgh", "kinematicpressure")
# The power of the wind's speed that each field grows with, while lengths stay as they are.
POWERS = {
    **dict.fromkeys((VELOCITY, "vorticity", "omega", "nut", "nusgs", "eddyviscosity"), 1),
    **dict.fromkeys((*PRESSURES, "k", "ksgs", "tke"), 2),
    "epsilon": 3,
}
# Parameters that name the wind itself, and those that set no scale of speed or time.
OF_THE_WIND = re.compile(r"\w*(speed|direction|angle)\d*|uref|uinf|ubulk")
_WITHOUT_SCALE = re.compile(r"\w*(roughness|height|length)|z0|smagorinsky|layouts?|seed")
_BUOYANT = re.compile(r"\w*temperature|t|theta|th[lv]?|v?pt|b|buoyancy")
# A field whose spread is under this share of its mean is uniform, and a pressure whose spread is
# under that share is absolute.
UNIFORM, ABSOLUTE = 1e-5, 1e-2


def obstacle(model: SplitModel, data: Dataset) -> str | None:
    """Why the flow may not scale with the wind's speed; None if nothing suggests it."""
    problem, (means, spreads) = model.problem, _envelope(model)
    varies = ~(spreads < UNIFORM * np.abs(means)) & (spreads != 0)
    for field, span in channel_slices(problem.fields).items():
        if plain(field.name) not in POWERS and varies[span].any():
            why = "buoyancy" if _BUOYANT.fullmatch(plain(field.name)) else "physics of its own"
            return f"its field '{field.name}' may bring {why}"
    learned = {plain(field.name) for field in problem.fields}
    for name in (*data.store.variables, *data.store.left_out):
        if _BUOYANT.fullmatch(plain(name)) and plain(name) not in learned:
            return f"the data's field '{name}' may bring buoyancy"
    for name in (*problem.parameters, *data.parameters()):
        harmless = OF_THE_WIND.fullmatch(plain(name)) or _WITHOUT_SCALE.fullmatch(plain(name))
        if not harmless:
            return f"its parameter '{name}' may set a scale of speed or time"
    fixed = problem.static_channels[2 * problem.has_solids :]
    for name in (*(field.name for field in problem.forcing), *fixed):
        return f"it is driven by the prescribed field '{name}'"
    return None


class Similarity:
    """Takes a flow to `factor` times its speed. Time then passes that many times faster."""

    def __init__(self, model: SplitModel, solids: Mask, factor: float) -> None:
        self.factor, self._solids = factor, solids
        self._gains, self._offsets = np.zeros((2, len(model.channels), 1, 1, 1))
        means, spreads = _envelope(model)
        for field, span in channel_slices(model.problem.fields).items():
            self._gains[span] = factor ** POWERS.get(name := plain(field.name), 0)
            if name in PRESSURES and spreads[span.start] < ABSOLUTE * abs(means[span.start]):
                self._offsets[span] = means[span.start]

    def apply(self, values: np.ndarray, region: Region, power: int = 1) -> np.ndarray:
        """A new array; a `power` of -1 leads back."""
        scaled = self._offsets + self._gains**power * (values - self._offsets)
        return np.where(self._solids.read(region), values, scaled.astype(values.dtype))

    def view(self, frame: Frames) -> Frames:
        def load(row: int, region: Region) -> np.ndarray:
            return self.apply(frame.read(row, region).numpy(force=True), region)

        scaled = StoredFrames(load, frame.grid, 1, frame.channels, frame.dtype)
        return frame if self.factor == 1 else scaled


def _envelope(model: SplitModel) -> tuple[np.ndarray, np.ndarray]:
    """Each channel's usual mean in training, and its largest spread."""
    means, spreads = model.envelope.cpu()
    return means.mean(0).numpy(), spreads[1].numpy()
