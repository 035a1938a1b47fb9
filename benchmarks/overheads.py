"""The shares of training time that go to reading patches from disk and to validation.

    python -m benchmarks.overheads DATA [--minutes 2] [--memory 1GiB]

Give a `--memory` that the frames do not fit into, so that every patch comes from the file. The file
is dropped from the page cache first.
"""

import argparse
import functools
import os
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import scalesplit
from scalesplit.execution.stores import StoredFrames
from scalesplit.training import loop

seconds: Counter[str] = Counter()


def timed(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def wrapper(*arguments: Any) -> Any:
        started = time.perf_counter()
        result = function(*arguments)
        seconds[name] += time.perf_counter() - started
        return result

    return wrapper


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--minutes", type=float, default=2)
    parser.add_argument("--memory", default="1GiB")
    arguments = parser.parse_args()
    stage = timed("stages", loop.StageRun.run)

    def cold_stage(run: loop.StageRun) -> None:
        with arguments.data.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        stage(run)

    loop.StageRun.run, loop.validate = cold_stage, timed("validation", loop.validate)
    StoredFrames.cut = timed("reading", StoredFrames.cut)
    with tempfile.TemporaryDirectory() as folder:
        data = scalesplit.open_dataset(arguments.data)
        scalesplit.train(data, folder, minutes=arguments.minutes, memory=arguments.memory)
    for name in ("reading", "validation"):
        print(f"{name}: {seconds[name] / seconds['stages']:.1%} of {seconds['stages']:.0f} s")


if __name__ == "__main__":
    main()
