"""What a recipe is sized from: the data, the time, the memory and the machine."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

import torch

from scalesplit import ranks
from scalesplit.hardware import choose_dtype
from scalesplit.surrogate.specification import Problem

# Operations a second that training sustains. They are fixed, not measured, so that a busy machine
# cannot change the plan; the schedule follows the clock anyway.
CORE_SPEED = {torch.bfloat16: 1.2e11, torch.float32: 0.6e11}
CUDA_SPEED = 4e13
# Small patches cannot keep more cores than this busy.
USEFUL_CORES = 8


@dataclass(frozen=True)
class Situation:
    problem: Problem
    pairs: int
    minutes: float
    device: torch.device
    # How many cells the flow's patterns move in a step; measured only if asked for.
    measure_travel: Callable[[], float]
    # The bytes that training may take.
    memory: float = math.inf

    @functools.cached_property
    def travel(self) -> float:
        return self.measure_travel()

    def updates(self, work_each: float) -> float:
        """How many updates the whole time would allow."""
        return 60 * self.minutes * speed(self.device) / work_each


def speed(device: torch.device) -> float:
    """Operations a second, of all ranks together."""
    own = CUDA_SPEED
    if device.type == "cpu":
        own = min(torch.get_num_threads(), USEFUL_CORES) * CORE_SPEED[choose_dtype("auto", device)]
    return ranks.least(own) * ranks.count()
