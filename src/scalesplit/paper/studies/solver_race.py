"""The solver's side of the race: one grid, at the longest time step that is stable there."""

import functools
import math
import statistics
from collections.abc import Callable, Sequence

import numpy as np
import torch

from scalesplit.data.dataset import Dataset, Pair
from scalesplit.errors import ScaleSplitError
from scalesplit.evaluation.errors import ErrorSums
from scalesplit.flows.restart import Frame
from scalesplit.grid.regions import whole
from scalesplit.model.normalization import fluid_cells
from scalesplit.paper.studies.race import courses, result_of
from scalesplit.paper.studies.rows import Point, Result, Row
from scalesplit.paper.studies.solver import own_flow
from scalesplit.paper.studies.stopwatch import best_seconds
from scalesplit.report.content import counted

# A step is stable if it adds at most this share of persistence's error to that of a safe step.
STABLE_EXCESS = 0.1
# The search ends once it knows the fewest steps to within this share.
SEARCH_TOLERANCE = 0.05


class Attempt:
    """The solver on one stretch of the test set."""

    def __init__(
        self, data: Dataset, chain: Sequence[Pair], resolution: float, device: torch.device
    ) -> None:
        trajectory = chain[0].trajectory
        flow = own_flow(data, device, trajectory)
        assert flow is not None
        everywhere = whole(flow.grid.shape)

        def held(values: np.ndarray) -> Frame:
            return torch.from_numpy(values).to(device, torch.float32)

        self.solver, self.duration = flow.restart(resolution), flow.interval * len(chain)
        self.start = held(data.frame(chain[0].start, trajectory))
        self.truth = held(data.frame(chain[-1].end, trajectory))
        self.static = (
            held(data.read_static(everywhere, trajectory)) if data.static_channels else None
        )
        self.forces = [
            held(data.read_forcing(pair.start, everywhere, trajectory))
            for pair in (chain if data.forcing_fields else ())
        ]
        self.solver.load(self.start, self.static)
        self.safe_steps = self.solver.safe_steps(self.duration)
        # What of the first frame the solver's grid cannot hold.
        self.detail = self.start - self.solver.frame()

    def error(self, frame: Frame) -> float:
        sums = ErrorSums(len(frame))
        sums.add(frame, self.truth, None if self.static is None else fluid_cells(self.static)[0])
        return sums.nmse.nanmean().item()

    def errors(self, steps: int) -> tuple[float, float]:
        """Of the solver's frame, and of that with the first frame's detail added back."""
        self.solver.load(self.start, self.static)
        for step in range(steps):
            if self.forces:
                self.solver.drive(self._mean_force(step, steps))
            try:
                self.solver.step(self.duration / steps)
            except ScaleSplitError:
                return math.inf, math.inf
            if (steps - 1 - step) % 4 == 0 and not (frame := self.solver.frame()).isfinite().all():
                return math.inf, math.inf
        return self.error(frame), self.error(frame + self.detail)

    def timed(self, device: torch.device) -> Callable[[int], float]:
        """The seconds for so many steps, with one frame written on the stored grid."""
        solver, length = self.solver, self.duration / self.safe_steps
        solver.load(self.start, self.static)
        drive = best_seconds(lambda: solver.drive(self.forces[0]), device) if self.forces else 0
        # The first step has no pressure to start from.
        solver.step(length)
        step = best_seconds(lambda: solver.step(length), device)
        output = best_seconds(solver.frame, device)
        return lambda steps: steps * step + min(steps, len(self.forces)) * drive + output

    def _mean_force(self, step: int, steps: int) -> Frame:
        """Each frame's force acts until the next frame, and a step may span several."""
        first, last = (len(self.forces) * edge / steps for edge in (step, step + 1))
        parts = [
            self.forces[frame] * (min(last, frame + 1) - max(first, frame))
            for frame in range(math.floor(first), math.ceil(last))
        ]
        return torch.stack(parts).sum(0) / (last - first)


def stable_steps(error: Callable[[int], float], safe: int, persistence: float) -> list[int]:
    """The stable numbers of steps that a bisection for the fewest came across, fewest first."""
    # The solver's own rule saw only the first frame, and a later one may be faster.
    tries = (math.ceil(safe * 1.5**power) for power in range(4))
    if (stable := next((steps for steps in tries if error(steps) < 2 * persistence), 0)) == 0:
        raise ScaleSplitError("The solver is unstable on this grid, even with short steps.")
    limit = error(stable) + STABLE_EXCESS * persistence
    found, unstable = [stable], 0
    while found[0] - unstable > max(1, SEARCH_TOLERANCE * found[0]):
        steps = (found[0] + unstable) // 2
        if error(steps) <= limit:
            found.insert(0, steps)
        else:
            unstable = steps
    return found


@torch.no_grad()
def race_solver(row: Row, data: Dataset, frames: int, device: torch.device) -> Result:
    assert row.resolution is not None
    attempts = [Attempt(data, chain, row.resolution, device) for chain in courses(data, frames)]
    persistence = statistics.fmean(attempt.error(attempt.start) for attempt in attempts)

    @functools.cache
    def error(steps: int) -> float:
        total = np.zeros(2)
        for attempt in attempts:
            if not np.isfinite(total := total + attempt.errors(steps)).all():
                return math.inf
        return float(total.min()) / len(attempts)

    found = stable_steps(error, max(attempt.safe_steps for attempt in attempts), persistence)
    seconds, grid = attempts[0].timed(device), "×".join(map(str, attempts[0].solver.shape))
    points = [
        Point(
            setting=f"{grid}, {counted(steps, 'step')}", nmse=error(steps), seconds=seconds(steps)
        )
        for steps in found
    ]
    return result_of(row, points, persistence, frames)
