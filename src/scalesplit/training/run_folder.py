"""A run's folder: what was asked for, the checkpoint, and in the end the model."""

import contextlib
import json
import shutil
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

import filelock
from safetensors import safe_open
from torch import Tensor

from scalesplit.data.provenance import differing_option
from scalesplit.errors import ScaleSplitError
from scalesplit.execution import ranks, storage
from scalesplit.files import staged, user_path
from scalesplit.model.specification import Specification
from scalesplit.training.records import History, Progress, Request, Run

RUN_FILE = "run.json"
HISTORY_FILE = "history.json"
CHECKPOINT_FILE = "checkpoint.safetensors"
REPORT_FILE = "report.html"
# Every page that we write has this in its head.
REPORT_MARK = b"<title>Surrogate report"
TENSORBOARD_FOLDER = "tensorboard"
LOCK_FILE = ".lock"
# A run that replaces or continues a finished one is trained here, so that one stays usable.
SUCCESSOR_FOLDER = ".successor"
# In the order in which they are put in place. The last marks a model as complete.
OWN_FILES = (
    RUN_FILE,
    CHECKPOINT_FILE,
    f"{TENSORBOARD_FOLDER}/events.out.tfevents.*",
    HISTORY_FILE,
    "static-*.safetensors",
    storage.WEIGHTS_FILE,
    storage.SPECIFICATION_FILE,
)


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        if path.exists() and not _is_a_run(path):
            visible = path.is_file() or any(
                not item.name.startswith(".") for item in path.iterdir()
            )
            if visible:
                raise ScaleSplitError(f"{path} exists and is not a run; choose another --out.")

    @property
    def finished(self) -> bool:
        return (self.path / storage.SPECIFICATION_FILE).exists()

    @property
    def successor(self) -> "RunFolder":
        return RunFolder(self.path / SUCCESSOR_FOLDER)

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
        for folder in (self.path, self.successor.path):
            for name in OWN_FILES:
                for leftover in folder.glob(f".{name}.*.partial"):
                    leftover.unlink()

    def existing(
        self, request: Request, overwrite: bool, is_this_data: Callable[[str], bool]
    ) -> tuple[Run | None, bool]:
        """The run to go on with, if there is one, and whether it is finished already."""
        waiting, run = self.successor._run(), self._run()
        if waiting and not _difference(waiting.request, request, is_this_data):
            return waiting, False
        if run is None or overwrite:
            return None, False
        if not (what := _difference(run.request, request, is_this_data)):
            return run, self.finished
        if self.finished and request.minutes and run.minutes and request.minutes > run.minutes:
            as_before = request.model_copy(update={"minutes": run.request.minutes})
            if not _difference(run.request, as_before, is_this_data):
                longer = {"request": request, "minutes": request.minutes, "continues": True}
                # Pretraining would make a Child forget its condition.
                recipe = run.recipe.with_settings(
                    {"pretraining": None} if run.recipe.fine_tuning else {}
                )
                return run.model_copy(update=longer | {"recipe": recipe}), False
        if not self.finished and not (self.path / CHECKPOINT_FILE).exists():
            return None, False
        raise ScaleSplitError(
            f"{self.path} holds {'a finished' if self.finished else 'an unfinished'} run with "
            f"{what}; choose another --out, or pass --overwrite to replace it."
        )

    def begin(self, run: Run, fresh: bool) -> "RunFolder":
        """The folder to train in, which is cleared unless it holds the start of this very run."""
        work = self.successor if self.finished or self.successor._run() == run else self

        def prepare() -> None:
            if fresh or work._run() != run:
                work._remove_own_files()
                storage.write_json(work.path / RUN_FILE, run)

        ranks.once(prepare)
        return work

    def adopt_successor(self) -> None:
        """Put a finished successor in this run's place. Cut short, it can be repeated."""
        successor = self.successor
        if not successor.finished:
            return
        self._remove_own_files(
            keep_logs=storage.read_json(successor.path / RUN_FILE, Run).continues
        )
        for name in OWN_FILES:
            for path in sorted(successor.path.glob(name)):
                with staged(self.path / path.relative_to(successor.path)) as partial:
                    shutil.copyfile(path, partial)
        (successor.path / storage.SPECIFICATION_FILE).unlink()
        shutil.rmtree(successor.path)

    def _run(self) -> Run | None:
        path = self.path / RUN_FILE
        if not path.exists():
            return None
        run = storage.read_json(path, Run)
        if run.request.reading is None and self.finished:
            # A run of format 1 kept its reading options with the model alone.
            model = storage.read_json(self.path / storage.SPECIFICATION_FILE, Specification)
            request = run.request.model_copy(update={"reading": model.provenance.origin})
            return run.model_copy(update={"request": request})
        return run

    def _remove_own_files(self, keep_logs: bool = False) -> None:
        """All but the request, which marks the folder as a run."""
        for name in OWN_FILES[:0:-1]:
            if not (keep_logs and name.startswith(TENSORBOARD_FOLDER)):
                for path in self.path.glob(name):
                    path.unlink()
        if is_our_report(report := self.path / REPORT_FILE):
            report.unlink()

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

    def checkpoint_names(self) -> list[str]:
        with storage.reading(path := self.path / CHECKPOINT_FILE), safe_open(path, "pt") as file:
            return file.keys()

    def restore(
        self, group: str, tensors: dict[str, Tensor], optional: Collection[str] = ()
    ) -> None:
        """Fill `tensors` from the checkpoint, one at a time to spare memory."""
        path = self.path / CHECKPOINT_FILE
        for name, tensor in tensors.items():
            with storage.reading(path), safe_open(path, "pt") as file:
                if name not in optional or f"{group}/{name}" in set(file.keys()):
                    tensor.copy_(file.get_tensor(f"{group}/{name}"))


def is_our_report(path: Path) -> bool:
    with contextlib.suppress(OSError), path.open("rb") as page:
        return REPORT_MARK in page.read(1000)
    return False


def _is_a_run(folder: Path) -> bool:
    """Other tools write files called run.json too."""
    try:
        return {"format_version", "request", "recipe"} <= set(
            json.loads((folder / RUN_FILE).read_bytes())
        )
    except (OSError, ValueError, TypeError):
        return False


def _difference(stored: Request, asked: Request, is_this_data: Callable[[str], bool]) -> str | None:
    """What the stored request has that the new one has not, in words."""
    if stored.reading is not None:
        reading = asked.reading or {}
        if "path" in stored.reading:
            # Format 1 knew no parameters, and named a mask's file in full.
            reading = reading | {name: stored.reading.get(name) for name in ("parameters", "mask")}
        if what := differing_option(stored.reading, reading):
            return what
    if not (
        stored.data_fingerprint == asked.data_fingerprint or is_this_data(stored.data_fingerprint)
    ):
        return "other data"
    same = {"reading": stored.reading, "data_fingerprint": stored.data_fingerprint}
    return stored.difference_from(asked.model_copy(update=same), init="another --init")


def read_history(run: str | Path) -> History:
    """The validation records of a finished run."""
    return storage.read_json(user_path(run) / HISTORY_FILE, History)
