"""Training a planned run's stages one after another."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from scalesplit.data import splits
from scalesplit.data.dataset import Dataset
from scalesplit.execution import ranks, storage
from scalesplit.execution.frames import Frames
from scalesplit.execution.pairs import FramePairs, stored_static
from scalesplit.execution.surrogate import Surrogate
from scalesplit.execution.workspace import SUM_BLOCK, Workspace
from scalesplit.grid.regions import blocks
from scalesplit.grid.symmetry import IDENTITY, Symmetry, grid_symmetries
from scalesplit.memory import MIB
from scalesplit.model.operator import Operator
from scalesplit.progress import note
from scalesplit.training import survey
from scalesplit.training.loop import TITLES, StageRun
from scalesplit.training.recipes import planning
from scalesplit.training.recipes.recipe import Stage, StageName
from scalesplit.training.run_folder import (
    CHECKPOINT_FILE,
    HISTORY_FILE,
    Clock,
    History,
    Progress,
    Record,
    Run,
    RunFolder,
)
from scalesplit.training.sampler import Sampler
from scalesplit.training.shelf import ShelvedStage

# Compiling takes up to half a minute and saves about half of an update.
COMPILE_SECONDS = 75.0
COMPILE_UPDATES = 2000
# Kept back from --minutes for starting Python and writing the model.
CLOSING_SECONDS = 4.0
WRITE_SPEED = 200 * MIB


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
    shelf: Path | None = None
    log: Callable[[Record], None] = lambda _: None

    def complete(self) -> None:
        stages = list(self.run.recipe.stages.items())
        self.training = np.arange(len(self.split.train))
        self.validation = len(self.training) + np.arange(len(self.split.validation))
        self.fine = FramePairs.of(self.data, self.split.train + self.split.validation).held(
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
                operator.fit(steps, self.training)
            if self.model.bulk is not None:
                self.model.bulk.fit(self.fine, self.training)
        while progress.stage < len(stages):
            self._train_or_reuse(stages[progress.stage :], progress)
            progress = Progress(
                seconds=self.clock(), stage=progress.stage + 1, records=progress.records
            )
            if progress.stage < len(stages):
                self.folder.save_checkpoint(progress, {"model": self.model.state_dict()})
        history = History(records=tuple(progress.records), seconds=self.clock())
        ranks.once(lambda: self._finish(history))

    def _finish(self, history: History) -> None:
        storage.write_json(self.folder.path / HISTORY_FILE, history)
        storage.save(self.model, self.folder.path, self._shared_static())
        (self.folder.path / CHECKPOINT_FILE).unlink(missing_ok=True)

    @functools.cached_property
    def coarse(self) -> FramePairs:
        assert self.model.coarse_shape is not None
        return self.fine.coarsened(self.model.coarse_shape, self.workspace)

    def _train_or_reuse(self, remaining: list[tuple[StageName, Stage]], progress: Progress) -> None:
        name = remaining[0][0]
        if self.shelf is None or name == "fine_tuning":
            return self._train_stage(remaining, progress)
        shelved = ShelvedStage(self.shelf, self.run, name, planning.trained_in(name, self.model))
        if not progress.step and (history := shelved.take()):
            note(f"{TITLES[name]}: taken from an earlier run.")
            progress.records += history.records
            # Its time counts, so that the later stages get no more than in that run.
            return self.clock.add(history.seconds)
        self._train_stage(remaining, progress)
        records = tuple(record for record in progress.records if record.stage == name)
        return shelved.put(History(records=records, seconds=self.clock() - records[0].seconds))

    def _train_stage(self, remaining: list[tuple[StageName, Stage]], progress: Progress) -> None:
        (name, stage), recipe = remaining[0], self.run.recipe
        operator = planning.trained_in(name, self.model)
        steps = self.coarse if name == "parent_training" else self.fine
        joint = name == "fine_tuning" and recipe.coupling == "joint"
        if name == "fine_tuning" and self.model.coarse_shape is not None:
            with torch.no_grad():
                steps = self.model.conditioned(
                    steps,
                    self.coarse,
                    self.workspace,
                    target=recipe.coupling == "target",
                    live=joint,
                )
        seed = (self.run.request.seed, progress.stage)
        symmetries = self._symmetries(stage, operator, steps)
        if not progress.step:
            self._schedule(remaining, progress)
        StageRun(
            name,
            stage,
            Sampler(operator, steps, self.training, stage.batch, seed, symmetries, stage.noise),
            Sampler(operator, steps, self.validation, stage.batch, seed=(0,)),
            recipe.selection == "normalized",
            self.model,
            self.folder,
            progress,
            self.clock,
            self.log,
            self.model.parent if joint else None,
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

    def _symmetries(self, stage: Stage, operator: Operator, steps: FramePairs) -> list[Symmetry]:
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
