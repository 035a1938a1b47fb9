"""The training loop that every stage of every recipe runs."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from scalesplit.errors import ScaleSplitError
from scalesplit.execution import ranks
from scalesplit.execution.surrogate import Surrogate
from scalesplit.hardware import can_compile
from scalesplit.model.operator import Operator
from scalesplit.progress import note, progress_bar
from scalesplit.training.interruption import Interruption
from scalesplit.training.losses import crps
from scalesplit.training.optimizers.optimizer import Optimizer
from scalesplit.training.recipes.recipe import Stage, StageName
from scalesplit.training.records import Clock, Progress, Record
from scalesplit.training.run_folder import RunFolder
from scalesplit.training.sampler import Sampler, sampler_for
from scalesplit.training.threads import ThreadTuner, restored_threads
from scalesplit.training.update import Update

TITLES = {
    "parent_training": "Parent",
    "pretraining": "Child pretraining",
    "fine_tuning": "Child with its condition",
}
# A validation costs about as much as half its batches in updates, so under 5% at this spacing.
VALIDATION_BATCHES = 16
UPDATES_BETWEEN_VALIDATIONS = 200
MOST_VALIDATIONS = 40
SECONDS_BETWEEN_CHECKPOINTS = 30.0
# Checkpoints of large models are spaced to take no more than this share of the time.
CHECKPOINT_SHARE = 0.02
WARM_UP = 0.03


def learning_rate(stage: Stage, fraction: float) -> float:
    if stage.schedule == "cosine":
        return stage.learning_rate * (1 + math.cos(math.pi * fraction)) / 2
    return stage.learning_rate * min(0.05 + fraction / WARM_UP, 1) * (1 - fraction)


@torch.no_grad()
def validate(samplers: Sequence[Sampler], batches: int, normalized: bool) -> tuple[float, float]:
    """The operator's and persistence's mean squared error, or CRPS, on the same patches always."""
    errors = torch.zeros(2, dtype=torch.float64, device=samplers[0].operator.device)
    for number in range(batches):
        sampler = sampler_for(samplers, number)
        operator = sampler.operator
        inputs, following = sampler.draw(number)
        core = operator.core(inputs)
        error = torch.stack([operator.decode(operator(inputs), core), core["state"]]) - following
        if (fluid := operator.fluid(core)) is not None:
            error = torch.where(fluid, error, 0)
        error = operator.normalization.state.scaled(error) if normalized else error
        score = crps(error.double()) if sampler.draws else error.double().square()
        errors += score.flatten(1).mean(1) * (sampler.weight / batches)
    ranks.add_up(errors)
    return errors[0].item(), errors[1].item()


@dataclass
class StageRun:
    """Trains one operator from where `progress` stands, and leaves it at its best weights."""

    name: StageName
    stage: Stage
    # A sampler for each extent. Their operators share one set of weights.
    training: Sequence[Sampler]
    validation: Sequence[Sampler]
    update_count: int | None
    normalized_selection: bool
    model: Surrogate
    folder: RunFolder
    progress: Progress
    clock: Clock
    log: Callable[[Record], None]
    # A Parent that learns through the operator's loss.
    partner: Operator | None = None

    def __post_init__(self) -> None:
        self.operator = self.training[0].operator
        self.title = TITLES[self.name] if self.model.coarse_shape else "Network"
        self.network: nn.Module = self.operator.network
        if self.partner is not None:
            self.network = nn.ModuleList([self.network, self.partner.network])
        self.optimizer = Optimizer(self.network, self.stage, early=self.partner is None)
        self.weights = self.network.state_dict()
        self.best = {name: value.to("cpu", copy=True) for name, value in self.weights.items()}
        self.losses = torch.zeros((), device=self.operator.device)
        self.loss_count = 0
        self.next_checkpoint = self.clock() + SECONDS_BETWEEN_CHECKPOINTS
        if self.progress.step:
            # Format 1 kept no Adam moments of long matrices; they then start anew.
            adam = {
                f"{key}.{name}" for name in self.optimizer.adam_names for key in ("mean", "square")
            }
            self.folder.restore("optimizer", self.optimizer.state, optional=adam)
            self.folder.restore("best", self.best)

    def run(self) -> None:
        progress = self.progress
        compiled = progress.compiled and can_compile(self.operator.device.type)
        updates = {
            sampler.operator: Update(sampler.operator, self.optimizer, compiled, sampler.weight)
            for sampler in self.training
        }
        self.network.train()
        if not progress.step:
            started = self.clock()
            self._validate()
            if progress.schedule_end is not None:
                # The last validation must fit in too.
                progress.schedule_end -= self.clock() - started
        # A run with fixed updates must be repeatable, and so keeps its threads.
        tunes = self.update_count is None and self.operator.device.type == "cpu"
        tuner = ThreadTuner()
        with (
            restored_threads(),
            Interruption() as interruption,
            self.optimizer,
            progress_bar(self.title) as show,
            torch.enable_grad(),
        ):
            while (fraction := self._fraction()) < 1:
                if self._validation_due(fraction):
                    self._validate()
                if tunes:
                    tuner.tick()
                sampler = sampler_for(self.training, progress.step)
                example, rate = sampler.draw(progress.step), learning_rate(self.stage, fraction)
                self.losses += updates[sampler.operator](example, rate)
                self.loss_count += 1
                progress.step += 1
                self.optimizer.maintain(progress.step)
                if progress.step == 1:
                    # The first update holds the compilation, which must not use up the warm-up.
                    progress.schedule_start = self.clock()
                show(fraction)
                interrupted = not ranks.least(interruption.received is None)
                if interrupted or self.clock() > self.next_checkpoint:
                    self._checkpoint()
                if interrupted:
                    note(f"Saved. Repeat the command to resume {self.folder.path}.")
                    interruption.stop()
        self._validate()
        self.network.load_state_dict(self.best)
        self.network.eval()
        best = min(self._records(), key=lambda record: record.validation)
        note(
            f"{self.title}: {progress.step:,} updates; validation error "
            f"{best.validation / (best.persistence or math.inf):.3g} of persistence's."
        )

    def _fraction(self) -> float:
        """How far along the schedule is, by updates or by time, whichever is further."""
        progress = self.progress
        fraction = progress.step / self.update_count if self.update_count else 0.0
        if progress.schedule_end is None or not progress.step:
            return fraction
        length = progress.schedule_end - progress.schedule_start
        return max(fraction, (self.clock() - progress.schedule_start) / length if length > 0 else 1)

    def _records(self) -> list[Record]:
        own = self.progress.records[self.progress.inherited :]
        return [record for record in own if record.stage == self.name]

    @property
    def _earlier_updates(self) -> int:
        """Those of the finished run that this one continues, from which the records count on."""
        earlier = self.progress.records[: self.progress.inherited]
        return max((record.step for record in earlier if record.stage == self.name), default=0)

    def _validation_due(self, fraction: float) -> bool:
        records = self._records()
        return (
            self._earlier_updates + self.progress.step
            >= records[-1].step + UPDATES_BETWEEN_VALIDATIONS
            and fraction >= len(records) / MOST_VALIDATIONS
        )

    def _validate(self) -> None:
        ranks.add_up(self.losses)
        self._require_finite(self.losses)
        batches = VALIDATION_BATCHES
        if self.operator.patch == self.operator.grid.shape:
            pairs = sum(len(sampler.indices) for sampler in self.validation)
            batches = min(batches, math.ceil(pairs / self.stage.batch))
        self.network.eval()
        error, persistence = validate(self.validation, batches, self.normalized_selection)
        self.network.train()
        self._require_finite(torch.tensor(error, dtype=torch.float64))
        if all(error < record.validation for record in self._records()):
            for name, value in self.weights.items():
                self.best[name].copy_(value)
        self.progress.records.append(
            Record(
                stage=self.name,
                step=self._earlier_updates + self.progress.step,
                seconds=self.clock(),
                loss=self.losses.item() / self.loss_count if self.loss_count else None,
                validation=error,
                persistence=persistence,
            )
        )
        self.log(self.progress.records[-1])
        self.losses.zero_()
        self.loss_count = 0

    def _require_finite(self, value: Tensor) -> None:
        if not value.isfinite().all():
            raise ScaleSplitError(
                f"{self.title}: the loss became NaN or infinite by update "
                f"{self.progress.step}. The last checkpoint is intact; start a run with a lower "
                f"--set {self.name}.learning_rate than {self.stage.learning_rate:g}."
            )

    def _checkpoint(self) -> None:
        self._require_finite(self.losses + sum(value.sum() for value in self.weights.values()))
        self.progress.seconds = started = self.clock()
        self.folder.save_checkpoint(
            self.progress,
            {
                "model": self.model.state_dict(),
                "optimizer": self.optimizer.state,
                "best": self.best,
            },
        )
        pause = max(SECONDS_BETWEEN_CHECKPOINTS, (self.clock() - started) / CHECKPOINT_SHARE)
        self.next_checkpoint = self.clock() + pause
