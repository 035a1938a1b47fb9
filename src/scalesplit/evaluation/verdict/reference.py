"""What the simulation says that a long rollout should be like."""

import math

import numpy as np

from scalesplit.data.constraints.choices import choose_constraints
from scalesplit.data.dataset import Dataset, Pair
from scalesplit.errors import ScaleSplitError
from scalesplit.evaluation.statistics.sampling import scatter
from scalesplit.evaluation.verdict import trends
from scalesplit.evaluation.verdict.signature import MEAN, Signature, Signer
from scalesplit.execution.pairs import chains_of
from scalesplit.execution.stores import stored_frames, stored_static
from scalesplit.execution.workspace import Workspace
from scalesplit.model.frames import Frames
from scalesplit.model.specification import Problem
from scalesplit.progress import track

# Of a longer record, so many evenly spread frames are measured: fewer, the larger they are.
MEASURED_CELLS, FEWEST_MEASURED, MOST_MEASURED = 2**26, 32, 1000
# A flow grows or decays for certain once an energy has changed by this share.
CLEAR_TREND = 0.25


class Reference:
    """The statistics of one trajectory's frames, whether training saw them or not."""

    def __init__(
        self,
        problem: Problem,
        data: Dataset,
        trajectory: int,
        workspace: Workspace,
        uses_shells: bool,
    ) -> None:
        self.data, self.trajectory, self.workspace = data, trajectory, workspace
        self.pairs, self.dtype = data.pairs(trajectory), problem.dtype
        solids = stored_static(data, [trajectory]) if problem.has_solids else None
        first = stored_frames(data, [(trajectory, self.pairs[0].start)], self.dtype)
        self.signer = Signer(problem, first, solids and workspace.hold(solids), uses_shells)
        self._latest = self.pairs[0].start, first
        self._signatures: dict[Pair, Signature] = {}
        most = np.clip(
            MEASURED_CELLS // math.prod(first.grid.shape), FEWEST_MEASURED, MOST_MEASURED
        )
        stride = math.ceil(len(self.pairs) / most)
        chosen = self.pairs[::stride]
        self.record = list(
            map(self.signature, track(chosen, "Reading the simulation", len(chosen)))
        )
        # How many of the record's frames pass in one step of the model.
        self.frames_a_step = (self.pairs[0].end - self.pairs[0].start) / stride
        self.is_short = len(self.record) < trends.FEWEST_FRAMES
        self.trends = trends.find_trends(self.record) if len(self.record) > 2 else []
        # A prescribed force decides the statistics, so that flow too is compared time by time.
        self.is_steady = not (self.is_short or self.trends or problem.forcing)
        # A slight trend may be part of a slow swing, which the record does not span.
        self.evolves = bool(problem.forcing) or any(
            np.ptp(trend.series) > math.log1p(CLEAR_TREND) for trend in self.trends
        )
        # Those that these very frames obey, whatever the model was trained to hold.
        self.constraints = choose_constraints(data, self.pairs, ["auto"])
        skipped = trends.spin_up(self.record) if self.is_steady else 0
        self.settled, self.settles_at = self.record[skipped:], chosen[skipped].start

    @property
    def independent_frames(self) -> float:
        """How many the settled frames are worth, by the energy that varies most slowly."""
        times = [
            float(scatter(series).correlation_time)
            for quantity, series in trends.levels(self.settled).items()
            if quantity.topic != MEAN and np.ptp(series) > trends.ROUNDING
        ]
        return len(self.settled) / max([1.0, *times])

    def chain(self, steps: int) -> list[Pair]:
        """From the first frame for as long as the simulation goes, or after a gap if longer."""
        rows = max((chain[:steps] for chain in chains_of(self.pairs)), key=len)
        return [self.pairs[row] for row in rows]

    def signature(self, pair: Pair) -> Signature:
        if pair not in self._signatures:
            before, frames = map(self._frames, (pair.start, pair.end))
            found = self._signatures[pair] = self.signer.measure(frames, before, pair.interval)
            if not all(np.isfinite(found[key].values).all() for key in found if key.topic == MEAN):
                raise ScaleSplitError(
                    f"Frame {pair.end} of trajectory {self.trajectory} of {self.data.name} holds "
                    "NaN or infinite values."
                )
        return self._signatures[pair]

    def _frames(self, frame: int) -> Frames:
        """A frame is the end of one pair and the start of the next, and is read once."""
        if frame != self._latest[0]:
            stored = stored_frames(self.data, [(self.trajectory, frame)], self.dtype)
            self._latest = frame, self.workspace.hold(stored)
        return self._latest[1]
