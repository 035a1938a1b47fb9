"""Timing that gives the same answer while other programs use the machine."""

import math
import time
from collections.abc import Callable

import torch

FEWEST_RUNS = 3
MOST_RUNS = 20
# Quick work is repeated until it has taken this long.
ENOUGH_SECONDS = 0.3


def best_seconds(work: Callable[[], object], device: torch.device) -> float:
    """The best of several runs.

    On a CPU a run counts for no more than its CPU time, which leaves out the waiting for a core.
    """
    times: list[float] = []
    while len(times) < FEWEST_RUNS or (sum(times) < ENOUGH_SECONDS and len(times) < MOST_RUNS):
        _finish(device)
        clock, processor = time.perf_counter(), time.process_time()
        work()
        _finish(device)
        used = time.process_time() - processor if device.type == "cpu" else math.inf
        # Some systems count CPU time in ticks that are longer than the work.
        times.append(min(time.perf_counter() - clock, used or math.inf))
    return min(times)


def hardware(device: torch.device) -> str:
    """What two timings must have in common."""
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    threads = torch.get_num_threads()
    return f"{threads} CPU thread{'s' * (threads != 1)}"


def _finish(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)
