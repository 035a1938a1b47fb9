"""What a recipe is sized from: the data, the time, the memory and the machine."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from scalesplit.data.dataset import Dataset
from scalesplit.data.splits import Split
from scalesplit.execution import ranks
from scalesplit.execution.pairs import FramePairs
from scalesplit.execution.workspace import Workspace
from scalesplit.hardware import choose_dtype
from scalesplit.model.specification import Problem
from scalesplit.training import survey

# Operations a second that training sustains. They are fixed, not measured, so that a busy machine
# cannot change the plan; the schedule follows the clock anyway.
CORE_SPEED = {torch.bfloat16: 1.2e11, torch.float32: 0.6e11}
CUDA_SPEED = 4e13
# Small patches cannot keep more cores than this busy.
USEFUL_CORES = 8


@dataclass(frozen=True)
class TrainingBudget:
    problem: Problem
    minutes: float
    device: torch.device
    # How many cells the flow's patterns move in a step; measured only if asked for.
    measure_travel: Callable[[], float]
    # The bytes that training may take.
    memory: float = math.inf

    @classmethod
    def of(
        cls, data: Dataset, split: Split, minutes: float, workspace: Workspace
    ) -> "TrainingBudget":
        return cls(
            problem_of(data, split),
            minutes,
            workspace.device,
            lambda: survey.travel(FramePairs.of(data, split.train), np.arange(len(split.train))),
            ranks.least(workspace.room),
        )

    @functools.cached_property
    def travel(self) -> float:
        return self.measure_travel()

    def updates(self, work_each: float) -> float:
        """How many updates the whole time would allow."""
        return 60 * self.minutes * speed(self.device) / work_each


def problem_of(data: Dataset, split: Split) -> Problem:
    return Problem.of(data, [pair.interval for part in split for pair in part])


def speed(device: torch.device) -> float:
    """Operations a second, of all ranks together."""
    own = CUDA_SPEED
    if device.type == "cpu":
        own = min(torch.get_num_threads(), USEFUL_CORES) * CORE_SPEED[choose_dtype("auto", device)]
    return ranks.least(own) * ranks.count()
