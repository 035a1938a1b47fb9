"""A run's folder: what was asked for, the checkpoint, and in the end the model."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from time import monotonic
from typing import Any

import filelock
from pydantic import BaseModel
from safetensors import safe_open
from torch import Tensor

from scalesplit.errors import ScaleSplitError
from scalesplit.execution import ranks, storage
from scalesplit.settings import Settings
from scalesplit.training.recipes.recipe import Recipe, StageName

RUN_FILE = "run.json"
HISTORY_FILE = "history.json"
CHECKPOINT_FILE = "checkpoint.safetensors"
REPORT_FILE = "report.html"
TENSORBOARD_FOLDER = "tensorboard"
LOCK_FILE = ".lock"
# The model's marker goes first, so that an interrupted clean-up leaves no finished run.
OWN_FILES = (
    storage.SPECIFICATION_FILE,
    storage.WEIGHTS_FILE,
    "static-*.safetensors",
    HISTORY_FILE,
    REPORT_FILE,
    CHECKPOINT_FILE,
    f"{TENSORBOARD_FOLDER}/events.out.tfevents.*",
    RUN_FILE,
)


class Request(Settings):
    """The command that started a run. Only the same one resumes it."""

    recipe: str
    settings: dict[str, Any]
    minutes: float | None
    seed: int
    data_fingerprint: str
    # A digest of the weights that it started from.
    init: str | None = None


class Run(Settings):
    request: Request
    recipe: Recipe
    minutes: float | None


class Record(Settings):
    """One validation. Both errors are mean squares on the same patches, in the recipe's units."""

    stage: StageName
    step: int
    seconds: float
    loss: float | None
    validation: float
    persistence: float


class History(Settings):
    records: tuple[Record, ...]
    seconds: float


class Progress(BaseModel):
    """Where a run stands. Times are seconds of the run's own clock, which resumes carry on."""

    seconds: float = 0.0
    stage: int = 0
    step: int = 0
    # The stretch of the clock over which the stage's schedule runs.
    schedule_start: float = 0.0
    schedule_end: float | None = None
    compiled: bool = False
    records: list[Record] = []


class Clock:
    """Reads the same on every rank, so that they all take the same turns."""

    def __init__(self) -> None:
        self.origin = monotonic()

    def __call__(self) -> float:
        return ranks.least(monotonic() - self.origin)

    def add(self, seconds: float) -> None:
        self.origin -= seconds


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        if path.exists() and not (path / RUN_FILE).exists():
            visible = path.is_file() or any(
                not item.name.startswith(".") for item in path.iterdir()
            )
            if visible:
                raise ScaleSplitError(f"{path} exists and is not a run; choose another --out.")

    @property
    def finished(self) -> bool:
        return (self.path / storage.SPECIFICATION_FILE).exists()

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        lock = filelock.FileLock(self.path / LOCK_FILE, blocking=False)
        try:
            ranks.once(lambda: self._take(lock))
            yield
        finally:
            lock.release()

    def _take(self, lock: filelock.BaseFileLock) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise ScaleSplitError(f"Another command is training in {self.path}.") from None
        for name in OWN_FILES:
            for leftover in self.path.glob(f".{name}.*.partial"):
                leftover.unlink()

    def existing(self, request: Request) -> Run | None:
        """The run that this request began, if the folder holds one."""
        if not (self.path / RUN_FILE).exists():
            return None
        run = storage.read_json(self.path / RUN_FILE, Run)
        what = run.request.difference_from(
            request, data_fingerprint="other data", init="another --init"
        )
        if what is None:
            return run
        if not self.finished and not (self.path / CHECKPOINT_FILE).exists():
            return None
        raise ScaleSplitError(
            f"{self.path} holds {'a finished' if self.finished else 'an unfinished'} run with "
            f"{what}; choose another --out, or pass --overwrite to replace it."
        )

    def begin(self, run: Run) -> None:
        for name in OWN_FILES[:-1]:
            for path in self.path.glob(name):
                path.unlink()
        storage.write_json(self.path / RUN_FILE, run)

    def save_checkpoint(self, progress: Progress, groups: dict[str, dict[str, Tensor]]) -> None:
        tensors = {
            f"{group}/{name}": value
            for group, members in groups.items()
            for name, value in members.items()
        }
        path, text = self.path / CHECKPOINT_FILE, progress.model_dump_json()
        ranks.once(lambda: storage.write_tensors(path, tensors, progress=text))

    def read_progress(self) -> Progress | None:
        path = self.path / CHECKPOINT_FILE
        if not path.exists():
            return None
        with storage.reading(path), safe_open(path, "pt") as file:
            return Progress.model_validate_json(file.metadata()["progress"])

    def restore(self, group: str, tensors: dict[str, Tensor]) -> None:
        """Fill `tensors` from the checkpoint, one at a time to spare memory."""
        path = self.path / CHECKPOINT_FILE
        for name, tensor in tensors.items():
            with storage.reading(path), safe_open(path, "pt") as file:
                tensor.copy_(file.get_tensor(f"{group}/{name}"))


def read_history(run: str | Path) -> History:
    """The validation records of a finished run."""
    return storage.read_json(Path(run) / HISTORY_FILE, History)
