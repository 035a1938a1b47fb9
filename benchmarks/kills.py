"""Kill training at random moments, resume it, and compare the weights with an unbroken run's.

    python -m benchmarks.kills [--kills 50]

The runs are forked from this process, so that kills land in training and not in imports.
"""

import argparse
import multiprocessing
import os
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import torch

import scalesplit
from scalesplit.execution.storage import WEIGHTS_FILE
from scalesplit.progress import console
from scalesplit.training import loop, trainer
from scalesplit.training.run_folder import RunFolder

SETTINGS = {
    "default": {"child.patch": 6, "child.network.width": 8, "parent.network.width": 8},
    "paper": {
        "child.patch": 8,
        "child.network": {"width": 8, "depth": 2, "modes": 3},
        "parent.network": {"width": 8, "depth": 1, "modes": 2},
        "pretraining.steps": 200,
    },
}
COMMON = {"coarse": 6, "parent_training.steps": 200, "fine_tuning.steps": 200, "compile": False}


def train(recipe: str, out: Path) -> None:
    walk = np.random.default_rng(0).normal(size=(12, 4, 12, 12, 12)).cumsum(0) + 10
    fields = scalesplit.Field("pressure"), scalesplit.Field("velocity", 1)
    grid = scalesplit.Grid.uniform((12, 12, 12))
    data = scalesplit.from_arrays(walk, fields=fields, grid=grid, times=np.arange(12.0))
    trainer.train(data, out, recipe=recipe, settings=SETTINGS[recipe] | COMMON, device="cpu")


def sitting(recipe: str, out: Path, seconds: float | None, number: int = signal.SIGKILL) -> bool:
    """Train for at most so long; returns whether the signal was needed."""
    process = multiprocessing.get_context("fork").Process(target=train, args=(recipe, out))
    process.start()
    process.join(seconds)
    if killed := process.is_alive():
        os.kill(process.pid, number)
    process.join()
    if process.exitcode not in (0, -number, 128 + number):
        sys.exit(f"A sitting of {out} failed.")
    return killed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    wanted = parser.parse_args().kills
    torch.set_num_threads(1)
    console.quiet = True
    # Checkpoints as often as they can be written, so that kills land inside writes too.
    loop.SECONDS_BETWEEN_CHECKPOINTS, loop.CHECKPOINT_SHARE = 0, 0.5
    loop.UPDATES_BETWEEN_VALIDATIONS = 30
    generator, landed, runs = random.Random(0), Counter(), 0
    with tempfile.TemporaryDirectory() as name:
        folder, seconds = Path(name), {}
        for recipe in SETTINGS:
            started = time.monotonic()
            train(recipe, folder / recipe)
            seconds[recipe] = time.monotonic() - started
        while landed.total() < wanted:
            recipe, out = list(SETTINGS)[runs % 2], folder / f"broken-{runs}"
            while sitting(
                recipe,
                out,
                generator.uniform(0, seconds[recipe] / 4),
                generator.choice([signal.SIGKILL] * 3 + [signal.SIGTERM]),
            ):
                progress = RunFolder(out).read_progress()
                landed[recipe, f"stage {progress.stage + 1}" if progress else "no checkpoint"] += 1
            if (out / WEIGHTS_FILE).read_bytes() != (folder / recipe / WEIGHTS_FILE).read_bytes():
                sys.exit(f"Run {runs} of {recipe} ended with other weights.")
            runs += 1
    print(f"{landed.total()} kills in {runs} runs; all ended with the unbroken run's bytes.")
    for (recipe, stage), count in sorted(landed.items()):
        print(f"  {recipe}, {stage}: {count}")


if __name__ == "__main__":
    main()
