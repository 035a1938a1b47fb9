"""What the speed benchmarks share: models on random data, and a careful stopwatch."""

import itertools
import platform
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch

from scalesplit.data.fields import Field
from scalesplit.execution.pairs import FramePairs
from scalesplit.execution.rollout import Start
from scalesplit.execution.surrogate import Surrogate
from scalesplit.grid.grid import Grid
from scalesplit.grid.symmetry import IDENTITY, grid_symmetries
from scalesplit.hardware import Precision, can_compile, compilation
from scalesplit.memory import GIB
from scalesplit.model.frames import HeldFrames, Interpolated
from scalesplit.model.specification import Problem, Specification
from scalesplit.training.optimizers.optimizer import Optimizer
from scalesplit.training.recipes.recipe import Recipe, StageName
from scalesplit.training.sampler import Sampler
from scalesplit.training.update import Update

Work = Callable[[], object]


def machine(device: str) -> str:
    where = f"{torch.get_num_threads()} {platform.machine()} threads"
    return (
        f"{torch.cuda.get_device_name() if device == 'cuda' else where}, torch {torch.__version__}"
    )


def measure(work: Work, device: str, runs: int) -> tuple[float, str]:
    """The median seconds of a call after warming up, and on CUDA its memory and busy time."""
    if device == "cpu":
        work()
        return statistics.median(_seconds(work, 1) for _ in range(runs)), ""
    # Compiling tries kernels out on buffers of its own, which are no part of the steady state.
    work()
    torch.cuda.synchronize()
    torch.cuda.reset_peak_memory_stats()
    work(), work()
    # Short calls are timed back to back, as a training loop issues them.
    repeats = max(int(0.3 / _seconds(work, 1)), 1)
    seconds = statistics.median(_seconds(work, repeats) for _ in range(runs))
    peak = torch.cuda.max_memory_allocated() / GIB
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        _seconds(work, few := min(repeats, 5))
    busy = 1e-6 * sum(event.self_device_time_total for event in profile.key_averages()) / few
    return seconds, f"{peak:.2f} GiB, {busy / seconds:.0%} busy"


def _seconds(work: Work, repeats: int) -> float:
    wait = torch.cuda.synchronize if torch.cuda.is_initialized() else lambda: None
    wait()
    start = time.perf_counter()
    for _ in range(repeats):
        work()
    wait()
    return (time.perf_counter() - start) / repeats


def random_model(
    recipe: Recipe, size: int, fields: tuple[Field, ...], device: str, precision: Precision
) -> Surrogate:
    problem = Problem(grid=Grid.uniform((size, size, size)), fields=fields)
    model = Surrogate(Specification(problem=problem, architecture=recipe.architecture))
    return model.to(device).use_precision(precision)


def prediction_work(model: Surrogate, state: torch.Tensor | None = None) -> Work:
    if state is None:
        state = torch.randn(len(model.channels), *model.grid.shape, device=model.device)
    gains = any(part.network.gains_by_compiling(model.device) for part in model.operators)

    def work() -> None:
        # As in a long rollout.
        with compilation(gains and can_compile(model.device.type)):
            model.predict(state)

    return work


@contextmanager
def update_work(model: Surrogate, recipe: Recipe, name: StageName) -> Iterator[Work]:
    """One pass of the training loop's body. Only the operator in training is left on the device."""
    stage, device, channels = recipe.stages[name], model.device, len(model.channels)
    operator, idle = model.operators if name == "parent_training" else model.operators[::-1]
    idle.cpu()

    def frames(grid: Grid) -> HeldFrames:
        # One stored channel stands for all, so that cached data add little to the peak.
        values = torch.randn(1, 1, *grid.shape, device=device)
        return HeldFrames(values.expand(2, channels, -1, -1, -1), grid)

    stored = frames(operator.grid)
    steps = FramePairs(Start(stored).sources(model, 0, model.interval), stored)
    if name == "fine_tuning":
        steps = steps.with_input(
            "condition", Interpolated(frames(idle.grid), operator.grid, device)
        )
    symmetries = grid_symmetries(operator.grid) if stage.symmetries else [IDENTITY]
    sampler = Sampler(operator, steps, np.zeros(1, int), stage.batch, (0,), symmetries, stage.noise)
    numbers = itertools.count()
    operator.train()
    with Optimizer(operator.network, stage) as optimizer:
        update = Update(
            operator, optimizer, recipe.compile is not False and can_compile(device.type)
        )
        yield lambda: update(sampler.draw(next(numbers)), 1e-4)
