"""A whole run: check and split the data, plan it, and train or resume it."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch

from scalesplit.data import splits
from scalesplit.data.checks import require_trainable
from scalesplit.data.dataset import Dataset
from scalesplit.errors import ScaleSplitError
from scalesplit.execution import ranks, storage
from scalesplit.execution.geometries import geometry_digests
from scalesplit.execution.surrogate import Surrogate
from scalesplit.execution.workspace import SUM_BLOCK, Workspace
from scalesplit.hardware import choose_device
from scalesplit.memory import Budget
from scalesplit.model.specification import Provenance, Specification
from scalesplit.progress import note
from scalesplit.training.recipes import planning
from scalesplit.training.recipes.budget import TrainingBudget, problem_of
from scalesplit.training.run_folder import (
    TENSORBOARD_FOLDER,
    Clock,
    Request,
    Run,
    RunFolder,
)
from scalesplit.training.session import Session
from scalesplit.training.tensorboard import tensorboard_log
from scalesplit.training.warm_start import WarmStart


def train(
    data: Dataset,
    out: str | Path,
    *,
    recipe: str | Path = "default",
    minutes: float | None = None,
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

    `settings` changes the recipe by dotted keys, as in `{"child.network.width": 48}`. `init` is a
    finished run to start from. Runs with the same `shelf` folder share the stages that they have
    in common.
    """
    clock = Clock()
    planning.require_positive(minutes)
    name, changes = planning.resolve(recipe, settings or {})
    folder = RunFolder(Path(out))
    workspace = Workspace(Budget(memory), choose_device(device), folder.path)
    warm_start = None if init is None else WarmStart(init)
    if init is not None and folder.path.exists() and folder.path.samefile(init):
        raise ScaleSplitError(f"--out would replace {init}, which --init starts from.")
    split = splits.split_pairs(data)
    digests = splits.frame_digests(data)
    request = Request(
        recipe=name,
        settings=changes,
        minutes=minutes,
        seed=seed,
        data_fingerprint=splits.fingerprint(digests, split),
        init=warm_start.digest if warm_start else None,
    )
    if not overwrite and folder.existing(request) and folder.finished:
        note(f"{out} is already trained; pass --overwrite to train it again.")
        return storage.load(out, device=workspace.device)

    resumed = None if overwrite else folder.existing(request)
    if resumed is None:
        require_trainable(data, 8 * SUM_BLOCK)
    run = resumed or _plan(data, split, request, workspace, warm_start)
    split = split._replace(train=splits.reduced(split.train, run.recipe.data_fraction))
    tested = {(pair.trajectory, frame) for pair in split.test for frame in (pair.start, pair.end)}
    earlier = warm_start.donor.specification.provenance if warm_start else Provenance()
    seen = tuple(digest for frame, digest in digests.items() if frame not in tested)
    if set(earlier.seen_frames) & {digests[frame] for frame in tested}:
        raise ScaleSplitError(f"{init} has learned from the frames that would test this run.")
    geometries = geometry_digests(data, {pair.trajectory for pair in split.train})
    provenance = Provenance(
        origin=data.origin,
        fingerprint=request.data_fingerprint,
        seen_frames=earlier.seen_frames + seen,
        seen_geometries=earlier.seen_geometries + geometries,
    )
    model = _untrained(data, split, run, provenance, workspace)
    if warm_start is not None:
        warm_start.apply(model)
    for role, pairs in split._asdict().items():
        note(f"{role.capitalize()}: {splits.describe(pairs)}")
    for line in planning.describe(model, run.recipe, run.minutes, len(split.train)):
        note(line)
    with folder.locked(), ExitStack() as stack:
        # Another command may have used the folder since the first look.
        if not overwrite and folder.existing(request) and folder.finished:
            return storage.load(out, device=workspace.device)
        if resumed is None:
            ranks.once(lambda: folder.begin(run))
        session = Session(
            data, split, run, model, folder, workspace, clock, Path(shelf) if shelf else None
        )
        if tensorboard and ranks.leads():
            session.log = stack.enter_context(tensorboard_log(folder.path / TENSORBOARD_FOLDER))
        session.complete()
    return storage.load(out, device=workspace.device, precision=run.recipe.precision)


def _plan(
    data: Dataset,
    split: splits.Split,
    request: Request,
    workspace: Workspace,
    warm_start: WarmStart | None,
) -> Run:
    budget = TrainingBudget.of(data, split, request.minutes or planning.DEFAULT_MINUTES, workspace)
    recipe = planning.RECIPES[request.recipe](budget)
    if warm_start is not None:
        recipe = warm_start.adapt(recipe)
    if data.fine_shape is not None:
        note("These are coarse fields, so only a Parent is trained; swap it in with --parent.")
        recipe = recipe.with_settings({"child": None, "coarse": data.shape, "bulk": False})
    recipe = recipe.with_settings(request.settings)
    if warm_start is not None and recipe.fine_tuning is not None:
        # Pretraining would make a Child forget its condition.
        recipe = recipe.with_settings({"pretraining": None})
    if recipe.coupling == "joint" and ranks.count() > 1:
        raise ScaleSplitError("Joint training runs in one process; start it without torchrun.")
    return Run(request=request, recipe=recipe, minutes=planning.time_limit(recipe, request.minutes))


def _untrained(
    data: Dataset, split: splits.Split, run: Run, provenance: Provenance, workspace: Workspace
) -> Surrogate:
    specification = Specification(
        problem=problem_of(data, split),
        architecture=run.recipe.architecture,
        protocol=run.recipe.rollout,
        provenance=provenance,
    )
    with torch.random.fork_rng(devices=[]):
        # A weightless copy first, so that a model too large is refused before it is made.
        with torch.device("meta"):
            outline = Surrogate(specification)
        workspace.reserve = planning.training_bytes(outline, run.recipe)
        if workspace.device.type == "cpu":
            weights = 4 * sum(map(planning.parameter_count, outline.operators))
            workspace.budget.require(weights + workspace.reserve, "Training this recipe")
        torch.default_generator.manual_seed(run.request.seed)
        model = Surrogate(specification)
    return model.to(workspace.device).use_precision(run.recipe.precision)
