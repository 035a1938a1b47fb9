"""The verdict on the long rollout, in words."""

from collections.abc import Collection

import numpy as np

from scalesplit.evaluation.verdict.comparison import Comparison
from scalesplit.evaluation.verdict.judgement import Miss, Verdict
from scalesplit.evaluation.verdict.long_run import LongRun
from scalesplit.evaluation.verdict.signature import ENERGY, Quantity
from scalesplit.report.content import Finding, apart, counted, number


def verdict_findings(run: LongRun, verdict: Verdict) -> list[Finding]:
    steps, judged = verdict.trusted_steps, run.judged_steps
    if verdict.word == "unproven":
        trust = "not proven"
        reason = f"No fault was found in {counted(steps, 'step')}, but the data cannot show more."
    elif verdict.passes:
        trust = f"at least {counted(steps, 'step')}"
        reason = f"The statistics can be trusted for the {counted(steps, 'step')} that were judged."
    else:
        trust = counted(steps, "step")
        reason = f"The statistics can be trusted for {steps} of the {judged} steps judged."
    return [
        Finding("Long rollout", verdict.word, _explained(run, verdict), verdict.fails),
        Finding("Trusted for", trust, reason, verdict.fails),
    ]


def named(quantity: Quantity) -> str:
    return f"{quantity.topic.name} of {quantity.subject}"


def place_of(run: LongRun, comparison: Comparison, place: int) -> str:
    axis = comparison.quantity.axis
    return f"{axis} = {run.reference.signer.places[axis][place]:.4g}" if axis else ""


def _explained(run: LongRun, verdict: Verdict) -> str:
    rollout, misses = f"A rollout of {counted(run.judged_steps, 'step')}", verdict.misses
    topics = dict.fromkeys(miss.comparison.quantity.topic.name for miss in misses)
    match verdict.word:
        case "diverges" if run.diverged_at is not None:
            return f"Long rollouts are not stable: one diverged at step {run.diverged_at}."
        case "diverges":
            return "Long rollouts are not stable: the long one lasted, but another diverged."
        case "breaks":
            step, first_broken = run.broken[0]
            return (
                f"{rollout} breaks a rule that the data obey, {first_broken.description}: at step "
                f"{step} it is off by {number(first_broken.value)}, and the data by "
                f"{number(first_broken.data)}.{_also(topics)}{_ending(run)}"
            )
        case "drifts":
            del topics[misses[0].comparison.quantity.topic.name]
            return f"{rollout} drifts: {_missed(run, misses[0])}.{_also(topics)}{_ending(run)}"
        case "no gain":
            return (
                f"{rollout} keeps the simulation's statistics, but one step gains too little on "
                "repeating the frame, so the model has not learned the flow."
            )
        case "holds":
            return (
                f"{rollout} keeps all of the simulation's statistics. An energy that was wrong by "
                f"{verdict.margin - 1:.0%} would have been found."
            )
    if run.reference.is_steady:
        return (
            f"{rollout} shows no drift, but the simulation is too short to prove that: its "
            f"sampling error would hide an energy that is wrong by {verdict.margin - 1:.0%}."
        )
    return f"{rollout} follows the simulation's statistics. {_past_the_end(run, verdict)}"


def _missed(run: LongRun, miss: Miss) -> str:
    comparison, (first, last) = miss.comparison, miss.steps
    ours, theirs = (
        float(comparison.natural(table[miss.window, miss.place]))
        for table in (comparison.predicted, comparison.simulated)
    )
    shown = (
        map(number, (ours, theirs)) if comparison.quantity.topic.is_ratio else apart(ours, theirs)
    )
    where = place_of(run, comparison, miss.place)
    return "{}, the {} is {}, against the simulation's {}".format(
        f"over steps {first} to {last}" if first < last else f"at step {last}",
        named(comparison.quantity) + f" at {where}" * bool(where),
        *shown,
    )


def _also(topics: Collection[str]) -> str:
    return f" It also fails on: {', '.join(topics)}." if topics else ""


def _ending(run: LongRun) -> str:
    """The first fault may be slight beside where the rollout ends."""
    last = max(run.signatures)
    for quantity in (key for key in run.signatures[last] if key.topic == ENERGY):
        if level := np.mean([one[quantity].values for one in run.reference.settled]):
            ratio = number(run.series(quantity)[-1] / level)
            return f" At step {last}, the {named(quantity)} is {ratio} times the simulation's mean."
    return ""


def _past_the_end(run: LongRun, verdict: Verdict) -> str:
    reference = run.reference
    if reference.signer.problem.forcing:
        return "It cannot go on for longer than the forcing is known."
    if reference.trends:
        trend = reference.trends[0]
        cause = f"The simulation's {named(trend.quantity)} still {('falls', 'rises')[trend.rises]}"
    else:
        cause = "The simulation has too few frames to show that it is steady"
    text = f"{cause}, so later steps cannot be judged."
    if (departure := verdict.departure) is not None:
        text += (
            f" By step {departure.step} the {named(departure.quantity)} is "
            f"{number(departure.ratio)} times the last frame's, which no trend explains."
        )
    elif run.diverged_at is not None:
        text += f" The rollout leaves the range of the training data at step {run.diverged_at}."
    return text
