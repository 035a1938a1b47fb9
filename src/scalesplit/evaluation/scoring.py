"""One-step and rollout scores on test data (appendix C), always beside persistence."""

import math
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from scalesplit.data import splits
from scalesplit.data.dataset import Dataset, Pair
from scalesplit.errors import ScaleSplitError
from scalesplit.evaluation.driver import MEASURES, PERSISTENCE, SURROGATE, Driver, RolloutStep
from scalesplit.evaluation.held_out import Role, held_out, rollout_segments
from scalesplit.execution.matching import open_for
from scalesplit.execution.storage import as_model
from scalesplit.execution.surrogate import Surrogate
from scalesplit.execution.workspace import Workspace
from scalesplit.grid.regions import whole
from scalesplit.memory import Budget
from scalesplit.progress import note, track

# Takes a predicted and a simulated frame, each (channel, x, y, z) in physical units.
UserMetric = Callable[[np.ndarray, np.ndarray], float]


def evaluate(
    model: Surrogate | str | Path,
    data: Dataset | str | Path | None = None,
    *,
    steps: int | None = None,
    split: Role = "test",
    metrics: Mapping[str, UserMetric] | None = None,
    extrapolate: bool = False,
    memory: str | int | None = None,
) -> dict[str, Any]:
    """Score a model on frames that it has not seen; by default on its own data's test set.

    Returns plain JSON values. An error is None where it is undefined: for a channel that is zero
    everywhere, and for a rollout that diverged.
    """
    model = as_model(model)
    data, protocol = open_for(model, data), model.specification.protocol
    wanted = protocol.steps if steps is None else steps
    if not isinstance(wanted, Integral) or wanted < 1:
        raise ScaleSplitError(f"A rollout needs at least one step, not {wanted}.")
    own = UserScores(metrics or {})
    test = held_out(model, data, split, extrapolate)
    cases = splits.pairs_by_case(data, test.pairs)
    length = min(len(rollout_segments(pairs, wanted)[0]) for pairs in cases.values())
    if length < wanted:
        note(f"Rollouts are shortened from {wanted} steps to {length} to fit the {split} set.")
    # A rollout's first step is also a one-step prediction, so it is made once.
    starts = {chain[0]: chain for chain in rollout_segments(test.pairs, length, protocol.segment)}
    driver = Driver(model, data, Workspace(Budget(memory), model.device), test.limits)
    corrections = Corrections()
    tables = {
        pair: driver.score(starts.get(pair, [pair]), [corrections.add, own.add])
        for pair in track(test.pairs, "Evaluating", len(test.pairs))
    }

    def stacked(pairs: Sequence[Pair], by_pair: Mapping[Pair, Tensor]) -> tuple[Tensor, Tensor]:
        rollouts = [by_pair[pair] for pair in pairs if pair in starts]
        return torch.stack([by_pair[pair][0] for pair in pairs]), torch.stack(rollouts)

    one_step, rollout = stacked(test.pairs, tables)
    scores: dict[str, Any] = {
        "data": data.name,
        "split": f"{split}: {splits.describe(test.pairs)}",
        "rollout_steps": length,
        "rollout_count": len(starts),
        "diverged_rollouts": int(rollout.isinf().flatten(1).any(1).sum()),
        "extrapolated": test.exceeded,
        "mean_corrections": corrections.summary(model.channels),
        "constraint_corrections": corrections.by_constraint(model.channels),
        **_summary(one_step, rollout),
    }
    if own.metrics:
        values = dict(zip(test.pairs, map(torch.stack, own.rollouts), strict=True))
        scores["metrics"] = _summary(*stacked(test.pairs, values), list(own.metrics))
    scores["channels"] = {
        name: _summary(one_step[..., [index]], rollout[..., [index]])
        for index, name in enumerate(model.channels)
    }
    scores["cases"] = [
        {
            "name": data.case_name(case),
            "parameters": data.parameters(pairs[0].trajectory),
            **_summary(*stacked(pairs, tables)),
        }
        for case, pairs in cases.items()
    ]
    return scores


class Corrections:
    """By how much the steps were corrected, to hold the means and the other constraints."""

    def __init__(self) -> None:
        self.shifts: list[Tensor] = []
        self.adjustments: dict[str, list[Tensor]] = {}
        self.changes: list[Tensor] = []

    def add(self, step: RolloutStep) -> None:
        if step.correction is not None:
            self.shifts.append(step.correction.double().cpu())
        for kind, sizes in step.adjustments.items():
            self.adjustments.setdefault(kind, []).append(sizes.double().cpu())
        if step.step == 1:
            sums = step.errors[PERSISTENCE]
            self.changes.append(sums.error / sums.cells)

    def summary(self, channels: Sequence[str]) -> dict[str, dict[str, float | None]]:
        """The root mean square of the shift, and its share of the simulation's change in a step."""
        return self._sizes(self.shifts, channels) if self.shifts else {}

    def by_constraint(
        self, channels: Sequence[str]
    ) -> dict[str, dict[str, dict[str, float | None]]]:
        """The same for each of "wall", "divergence" and "bounds" that the model holds."""
        return {kind: self._sizes(steps, channels) for kind, steps in self.adjustments.items()}

    def _sizes(
        self, steps: list[Tensor], channels: Sequence[str]
    ) -> dict[str, dict[str, float | None]]:
        shifts = torch.stack(steps).square().mean(0).sqrt()
        shares = shifts / torch.stack(self.changes).mean(0).sqrt()
        return {
            name: {"per_step": _number(shift), "share_of_change": _number(share)}
            for name, shift, share in zip(channels, shifts, shares, strict=True)
            if shift > 0
        }


class UserScores:
    """A user's own metrics, of the surrogate and of persistence."""

    def __init__(self, metrics: Mapping[str, UserMetric]) -> None:
        if not isinstance(metrics, Mapping) or not all(map(callable, metrics.values())):
            raise ScaleSplitError("metrics must map names to functions of (prediction, truth).")
        self.metrics = metrics
        self.rollouts: list[list[Tensor]] = []

    def add(self, step: RolloutStep) -> None:
        if not self.metrics or step.truth is None:
            return
        self.rollouts += [[]] * (step.step == 1)
        everywhere = whole(step.truth.grid.shape)
        table = torch.full((len(self.metrics), 2, 1), torch.inf, dtype=torch.float64)
        for row, metric in enumerate(self.metrics.values()):
            for column, method in enumerate((SURROGATE, PERSISTENCE)):
                if method in step.predictions:
                    # Copies, since the rollout goes on from the originals.
                    pair = (
                        frames.read(0, everywhere).numpy(force=True).copy()
                        for frames in (step.predictions[method], step.truth)
                    )
                    table[row, column] = float(metric(*pair))
        self.rollouts[-1].append(table)


def _summary(one_step: Tensor, rollout: Tensor, names: Sequence[str] = MEASURES) -> dict[str, Any]:
    summary: dict[str, Any] = {}
    singles, steps = (table.nanmean(-1).nanmean(0) for table in (one_step, rollout))
    for name, single, by_step in zip(names, singles, steps.unbind(1), strict=True):
        summary |= {
            f"one_step_{name}": _number(single[0]),
            f"persistence_{name}": _number(single[1]),
            f"rollout_{name}": _number(by_step[:, 0].mean()),
            f"rollout_persistence_{name}": _number(by_step[:, 1].mean()),
            f"{name}_by_step": list(map(_number, by_step[:, 0])),
            f"persistence_{name}_by_step": list(map(_number, by_step[:, 1])),
        }
    return summary


def _number(value: Tensor) -> float | None:
    return value.item() if math.isfinite(value) else None
