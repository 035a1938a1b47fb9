"""The verdict on a long rollout, and the steps for which the model can be trusted."""

import math
from typing import Literal, NamedTuple

import numpy as np

from scalesplit.evaluation.verdict.comparison import Comparison
from scalesplit.evaluation.verdict.long_run import LongRun
from scalesplit.evaluation.verdict.signature import CHECKERBOARD, ENERGY, MEAN, VARIANCE, Quantity
from scalesplit.evaluation.verdict.trends import levels

# A steady record proves nothing if it cannot show an energy that is wrong by this factor.
PROOF = 1.25
# Past the simulation's end, an energy may change so many times as fast as it last did.
FASTER = 2.0
# In the logarithm of an energy, or in units of a field's spread.
FAR = 2.0

Word = Literal["holds", "follows", "unproven", "no gain", "drifts", "breaks", "diverges"]


class Miss(NamedTuple):
    comparison: Comparison
    window: int
    place: int

    @property
    def steps(self) -> tuple[int, int]:
        """The first and the last of the window."""
        last = int(self.comparison.steps[self.window])
        return last // 2 + 1, last


class Departure(NamedTuple):
    """Past the simulation's end, a level that nothing in the simulation leads one to expect."""

    quantity: Quantity
    step: int
    # To the simulation's last frame.
    ratio: float


class Verdict(NamedTuple):
    word: Word
    trusted_steps: int
    # Each quantity's first, in the order in which they happen.
    misses: list[Miss]
    # The factor by which an energy may be wrong in the last window without missing.
    margin: float
    departure: Departure | None

    @property
    def passes(self) -> bool:
        return self.word in ("holds", "follows")

    @property
    def fails(self) -> bool:
        return not self.passes and (self.word != "unproven" or self.departure is not None)


def judge(run: LongRun, *, gains: bool, other_divergence: int | None) -> Verdict:
    """`gains`: the model beats persistence. `other_divergence`: that of a scored rollout."""
    misses = sorted(
        (
            Miss(one, window, int(one.misses[window].argmax()))
            for one in run.comparisons
            if (window := one.first_miss) is not None
        ),
        key=lambda miss: (miss.steps, -miss.comparison.misses[miss.window, miss.place]),
    )
    energies = [one for one in run.comparisons if one.quantity.topic == ENERGY] or [
        one for one in run.comparisons if one.quantity.topic == VARIANCE
    ]
    margin = math.exp(max((one.allowed[-1, 0] for one in energies), default=math.inf))
    reference, diverged_at = run.reference, run.diverged_at
    departure = None if reference.is_steady else _departure(run)
    if diverged_at and diverged_at > run.judged_steps and not departure and _has_grown(run):
        diverged_at = None
    ends = [step - 1 for step in (diverged_at, other_divergence) if step is not None]
    # A constraint was last seen whole at the measured step before.
    whole = [
        max((one for one in run.signatures if one < step), default=0) for step, _ in run.broken
    ]
    trusted = min([run.judged_steps, *ends, *whole, *(miss.steps[0] - 1 for miss in misses)])
    word: Word
    if ends:
        word = "diverges"
    elif run.broken:
        word = "breaks"
    elif misses:
        word = "drifts"
    elif not gains:
        word = "no gain"
    elif margin > PROOF or departure is not None or not (reference.is_steady or reference.evolves):
        word = "unproven"
    else:
        word = "holds" if reference.is_steady else "follows"
    return Verdict(word, trusted * gains, misses, margin, departure)


def _has_grown(run: LongRun) -> bool:
    """A flow that goes on as the simulation's trend does will leave the training data's range."""
    reached = levels([*run.reference.record, *run.signatures.values()])
    return any(
        (reached[quantity][-1] - reached[quantity][len(series) - 1]) * (1 if rises else -1) > FAR
        for quantity, rises, series in run.reference.trends
        if rises or quantity.topic == MEAN
    )


def _departure(run: LongRun) -> Departure | None:
    """The first level to leave the simulation's range, widened at the pace of its later half."""
    steps, record = np.array(list(run.signatures)), run.reference.record
    past = np.maximum(steps - run.judged_steps, 0)
    found = []
    for quantity in record[0] if past.any() else ():
        if quantity.topic not in (ENERGY, VARIANCE, CHECKERBOARD):
            continue
        readings = (record, run.signatures.values())
        theirs, ours = (
            np.log([np.fmax(one[quantity].values[0], one[quantity].scale) for one in signatures])
            for signatures in readings
        )
        paces = (
            np.append(np.diff(theirs[(len(theirs) - 1) // 2 :]), 0) * run.reference.frames_a_step
        )
        room = math.log(max(PROOF, 1 + quantity.topic.tolerance * 2))
        outside = ours > theirs.max() + room + FASTER * paces.max() * past
        if not quantity.topic.one_sided:
            outside |= ours < theirs.min() - room + FASTER * paces.min() * past
        if (outside := outside & (past > 0)).any():
            first = int(outside.argmax())
            found.append(Departure(quantity, int(steps[first]), math.exp(ours[first] - theirs[-1])))
    return min(found, key=lambda departure: departure.step, default=None)
