"""A whole run: check and split the data, plan, then train the stages one after another."""

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from scalesplit.data import splits
from scalesplit.data.checks import require_trainable
from scalesplit.data.dataset import Dataset
from scalesplit.errors import ScaleSplitError
from scalesplit.grid.regions import blocks
from scalesplit.grid.symmetry import IDENTITY, Symmetry, grid_symmetries
from scalesplit.hardware import choose_device
from scalesplit.memory import MIB, Budget
from scalesplit.progress import note
from scalesplit.surrogate import storage
from scalesplit.surrogate.frames import Frames
from scalesplit.surrogate.geometries import geometry_digests
from scalesplit.surrogate.model import Surrogate
from scalesplit.surrogate.operator import Operator
from scalesplit.surrogate.specification import Problem, Provenance, Specification
from scalesplit.surrogate.steps import Steps, stored_static
from scalesplit.surrogate.workspace import SUM_BLOCK, Workspace
from scalesplit.training import planning, survey
from scalesplit.training.loop import StageRun
from scalesplit.training.recipe import Stage, StageName
from scalesplit.training.run_folder import (
    CHECKPOINT_FILE,
    HISTORY_FILE,
    Clock,
    History,
    Progress,
    Request,
    Run,
    RunFolder,
)
from scalesplit.training.sampler import Sampler
from scalesplit.training.situation import Situation

# Compiling takes up to half a minute and saves about half of an update.
COMPILE_SECONDS = 75.0
COMPILE_UPDATES = 2000
# Kept back from --minutes for starting Python and writing the model.
CLOSING_SECONDS = 4.0
WRITE_SPEED = 200 * MIB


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
    overwrite: bool = False,
) -> Surrogate:
    """Train a surrogate into the folder `out`, or resume the same unfinished run there.

    `settings` changes the recipe by dotted keys, as in `{"child.network.width": 48}`.
    """
    clock = Clock()
    if minutes is not None and not 0 < minutes < math.inf:
        raise ScaleSplitError(f"--minutes must be a positive number, not {minutes}.")
    name, changes = planning.resolve(recipe, settings or {})
    folder = RunFolder(Path(out))
    workspace = Workspace(Budget(memory), choose_device(device), folder.path)
    split = splits.split_pairs(data)
    digests = splits.frame_digests(data)
    request = Request(
        recipe=name,
        settings=changes,
        minutes=minutes,
        seed=seed,
        data_fingerprint=splits.fingerprint(digests, split),
    )
    if not overwrite and folder.existing(request) and folder.finished:
        note(f"{out} is already trained; pass --overwrite to train it again.")
        return storage.load(out, device=workspace.device)

    resumed = None if overwrite else folder.existing(request)
    if resumed is None:
        require_trainable(data, 8 * SUM_BLOCK)
    run = resumed or _plan(data, split, request, workspace.device)
    split = split._replace(train=splits.reduced(split.train, run.recipe.data_fraction))
    tested = {(pair.trajectory, frame) for pair in split.test for frame in (pair.start, pair.end)}
    provenance = Provenance(
        origin=data.origin,
        fingerprint=request.data_fingerprint,
        seen_frames=tuple(digest for frame, digest in digests.items() if frame not in tested),
        seen_geometries=geometry_digests(data, {pair.trajectory for pair in split.train}),
    )
    model = _untrained(data, split, run, provenance, workspace)
    for role, pairs in split._asdict().items():
        note(f"{role.capitalize()}: {splits.describe(pairs)}")
    for line in planning.describe(model, run.recipe, run.minutes, len(split.train)):
        note(line)
    with folder.locked():
        # Another command may have used the folder since the first look.
        if not overwrite and folder.existing(request) and folder.finished:
            return storage.load(out, device=workspace.device)
        if resumed is None:
            folder.begin(run)
        Session(data, split, run, model, folder, workspace, clock).complete()
    return storage.load(out, device=workspace.device, precision=run.recipe.precision)


def _problem(data: Dataset, split: splits.Split) -> Problem:
    return Problem.of(data, [pair.interval for part in split for pair in part])


def _plan(data: Dataset, split: splits.Split, request: Request, device: torch.device) -> Run:
    situation = Situation(
        _problem(data, split),
        len(split.train),
        request.minutes or planning.DEFAULT_MINUTES,
        device,
        lambda: survey.travel(Steps.of(data, split.train), np.arange(len(split.train))),
    )
    recipe = planning.RECIPES[request.recipe](situation)
    if data.fine_shape is not None:
        note("These are coarse fields, so only a Parent is trained; swap it in with --parent.")
        recipe = recipe.with_settings({"child": None, "coarse": data.shape})
    recipe = recipe.with_settings(request.settings)
    return Run(request=request, recipe=recipe, minutes=planning.time_limit(recipe, request.minutes))


def _untrained(
    data: Dataset, split: splits.Split, run: Run, provenance: Provenance, workspace: Workspace
) -> Surrogate:
    specification = Specification(
        problem=_problem(data, split),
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


@dataclass
class Session:
    """One sitting of a run, from its last checkpoint to its end."""

    data: Dataset
    split: splits.Split
    run: Run
    model: Surrogate
    folder: RunFolder
    workspace: Workspace
    clock: Clock

    def complete(self) -> None:
        stages = list(self.run.recipe.stages.items())
        self.training = np.arange(len(self.split.train))
        self.validation = len(self.training) + np.arange(len(self.split.validation))
        self.fine = Steps.of(self.data, self.split.train + self.split.validation).held(
            self.workspace
        )
        if (progress := self.folder.read_progress()) is not None:
            note(f"Resuming after {progress.seconds / 60:.1f} minutes of training.")
            self.clock.add(progress.seconds)
            self.folder.restore("model", self.model.state_dict())
        else:
            progress = Progress()
            for operator in self.model.operators:
                steps = self.coarse if operator is self.model.parent else self.fine
                operator.normalization.fit(
                    steps, self.training, self.model.interval, operator.has_solids
                )
        while progress.stage < len(stages):
            self._train_stage(stages[progress.stage :], progress)
            progress = Progress(
                seconds=self.clock(), stage=progress.stage + 1, records=progress.records
            )
            if progress.stage < len(stages):
                self.folder.save_checkpoint(progress, {"model": self.model.state_dict()})
        history = History(records=tuple(progress.records), seconds=self.clock())
        storage.write_json(self.folder.path / HISTORY_FILE, history)
        storage.save(self.model, self.folder.path, self._shared_static())
        (self.folder.path / CHECKPOINT_FILE).unlink(missing_ok=True)

    @functools.cached_property
    def coarse(self) -> Steps:
        assert self.model.parent is not None
        return self.fine.coarsened(self.model.parent.grid.shape, self.workspace)

    def _train_stage(self, remaining: list[tuple[StageName, Stage]], progress: Progress) -> None:
        (name, stage), recipe = remaining[0], self.run.recipe
        operator = self.model.parent if name == "parent_training" else self.model.child
        assert operator is not None
        steps = self.coarse if name == "parent_training" else self.fine
        if name == "fine_tuning" and self.model.parent is not None:
            with torch.no_grad():
                steps = self.model.conditioned(steps, self.coarse, self.workspace)
        seed = (self.run.request.seed, progress.stage)
        symmetries = self._symmetries(stage, operator, steps)
        if not progress.step:
            self._schedule(remaining, progress)
        StageRun(
            name,
            stage,
            Sampler(operator, steps, self.training, stage.batch, seed, symmetries),
            Sampler(operator, steps, self.validation, stage.batch, seed=(0,)),
            recipe.selection == "normalized",
            self.model,
            self.folder,
            progress,
            self.clock,
        ).run()

    def _schedule(self, remaining: list[tuple[StageName, Stage]], progress: Progress) -> None:
        """Give the stage its share of the time that is left, and decide whether to compile it."""
        stage = remaining[0][1]
        updates = stage.update_count(len(self.training)) or math.inf
        seconds = math.inf
        if self.run.minutes is not None:
            size = 4 * sum(map(planning.parameter_count, self.model.operators))
            total = 60 * self.run.minutes
            left = total - self.clock() - min(CLOSING_SECONDS, total / 4) - size / WRITE_SPEED
            seconds = left * stage.share / sum(later.share for _, later in remaining)
            progress.schedule_end = self.clock() + seconds
        wanted = self.run.recipe.compile
        if wanted is None:
            wanted = seconds >= COMPILE_SECONDS and updates >= COMPILE_UPDATES
        progress.compiled = wanted

    def _symmetries(self, stage: Stage, operator: Operator, steps: Steps) -> list[Symmetry]:
        # Buildings and other static inputs pin the flow to one orientation.
        if stage.symmetries is None or steps.static is not None:
            return [IDENTITY]
        if stage.symmetries == "grid":
            return grid_symmetries(operator.grid)
        return [symmetry for symmetry in grid_symmetries(operator.grid) if symmetry in self.shown]

    @functools.cached_property
    def shown(self) -> list[Symmetry]:
        symmetries = survey.data_symmetries(self.fine, self.training, self.model.operators[0].ranks)
        note(f"The data show {len(symmetries)} of the cube's 48 symmetries.")
        return symmetries

    def _shared_static(self) -> Frames | None:
        """The static inputs, if every trajectory has the same."""
        static = stored_static(self.data, range(self.data.trajectory_count))
        if static is None:
            return None
        same = all(
            torch.equal(static.read(0, region), static.read(row, region))
            for row in range(1, static.count)
            for region in blocks(static.grid.shape, 8 * SUM_BLOCK)
        )
        return static if same else None
