"""Training a planned run's stages one after another."""

import copy
import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch

from scalesplit.data import splits
from scalesplit.data.dataset import Dataset
from scalesplit.execution import ranks, storage
from scalesplit.execution.pairs import FramePairs
from scalesplit.execution.stores import stored_static
from scalesplit.execution.surrogate import Surrogate
from scalesplit.execution.workspace import Workspace
from scalesplit.grid.regions import blocks
from scalesplit.grid.symmetry import IDENTITY, Symmetry, grid_symmetries
from scalesplit.memory import MIB
from scalesplit.model.executor import SUM_BLOCK
from scalesplit.model.frames import Frames, UniformFrames
from scalesplit.model.operator import Operator
from scalesplit.progress import note
from scalesplit.training import statistics
from scalesplit.training.augmentation import declared_symmetries, shown_symmetries
from scalesplit.training.closure.fitting import fit_closure
from scalesplit.training.extents import Extent, extents_of
from scalesplit.training.loop import TITLES, StageRun
from scalesplit.training.recipes import planning
from scalesplit.training.recipes.recipe import Stage, StageName
from scalesplit.training.records import Clock, History, Progress, Record, Run
from scalesplit.training.run_folder import CHECKPOINT_FILE, HISTORY_FILE, RunFolder, read_history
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

    def complete(self, finished_run: Path | None = None) -> None:
        """Train what is left; with a `finished_run`, go on from its weights and its clock."""
        stages = list(self.run.recipe.stages.items())
        self.extents = extents_of(self.model, self.data, self.split, self.workspace)
        if (progress := self.folder.read_progress()) is not None:
            note(f"Resuming after {progress.seconds / 60:.1f} minutes of training.")
            self.clock.add(progress.seconds)
            # A checkpoint of format 1 lacks the training frames' range, and the fit supplies it.
            if "model/envelope" not in self.folder.checkpoint_names():
                self._fit()
            self.folder.restore("model", self.model.state_dict(), optional={"envelope"})
        elif finished_run is not None:
            history = read_history(finished_run)
            note(f"Going on after {history.seconds / 60:.1f} minutes of training.")
            self.clock.add(history.seconds)
            earlier = storage.load(finished_run, device="cpu")
            self.model.load_state_dict(earlier.state_dict())
            progress = Progress(records=list(history.records), inherited=len(history.records))
        else:
            progress = Progress()
            self._fit()
        while progress.stage < len(stages):
            self._train_or_reuse(stages[progress.stage :], progress)
            progress = Progress(
                seconds=self.clock(),
                stage=progress.stage + 1,
                records=progress.records,
                inherited=progress.inherited,
            )
            if progress.stage < len(stages) or self.model.closure is not None:
                self.folder.save_checkpoint(progress, {"model": self.model.state_dict()})
        if self.model.closure is not None:
            self._fit_closure()
        history = History(records=tuple(progress.records), seconds=self.clock())
        ranks.once(lambda: self._finish(history))

    def _fit(self) -> None:
        model = self.model
        for operator in model.operators:
            groups = [
                (extent.pairs, extent.coarse if operator is model.parent else extent.fine)
                for extent in self.extents
            ]
            levels = statistics.fit_normalization(operator, groups)
        if model.child is None:
            # The range is that of the fine frames, which a spare operator measures.
            fine = [(extent.pairs, extent.fine) for extent in self.extents]
            levels = statistics.fit_normalization(copy.deepcopy(model.operators[0]), fine)
        model.envelope.copy_(statistics.envelope(levels))
        if model.bulk is not None:
            conserved = statistics.conserved_means(levels, model.problem.dtype)
            for channel, held in model.constraints.means.items():
                conserved[model.channels.index(channel)] = held
            model.bulk.steady.copy_(conserved.view_as(model.bulk.steady))

    def _fit_closure(self) -> None:
        recipe, pairs = self.run.recipe, len(self.split.train)
        deadline = self.clock() + self._seconds_left()
        extent = max(self.extents, key=lambda extent: len(extent.pairs))
        fit_closure(
            extent, recipe.closure_length(pairs), deadline, self.clock, self.run.request.seed
        )

    def _seconds_left(self) -> float:
        if self.run.minutes is None:
            return math.inf
        size = 4 * sum(map(planning.parameter_count, self.model.operators))
        total = 60 * self.run.minutes
        return total - self.clock() - min(CLOSING_SECONDS, total / 4) - size / WRITE_SPEED

    def _finish(self, history: History) -> None:
        storage.write_json(self.folder.path / HISTORY_FILE, history)
        storage.save(self.model, self.folder.path, self._shared_static())
        (self.folder.path / CHECKPOINT_FILE).unlink(missing_ok=True)

    def _train_or_reuse(self, remaining: list[tuple[StageName, Stage]], progress: Progress) -> None:
        name = remaining[0][0]
        if self.shelf is None or name == "fine_tuning" or progress.inherited:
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
        joint = name == "fine_tuning" and recipe.coupling == "joint"
        seed = (self.run.request.seed, progress.stage, *filter(None, [progress.inherited]))
        training, validation, draws = [], [], stage.loss == "crps"
        for extent in self.extents:
            operator, pairs = planning.trained_in(name, extent.model), self._pairs(name, extent)
            if extent.training.size:
                symmetries = self._symmetries(stage, operator)
                own = extent.training, stage.batch, seed, symmetries, stage.noise
                training.append(Sampler(operator, pairs, *own, draws=draws))
            if extent.validation.size:
                validation.append(
                    Sampler(operator, pairs, extent.validation, stage.batch, (0,), draws=draws)
                )
        if not progress.step:
            self._schedule(remaining, progress)
        StageRun(
            name,
            stage,
            training,
            validation,
            stage.update_count(len(self.split.train)),
            recipe.selection == "normalized",
            self.model,
            self.folder,
            progress,
            self.clock,
            self.log,
            self.model.parent if joint else None,
        ).run()

    @torch.no_grad()
    def _pairs(self, name: StageName, extent: Extent) -> FramePairs:
        """What a stage learns from; in fine-tuning, with the Parent's forecasts too."""
        if name == "parent_training":
            return self._undrawn(extent.coarse)
        if name == "pretraining" or self.model.coarse_shape is None:
            return self._undrawn(extent.fine)
        coupling, coarse = self.run.recipe.coupling, self._undrawn(extent.coarse)
        future = coarse.target if coupling == "target" else None
        condition = extent.model.conditions(
            coarse.inputs, self.workspace, future, live=coupling == "joint"
        )
        return self._undrawn(extent.fine).with_input("condition", condition)

    def _undrawn(self, pairs: FramePairs) -> FramePairs:
        """With zero noise, which gives the best estimate."""
        if not (channels := self.run.recipe.noise_channels):
            return pairs
        return pairs.with_input(
            "noise", UniformFrames(torch.zeros(len(pairs), channels), pairs.state.grid)
        )

    def _schedule(self, remaining: list[tuple[StageName, Stage]], progress: Progress) -> None:
        """Give the stage its share of the time that is left, and decide whether to compile it."""
        stage = remaining[0][1]
        updates = stage.update_count(len(self.split.train)) or math.inf
        seconds = math.inf
        if self.run.minutes is not None:
            shares = sum(later.share for _, later in remaining) + self.run.recipe.closing_share
            seconds = self._seconds_left() * stage.share / shares
            progress.schedule_end = self.clock() + seconds
        wanted = self.run.recipe.compile
        if wanted is None:
            wanted = seconds >= COMPILE_SECONDS and updates >= COMPILE_UPDATES
        progress.compiled = wanted

    def _symmetries(self, stage: Stage, operator: Operator) -> list[Symmetry]:
        if stage.symmetries is None:
            return [IDENTITY]
        group = declared_symmetries(self.run.recipe.symmetries, self.data)
        if group is None:
            # Buildings and other static inputs pin the flow to one orientation.
            if self.data.static_channels:
                return [IDENTITY]
            group = self.shown if stage.symmetries == "data" else {*grid_symmetries(operator.grid)}
        return [each for each in grid_symmetries(operator.grid, mirror_walls=True) if each in group]

    @functools.cached_property
    def shown(self) -> set[Symmetry]:
        return shown_symmetries(self.data, self.extents)

    def _shared_static(self) -> Frames | None:
        """The static inputs, if every trajectory has the same."""
        static = stored_static(self.data, range(self.data.trajectory_count))
        if static is None or len({part.shape for part in self.data.parts}) > 1:
            return None
        same = all(
            torch.equal(static.read(0, region), static.read(row, region))
            for row in range(1, static.count)
            for region in blocks(static.grid.shape, 8 * SUM_BLOCK)
        )
        return static if same else None
