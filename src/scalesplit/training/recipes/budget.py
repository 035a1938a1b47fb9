"""What a recipe is sized from: the data, the time, the memory and the machine."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch

from scalesplit.data.dataset import Dataset
from scalesplit.data.splits import Split
from scalesplit.execution import ranks
from scalesplit.execution.pairs import FramePairs
from scalesplit.execution.workspace import Workspace
from scalesplit.model.specification import Problem
from scalesplit.training import survey
from scalesplit.training.speed import nominal_speed

# What the user wants of the model, beside the balance that the default strikes.
Preference = Literal["speed", "balance", "accuracy"]


@dataclass(frozen=True)
class TrainingBudget:
    problem: Problem
    minutes: float
    device: torch.device
    # How many cells the flow's patterns move in a step; measured only if asked for.
    measure_travel: Callable[[], float]
    # The bytes that training may take.
    memory: float = math.inf
    # Operations a second; None is the device's nominal speed.
    speed: float | None = None
    prefer: Preference = "balance"

    @classmethod
    def of(
        cls, data: Dataset, split: Split, minutes: float, workspace: Workspace
    ) -> "TrainingBudget":
        problem, shape = problem_of(data, split), data.grid_of(split.train[0].trajectory).shape
        alike = [pair for pair in split.train if data.grid_of(pair.trajectory).shape == shape]
        return cls(
            problem,
            minutes,
            workspace.device,
            lambda: survey.travel(FramePairs.of(data, alike, problem), np.arange(len(alike))),
            ranks.least(workspace.room),
        )

    @functools.cached_property
    def travel(self) -> float:
        return self.measure_travel()

    def updates(self, work_each: float) -> float:
        """How many updates the whole time would allow."""
        return 60 * self.minutes * (self.speed or nominal_speed(self.device)) / work_each


def problem_of(data: Dataset, split: Split) -> Problem:
    intervals = [pair.interval for part in split for pair in part]
    cases = [data.parameters(index) for index in sorted({pair.trajectory for pair in split.train})]
    shared = [name for name in cases[0] if all(name in case for case in cases)]
    values = {name: [case[name] for case in cases] for name in shared}
    return Problem(
        grid=data.grid_of(split.train[0].trajectory),
        fields=data.fields,
        static_channels=data.static_channels,
        forcing=data.forcing_fields,
        parameters={name: (min(column), max(column)) for name, column in values.items()},
        interval=float(np.median(intervals)),
        interval_range=(min(intervals), max(intervals)),
        storage="float64" if data.dtype == np.float64 else "float32",
    )
