"""The error and the cost of reaching the same test frames, for a solver and for a surrogate."""

import math
from pathlib import Path
from typing import Any

import torch

from scalesplit.data import splits
from scalesplit.data.dataset import Dataset, Pair
from scalesplit.data.opening import open_dataset
from scalesplit.errors import ScaleSplitError
from scalesplit.evaluation.driver import MEASURES, SURROGATE, Driver
from scalesplit.evaluation.held_out import HeldOut, held_out, rollout_segments
from scalesplit.execution import storage
from scalesplit.execution.matching import matched
from scalesplit.execution.rollout import rollout, start_from
from scalesplit.execution.surrogate import Surrogate
from scalesplit.execution.workspace import Workspace
from scalesplit.hardware import Precision, can_compile, compilation
from scalesplit.paper.studies.rows import Point, Result, Row
from scalesplit.paper.studies.stopwatch import best_seconds
from scalesplit.report.content import counted
from scalesplit.training.run_folder import read_history

MOST_STARTS = 4
PRECISIONS: tuple[Precision, ...] = ("float32", "bfloat16")


def courses(data: Dataset, frames: int) -> list[list[Pair]]:
    """The stretches of the test set that both sides predict."""
    chains = rollout_segments(splits.split_pairs(data).test, frames)
    if len(chains[0]) < frames:
        raise ScaleSplitError(
            f"The test set of {data.name} has only {len(chains[0]) + 1} consecutive frames, but "
            f"the error after {frames} frames needs {frames + 1}; simulate more, or lower --steps."
        )
    return chains[:: math.ceil(len(chains) / MOST_STARTS)]


def entry(
    model: Surrogate, data: Dataset, frames: int
) -> tuple[Dataset, list[list[Pair]], HeldOut]:
    """The data and their test stretches in the model's own steps, if it may be scored on them."""
    chains = courses(data, frames)
    lag = max(round(model.interval / chains[0][0].interval), 1)
    if frames % lag:
        raise ScaleSplitError(f"A model with steps of {lag} frames cannot reach frame {frames}.")
    data = matched(model.problem, with_lag(data, lag))
    test = held_out(model, data)
    unseen = {(pair.trajectory, pair.start): pair for pair in test.pairs}
    starts = [[(pair.trajectory, pair.start) for pair in chain[::lag]] for chain in chains]
    if not all(start in unseen for chain in starts for start in chain):
        raise ScaleSplitError(f"This model was trained on the test frames of {data.name}.")
    return data, [[unseen[start] for start in chain] for chain in starts], test


def with_lag(data: Dataset, lag: int) -> Dataset:
    origin: dict[str, Any] = {**(data.origin or {}), "lag": lag}
    return data if lag == data.lag else open_dataset(**origin)


@torch.no_grad()
def race_model(row: Row, run: Path, data: Dataset, frames: int, workspace: Workspace) -> Result:
    device, points = workspace.device, []
    model = storage.load(run, device=device).best_from_one_frame()
    data, chains, test = entry(model, data, frames)
    for precision in PRECISIONS:
        driver = Driver(model.use_precision(precision), data, workspace, test.limits)
        scores = torch.stack([driver.score(chain)[-1] for chain in chains])
        errors = scores[:, MEASURES.index("nmse")].nanmean(-1).mean(0).tolist()
        error, persistence = errors.pop(driver.methods.index(SURROGATE)), errors[0]
        if math.isfinite(error):
            seconds = len(chains[0]) * step_seconds(model, data, chains[0][0], workspace)
            setting = f"{counted(len(chains[0]), 'step')}, {precision}"
            points.append(Point(setting=setting, nmse=error, seconds=seconds))
    result = result_of(row, points, persistence, frames)
    return result.model_copy(update={"training_seconds": read_history(run).seconds})


def step_seconds(model: Surrogate, data: Dataset, pair: Pair, workspace: Workspace) -> float:
    """A step as a long rollout takes it: checked, and compiled where the networks gain by that."""
    model = model.on(data.grid_of(pair.trajectory))
    start = start_from(model, data, pair.trajectory, pair.start, None).held(workspace)
    gains = any(operator.network.gains_by_compiling(model.device) for operator in model.operators)
    if gains and model.device.type == "cuda" and can_compile(model.device.type):
        with compilation(True):
            sources = start.sources(model, 0, pair.interval)
            return best_seconds(lambda: model.step(sources, workspace), model.device)
    return best_seconds(
        lambda: next(rollout(model, start, [pair.interval], workspace)), model.device
    )


def result_of(row: Row, points: list[Point], persistence: float, frames: int) -> Result:
    learned = row.resolution is not None or any(point.nmse < persistence for point in points)
    return Result.of(
        row,
        "ok" if learned else "undertrained",
        points=points,
        rollout_persistence_nmse=persistence,
        rollout_steps=frames,
        note="" if points else "its rollouts diverged",
    )
