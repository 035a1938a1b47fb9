"""A whole run: check and split the data, plan it, and train, resume or continue it."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from pydantic import ValidationError

from scalesplit.data import provenance, splits
from scalesplit.data.checks import require_trainable
from scalesplit.data.constraints.choices import choose_constraints
from scalesplit.data.constraints.kinds import Constraints
from scalesplit.data.dataset import Dataset
from scalesplit.data.opening import open_dataset
from scalesplit.errors import ScaleSplitError
from scalesplit.execution import ranks, storage
from scalesplit.execution.surrogate import Surrogate
from scalesplit.execution.workspace import Workspace
from scalesplit.files import user_path
from scalesplit.hardware import choose_device
from scalesplit.memory import Budget
from scalesplit.model.executor import SUM_BLOCK
from scalesplit.model.specification import Provenance, Specification
from scalesplit.progress import note
from scalesplit.settings import first_problem
from scalesplit.training.augmentation import declared_symmetries
from scalesplit.training.lineage import record_of, without_copies
from scalesplit.training.recipes import planning
from scalesplit.training.recipes.budget import Preference, TrainingBudget, problem_of
from scalesplit.training.records import Clock, Request, Run
from scalesplit.training.run_folder import TENSORBOARD_FOLDER, RunFolder
from scalesplit.training.session import Session
from scalesplit.training.speed import MEASURING_SECONDS, measured_speed
from scalesplit.training.tensorboard import tensorboard_log
from scalesplit.training.warm_start import WarmStart


def train(
    data: Dataset | str | Path,
    out: str | Path,
    *,
    recipe: str | Path = "default",
    minutes: float | None = None,
    prefer: Preference = "balance",
    seed: int = 0,
    settings: Mapping[str, Any] | None = None,
    memory: str | int | None = None,
    device: str | torch.device = "auto",
    init: str | Path | None = None,
    shelf: str | Path | None = None,
    tensorboard: bool = False,
    overwrite: bool = False,
) -> Surrogate:
    """Train a surrogate into the folder `out`, or resume the same unfinished run there.

    The same call with more `minutes` trains a finished run for the difference. `settings` changes
    the recipe by dotted keys, as in `{"child.network.width": 48}`. `init` is a finished run to
    start from. Runs with the same `shelf` folder share the stages that they have in common.
    """
    clock = Clock()
    planning.require_positive(minutes)
    name, changes = planning.resolve(recipe, settings or {})
    data = _training_data(data)
    folder = RunFolder(user_path(out))
    workspace = Workspace(Budget(memory), choose_device(device), folder.path)
    warm_start = None if init is None else WarmStart(user_path(init))
    if warm_start and folder.path.exists() and folder.path.samefile(warm_start.run):
        raise ScaleSplitError(f"--out would replace {init}, which --init starts from.")
    split = splits.split_pairs(data)
    try:
        request = Request(
            recipe=name,
            settings=changes,
            minutes=minutes,
            prefer=prefer,
            seed=seed,
            reading=provenance.reading_options(data),
            data_fingerprint=splits.fingerprint(data, split),
            init=warm_start.digest if warm_start else None,
        )
    except ValidationError as error:
        raise ScaleSplitError(f"Bad option {first_problem(error)}.") from None

    def look() -> tuple[Run | None, bool]:
        return folder.existing(
            request, overwrite, lambda old: splits.has_fingerprint(data, split, old)
        )

    stored, finished = look()
    if finished:
        note(f"{out} is already trained; give more --minutes to go on, or --overwrite to redo it.")
        return storage.load(folder.path, device=workspace.device)
    if stored is None:
        require_trainable(data, 8 * SUM_BLOCK)
    run = stored or _plan(data, split, request, workspace, warm_start)
    split = split if run.by_case else splits.split_pairs(data, by_case=False)
    inherited = warm_start.provenance() if warm_start else Provenance()
    split = split._replace(
        train=splits.reduced_by_case(data, split.train, run.recipe.data_fraction)
    )
    split = without_copies(data, split, inherited)
    model = _untrained(data, split, run, record_of(data, split, request, inherited), workspace)
    if warm_start is not None:
        warm_start.apply(model)
    for role, pairs in split._asdict().items():
        note(f"{role.capitalize()}: {splits.describe(pairs)}")
    for line in planning.describe(model, run.recipe, run.minutes, len(split.train), run.speed):
        note(line)
    for constraint in model.constraints.every:
        note(f"Each step holds {constraint.description}.")
    with folder.locked(), ExitStack() as stack:
        # Another command may have used the folder since the first look.
        if not look()[1]:
            work = folder.begin(run, fresh=stored is None)
            shelved = user_path(shelf) if shelf else None
            session = Session(data, split, run, model, work, workspace, clock, shelved)
            if tensorboard and ranks.leads():
                session.log = stack.enter_context(tensorboard_log(work.path / TENSORBOARD_FOLDER))
            if not work.finished:
                session.complete(folder.path if run.continues else None)
            ranks.once(folder.adopt_successor)
    return storage.load(folder.path, device=workspace.device)


def _training_data(data: Dataset | str | Path) -> Dataset:
    if isinstance(data, str | Path):
        data = open_dataset(data)
    if not isinstance(data, Dataset):
        raise ScaleSplitError(
            f"train takes a Dataset or a path, not {type(data).__name__}; see from_arrays."
        )
    return data


def _plan(
    data: Dataset,
    split: splits.Split,
    request: Request,
    workspace: Workspace,
    warm_start: WarmStart | None,
) -> Run:
    minutes, speed = request.minutes or planning.DEFAULT_MINUTES, None
    if not any(key.endswith(("ing.steps", "ing.epochs")) for key in request.settings):
        speed = measured_speed(workspace.device, min(MEASURING_SECONDS, minutes))
    budget = TrainingBudget.of(data, split, minutes, workspace)
    recipe = planning.recipe_for(
        request.recipe, replace(budget, speed=speed, prefer=request.prefer)
    )
    if warm_start is not None:
        recipe = warm_start.adapt(recipe)
    if data.fine_shape is not None:
        note("These are coarse fields, so only a Parent is trained; swap it in with --parent.")
        recipe = recipe.with_settings({"child": None, "coarse": data.shape, "bulk": False})
        recipe = recipe.with_settings({"constraints": (), "closure": False})
    recipe = recipe.with_settings(request.settings)
    if warm_start is not None and recipe.fine_tuning is not None:
        # Pretraining would make a Child forget its condition.
        recipe = recipe.with_settings({"pretraining": None})
    limit = planning.time_limit(recipe, request.minutes)
    constraints = Constraints()
    if recipe.constraints != ():
        constraints = choose_constraints(data, split.train, recipe.constraints or ["none"])
    if any(constraints.means.values()):
        recipe = recipe.with_settings({"bulk": True})
    return Run(
        request=request,
        recipe=recipe,
        constraints=constraints,
        minutes=limit,
        speed=speed,
        by_case=True,
    )


def _untrained(
    data: Dataset, split: splits.Split, run: Run, record: Provenance, workspace: Workspace
) -> Surrogate:
    declared_symmetries(run.recipe.symmetries, data)
    problem = problem_of(data, split)
    specification = Specification(
        problem=problem if run.by_case else problem.model_copy(update={"parameters": {}}),
        architecture=run.recipe.architecture,
        constraints=run.constraints,
        protocol=run.recipe.rollout,
        provenance=record,
    )
    with torch.random.fork_rng(devices=[]):
        # A weightless copy first, so that a model too large is refused before it is made.
        with torch.device("meta"):
            outline = Surrogate(specification)
        planning.require_shareable(outline, run.recipe)
        workspace.reserve = planning.training_bytes(outline, run.recipe)
        if workspace.device.type == "cpu":
            weights = 4 * sum(map(planning.parameter_count, outline.operators))
            workspace.budget.require(weights + workspace.reserve, "Training this recipe")
        torch.default_generator.manual_seed(run.request.seed)
        model = Surrogate(specification)
    for part in data.parts:
        model.on(part.grid)
    return model.to(workspace.device).use_precision(run.recipe.precision)
