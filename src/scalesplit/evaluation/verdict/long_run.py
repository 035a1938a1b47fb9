"""One long rollout, measured as the simulation was and compared with it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from scalesplit.data.dataset import Pair
from scalesplit.evaluation.driver import PERSISTENCE, SURROGATE, Driver, Metric, RolloutStep
from scalesplit.evaluation.verdict import comparison
from scalesplit.evaluation.verdict.comparison import Comparison
from scalesplit.evaluation.verdict.reference import Reference
from scalesplit.evaluation.verdict.signature import FLUX, Quantity, Reading, Signature
from scalesplit.evaluation.verdict.trends import levels
from scalesplit.execution.keeping import Keeping, keeping
from scalesplit.progress import track

# The model draws as `predict` does by default.
SEED = (0, 0, 0)
# Unasked, a rollout is the longer the smaller its frames are.
CELL_STEPS, FEWEST_STEPS, MOST_STEPS = 2**27, 100, 1000
# Each of the first steps is measured, and about so many of the rest.
FIRST_STEPS, LATER_SAMPLES = 16, 80
# How far an energy must lie outside the simulation's range for further steps to be a waste.
ASTRAY = math.log(4)


def usual_steps(shape: Sequence[int]) -> int:
    return min(max(CELL_STEPS // math.prod(shape), FEWEST_STEPS), MOST_STEPS)


def sampled_steps(steps: int) -> set[int]:
    # An odd stride also meets a pattern that flips in every step.
    stride = math.ceil(steps / LATER_SAMPLES) // 2 * 2 + 1
    return {*range(1, min(steps, FIRST_STEPS) + 1), *range(steps, 0, -stride)}


@dataclass
class LongRun:
    reference: Reference
    # The pairs of the simulation that the rollout runs beside.
    chain: list[Pair]
    # Those that were made, or that would have been but for a divergence.
    steps: int = 0
    diverged_at: int | None = None
    seconds: list[float] = field(default_factory=list)
    signatures: dict[int, Signature] = field(default_factory=dict)
    # By description: each constraint where it was first broken, or else where it was kept worst.
    constraints: dict[str, tuple[int, Keeping]] = field(default_factory=dict)
    comparisons: list[Comparison] = field(default_factory=list)

    @property
    def judged_steps(self) -> int:
        return self.steps if self.reference.is_steady else min(self.steps, len(self.chain))

    @property
    def broken(self) -> list[tuple[int, Keeping]]:
        broken = [entry for entry in self.constraints.values() if not entry[1].kept]
        return sorted(broken, key=lambda entry: entry[0])

    def series(self, quantity: Quantity) -> np.ndarray:
        return np.array([signature[quantity].values[0] for signature in self.signatures.values()])


def run_long(
    driver: Driver,
    reference: Reference,
    test: Sequence[Pair],
    steps: int | None,
    listeners: Sequence[Metric] = (),
) -> LongRun:
    """A steady flow starts from a `test` pair once it has settled; any other from its start.

    Without a number of `steps`, a rollout that has failed and gone far astray is cut short.
    """
    may_stop, steps = steps is None, steps or usual_steps(reference.signer.problem.grid.shape)
    settled = [pair for pair in reference.pairs if pair.start >= reference.settles_at]
    start = min(set(test).intersection(settled), default=settled[0])
    run = LongRun(reference, [start] if reference.is_steady else reference.chain(steps))
    wanted, before = sampled_steps(steps) | sampled_steps(len(run.chain)), None
    for step in track(driver.rollout(run.chain, steps, SEED), "Long rollout", steps):
        run.steps = max(step.given.within_forcing(steps), len(run.chain))
        if (frames := step.predictions.get(SURROGATE)) is None:
            run.diverged_at = step.step
            break
        if step.step in wanted:
            before = before or step.predictions[PERSISTENCE]
            run.signatures[step.step] = reference.signer.measure(frames, before, step.interval)
            if reference.constraints.every and step.step <= run.judged_steps:
                _check_constraints(run, step)
        for listener in listeners:
            listener(step)
        before = frames
        run.seconds.append(step.seconds)
        if may_stop and step.step in wanted and step.step > FIRST_STEPS and _is_lost(run):
            run.steps = step.step
            break
    run.comparisons = _compared(run) if run.signatures else []
    return run


def _check_constraints(run: LongRun, step: RolloutStep) -> None:
    frames, given = step.predictions[SURROGATE], step.given
    for found in keeping(step.model, frames, given.state, given.static, run.reference.constraints):
        _, worst = run.constraints.get(found.description, (0, found))
        # The means are among the statistics.
        if found.kind != "mean" and (
            worst is found or (worst.kept and not found.value <= worst.value)
        ):
            run.constraints[found.description] = step.step, found


def _is_lost(run: LongRun) -> bool:
    record, latest = run.reference.record, next(reversed(run.signatures.values()))
    astray = any(
        not series[:-1].min() - ASTRAY < series[-1] < series[:-1].max() + ASTRAY
        for series in levels([*record, latest]).values()
    )
    return astray and any(one.first_miss is not None for one in _compared(run))


def _compared(run: LongRun) -> list[Comparison]:
    return _steady(run) if run.reference.is_steady else _time_by_time(run)


def _column(signatures: Sequence[Signature], quantity: Quantity) -> list[Reading]:
    return [signature[quantity] for signature in signatures]


def _steady(run: LongRun) -> list[Comparison]:
    reference, steps, ours = (
        run.reference,
        np.array(list(run.signatures)),
        [*run.signatures.values()],
    )
    record = comparison.Record(reference.frames_a_step, reference.independent_frames)
    found = []
    for quantity in ours[0]:
        both = (
            quantity,
            steps,
            _column(ours, quantity),
            _column(reference.settled, quantity),
            record,
        )
        found.append(comparison.against_steady(*both))
        is_whole_flux = quantity.topic == FLUX and not quantity.axis
        if is_whole_flux and (fluctuation := comparison.flux_fluctuation(*both)):
            found.append(fluctuation)
    return found


def _time_by_time(run: LongRun) -> list[Comparison]:
    steps = np.array([step for step in run.signatures if step <= len(run.chain)])
    ours = [run.signatures[step] for step in steps]
    theirs = [run.reference.signature(run.chain[step - 1]) for step in steps]
    wanders = not run.reference.evolves
    return [
        comparison.against_same_times(key, steps, _column(ours, key), _column(theirs, key), wanders)
        for key in ours[0]
    ]
