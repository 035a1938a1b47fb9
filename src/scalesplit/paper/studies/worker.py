"""Running a row in a process of its own, so that no failure or leak reaches the others."""

import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import torch

from scalesplit.data.opening import open_dataset
from scalesplit.errors import MemoryLimitError
from scalesplit.execution import storage
from scalesplit.paper.studies.measuring import Job, measure
from scalesplit.paper.studies.rows import Result


def result_path(folder: Path, name: str) -> Path:
    return folder / "rows" / f"{name}.json"


def run_apart(job: Job) -> None:
    """Leaves the row's result in its file, unless the study is interrupted."""
    path = result_path(job.folder, job.row.name)
    path.unlink(missing_ok=True)
    command = [sys.executable, "-P", "-m", __name__, job.model_dump_json()]
    # In a session of its own it gets no Ctrl-C, and so exactly one request to stop.
    process = subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)
    try:
        process.wait()
    finally:
        process.communicate()
    if process.returncode in (-signal.SIGTERM, 128 + signal.SIGTERM):
        raise SystemExit(128 + signal.SIGTERM)
    if not path.exists():
        note = f"its process ended with status {process.returncode}; -9 often means no memory"
        storage.write_json(path, Result.of(job.row, "failed", note=note))


def run_here(job: Job) -> None:
    try:
        result = measure(job, open_dataset(**job.origin))
    except (MemoryLimitError, MemoryError, torch.OutOfMemoryError) as error:
        result = Result.of(job.row, "does not fit", note=_first_line(error))
    except Exception as error:
        result = Result.of(job.row, "failed", note=_first_line(error))
    storage.write_json(result_path(job.folder, job.row.name), result)


def _first_line(error: BaseException) -> str:
    return str(error).partition("\n")[0] or type(error).__name__


def _stop_with_study() -> None:
    """The study holds our input open, so that closes however the study ends."""
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    threading.Thread(target=_stop_with_study, daemon=True).start()
    run_here(Job.model_validate_json(sys.argv[1]))
