"""Using fewer threads while other programs hold some of the cores.

Every operation waits for its slowest thread, so one thread without a core stalls them all.
"""

import statistics
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

import torch

# Each choice is tried for so many updates, once in so many.
TRIAL, PERIOD = 5, 250
# The first updates also pay for libraries setting themselves up.
WARM_UP = 10


def thread_choices() -> list[int]:
    most = torch.get_num_threads()
    return sorted({most, max(most - 1, 1), max(most // 2, 1)}, reverse=True)


@contextmanager
def restored_threads() -> Iterator[None]:
    before = torch.get_num_threads()
    try:
        yield
    finally:
        if torch.get_num_threads() != before:
            torch.set_num_threads(before)


class ThreadTuner:
    """Call `tick` before each update. Sums round differently on other numbers of threads."""

    def __init__(self) -> None:
        self.choices, self.updates, self.last = thread_choices(), -WARM_UP, time.perf_counter()
        self.seconds: defaultdict[int, list[float]] = defaultdict(list)

    def tick(self) -> None:
        now, place, trials = time.perf_counter(), self.updates % PERIOD, TRIAL * len(self.choices)
        if 0 < place <= trials:
            self.seconds[torch.get_num_threads()].append(now - self.last)
        if place < trials and len(self.choices) > 1:
            torch.set_num_threads(self.choices[place // TRIAL])
        elif place == trials and len(self.choices) > 1:
            torch.set_num_threads(
                min(self.seconds, key=lambda n: statistics.median(self.seconds[n]))
            )
            self.seconds.clear()
        self.updates, self.last = self.updates + 1, now
