"""Training one row's model, and measuring its errors, time and memory."""

import functools
import math
from pathlib import Path
from typing import Any

import torch

from scalesplit.data import splits
from scalesplit.data.dataset import Dataset
from scalesplit.evaluation.decomposition import ErrorDecomposition
from scalesplit.evaluation.driver import PERSISTENCE, Driver
from scalesplit.evaluation.held_out import held_out
from scalesplit.evaluation.scoring import evaluate
from scalesplit.execution import storage
from scalesplit.execution.pairs import FramePairs
from scalesplit.execution.surrogate import Surrogate
from scalesplit.execution.workspace import Workspace
from scalesplit.grid.tiling import patch_starts
from scalesplit.hardware import choose_device
from scalesplit.memory import GIB, Budget
from scalesplit.model.operator import Operator
from scalesplit.paper.footprint import update_bytes
from scalesplit.paper.studies.race import race_model, with_lag
from scalesplit.paper.studies.rows import Kind, Result, Row, Training
from scalesplit.paper.studies.solver import Solver
from scalesplit.paper.studies.solver_race import race_solver
from scalesplit.settings import Settings
from scalesplit.training.recipes import planning
from scalesplit.training.recipes.recipe import Recipe
from scalesplit.training.records import Run
from scalesplit.training.run_folder import RUN_FILE, read_history
from scalesplit.training.trainer import train

SCORES = (
    "one_step_nmse",
    "rollout_nmse",
    "persistence_nmse",
    "rollout_persistence_nmse",
    "rollout_steps",
)
BATCHES = (1, 2, 4, 8, 16)
# On a CPU, larger batches than fill this take minutes and show nothing new.
LARGEST_CPU_SWEEP = 2 * GIB


class Job(Settings):
    study: Kind
    row: Row
    folder: Path
    origin: dict[str, Any]
    steps: int
    memory: str | int | None
    device: str


def measure(job: Job, data: Dataset) -> Result:
    row, workspace = job.row, Workspace(Budget(job.memory), choose_device(job.device))
    if row.resolution is not None:
        return race_solver(row, data, job.steps, workspace.device)
    if job.study == "work-precision":
        run = _trained(job, row.training, data) if row.training else row.finished_run
        assert run is not None
        return race_model(row, run, data, job.steps, workspace)
    if row.training is None:
        return _scored(job, Solver(data, workspace.device), data, workspace)
    run = _trained(job, row.training, data)
    parent = _trained(job, row.parent, data) if row.parent else None
    recipe, history = storage.read_json(run / RUN_FILE, Run).recipe, read_history(run)
    model = storage.load(run, parent=parent, device=workspace.device).best_from_one_frame()
    model.use_precision(recipe.precision)
    for operator, overlap in ((model.child, row.overlap), (model.parent, row.parent_overlap)):
        if operator is not None and overlap is not None:
            operator.settings = operator.settings.model_copy(update={"overlap": overlap})
    if row.told_target:
        return _told_target(row, model, data, workspace)
    result = _scored(job, model, data, workspace)
    # Coarse fields are stored only for the part of the data that has no full ones.
    extra = max(row.parent.settings["data_fraction"] - row.fraction, 0) if row.parent else 0
    sizes = _footprints(model, recipe, data, workspace, row.sweeps_batch)
    costs = {
        "training_gib": max(sizes[name][stage.batch] for name, stage in recipe.stages.items()),
        "gib_by_batch": sizes if row.sweeps_batch else {},
        "training_seconds": history.seconds,
        "updates": sum({record.stage: record.step for record in history.records}.values()),
        "weights": sum(map(planning.parameter_count, model.operators)),
        "child_cells": model.child and _predicted_cells(model.child),
        "parent_cells": model.parent and _predicted_cells(model.parent),
        "storage": row.fraction
        + extra * math.prod(model.coarse_shape or ()) / math.prod(model.grid.shape),
    }
    return result.model_copy(update=costs)


def _trained(job: Job, training: Training, data: Dataset) -> Path:
    run = job.folder / "runs" / training.run
    settings = training.settings
    if (run / RUN_FILE).exists():
        # An ablation spells out its whole recipe, and an earlier version's had fewer settings.
        stored = storage.read_json(run / RUN_FILE, Run).request
        settings = stored.settings if stored.reading is None else settings
    train(
        with_lag(data, training.lag or data.lag),
        run,
        recipe=training.recipe,
        minutes=training.minutes,
        seed=job.row.seed,
        prefer=training.prefer,
        settings=settings,
        memory=job.memory,
        device=job.device,
        shelf=job.folder / "stages" if training.shares_stages else None,
    )
    return run


def _scored(job: Job, model: Surrogate, data: Dataset, workspace: Workspace) -> Result:
    scores = evaluate(model, data, steps=job.steps, memory=job.memory)
    pair = held_out(model, data).pairs[0]
    seconds = min(next(Driver(model, data, workspace).rollout([pair])).seconds for _ in range(2))
    diverged = scores["diverged_rollouts"]
    return _judged(
        job.row,
        **{key: scores[key] for key in SCORES},
        seconds_per_frame=seconds,
        note=f"{diverged} of {scores['rollout_count']} rollouts diverged" if diverged else "",
    )


def _told_target(row: Row, model: Surrogate, data: Dataset, workspace: Workspace) -> Result:
    """The Child's error when it is told the true coarse future, which no rollout can know."""
    decomposition, persistence = ErrorDecomposition(model, workspace), []
    for pair in held_out(model, data).pairs:
        moment = next(Driver(model, data, workspace).rollout([pair]))
        decomposition.add(moment, places=False)
        persistence.append(moment.errors[PERSISTENCE].nmse)
    ours = torch.stack(decomposition.decompositions)[:, 0].nanmean().item()
    return _judged(
        row, one_step_nmse=ours, persistence_nmse=torch.stack(persistence).nanmean().item()
    )


def _judged(row: Row, **values: Any) -> Result:
    error, persistence = values["one_step_nmse"], values["persistence_nmse"]
    learned = error is not None and error < persistence
    return Result.of(row, "ok" if learned or row.training is None else "undertrained", **values)


def _footprints(
    model: Surrogate, recipe: Recipe, data: Dataset, workspace: Workspace, sweep: bool
) -> dict[str, dict[int, float]]:
    """GiB for an update of each stage, at its own batch size and at the others that fit."""
    earlier = [None] if model.specification.architecture.previous else None
    # The first training case gave the model its grid; a test case may have another extent.
    first = splits.split_pairs(data).train[:1]
    fine, sizes = FramePairs.of(data, first, model.problem, earlier), {}
    room = min(workspace.room / 2, LARGEST_CPU_SWEEP if model.device.type == "cpu" else math.inf)
    for name, stage in recipe.stages.items():
        operator = planning.trained_in(name, model)
        coarsen = functools.partial(workspace.coarsen, shape=operator.grid.shape)
        step = fine if operator is model.child else fine.mapped(coarsen)
        found = {stage.batch: update_bytes(operator, stage, step)}
        for batch in BATCHES if sweep else ():
            nearest = min(found, key=lambda known: abs(known - batch))
            if batch != nearest and found[nearest] * max(batch / nearest, 1) <= room:
                found[batch] = update_bytes(
                    operator, stage.model_copy(update={"batch": batch}), step
                )
        sizes[str(name)] = {batch: found[batch] / GIB for batch in sorted(found)}
    return sizes


def _predicted_cells(operator: Operator) -> float:
    if operator.network.halo:
        return 1.0
    grid, overlap = operator.grid, operator.settings.overlap
    return math.prod(
        len(patch_starts(size, side, overlap, periodic)) * side / size
        for size, side, periodic in zip(grid.shape, operator.patch, grid.periodic, strict=True)
    )
