"""The peak memory of one update, as appendix D.4 counts it: weights and optimizer state too."""

import copy
import itertools
import json
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch.profiler import ProfilerActivity, profile

from scalesplit.execution.pairs import FramePairs
from scalesplit.model.operator import Operator
from scalesplit.training.optimizers.optimizer import Optimizer
from scalesplit.training.recipes.recipe import Stage
from scalesplit.training.sampler import Sampler
from scalesplit.training.update import Update


def update_bytes(operator: Operator, stage: Stage, step: FramePairs) -> int:
    """Measured on a copy of the operator, with `step` on its grid."""
    # The state has the size of a condition, and needs no Parent.
    step = step.with_input("condition", step.state) if operator.condition else step

    def update() -> None:
        twin = copy.deepcopy(operator).train()
        example = Sampler(twin, step, np.zeros(1, int), stage.batch, seed=(0,)).draw(0)
        with Optimizer(twin.network, stage) as optimizer:
            Update(twin, optimizer, compiled=False)(example, 0.0)

    # This drops the cast weights that prediction keeps.
    operator.train().eval()
    return peak_bytes(update, operator.device)


def peak_bytes(work: Callable[[], object], device: torch.device) -> int:
    """The most that the tensors which `work` makes hold at any time."""
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        work()
        return torch.cuda.max_memory_allocated(device) - before
    # The profiler would announce its start and its end on stderr.
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True, acc_events=True) as trace:
        work()
    with tempfile.TemporaryDirectory() as folder:
        trace.export_chrome_trace(path := f"{folder}/trace.json")
        events = json.loads(Path(path).read_bytes())["traceEvents"]
    changes = sorted((e["ts"], e["args"]["Bytes"]) for e in events if e["name"] == "[memory]")
    return max(itertools.accumulate(size for _, size in changes))
