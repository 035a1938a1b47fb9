"""Peak memory and time of train, evaluate and predict at 64³, 256³ and 512³, under --memory.

    python -m benchmarks.sizes FOLDER [--sizes 64 256 512] [--memory 2GiB] [--set KEY=VALUE ...]

The data are six frames of drifting waves, four channels; at 512³ they take 12 GiB in FOLDER, and
the commands up to 8 GiB more. Each command is a process of its own, timed from start to end.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from scalesplit import Field, Grid
from scalesplit.data.writers.series import create_series
from scalesplit.grid.regions import blocks
from scalesplit.memory import GIB

FRAMES, TILE = 6, 64


def write_waves(path: Path, size: int) -> None:
    generator = np.random.default_rng(0)
    wavenumbers = np.stack(np.meshgrid(*[np.fft.fftfreq(TILE)] * 3, indexing="ij"))
    spectrum = np.fft.fftn(generator.normal(size=(4, TILE, TILE, TILE)), axes=(1, 2, 3))
    spectrum *= np.exp(-40 * np.square(wavenumbers).sum(0))
    fields = Field("pressure"), Field("velocity", 1)
    grid = Grid.uniform((size, size, size))
    with create_series(path, grid=grid, fields=fields, times=[np.arange(FRAMES)]) as series:
        for frame in range(FRAMES):
            moved = spectrum * np.exp(-1j * np.pi * frame * wavenumbers[0])
            tile = np.fft.ifftn(moved, axes=(1, 2, 3)).real.astype(np.float32)
            for region in blocks(grid.shape, TILE**3):
                series.write(tile, frame, region=region)


def measure(*arguments: object) -> tuple[float, float]:
    """A Python process's seconds and peak resident GiB, on Linux."""
    started = time.monotonic()
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{arguments} failed.")
    return time.monotonic() - started, usage.ru_maxrss * 1024 / GIB


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sizes", type=int, nargs="*", default=[64, 256, 512])
    parser.add_argument("--memory", default="2GiB")
    parser.add_argument("--set", action="append", default=[])
    arguments = parser.parse_args()
    settings = ["parent_training.steps=50", "fine_tuning.steps=200", *arguments.set]
    assignments = [part for setting in settings for part in ("--set", setting)]
    _, idle = measure("-c", "import scalesplit.training.trainer")
    print(f"An idle process takes {idle:.2f} GiB.")
    print("| size | command | peak GiB | seconds | µs a cell |\n" + "|---" * 5 + "|")
    for size in arguments.sizes:
        data, run, out = (arguments.folder / f"{size}{end}" for end in (".h5", "-run", "-out.h5"))
        if not data.exists():
            write_waves(data, size)
        for command in (
            ["train", data, "--out", run, "--overwrite", *assignments],
            ["evaluate", run],
            ["predict", run, data, "--out", out, "--steps", 1, "--overwrite"],
        ):
            seconds, peak = measure("-m", "scalesplit", *command, "--memory", arguments.memory)
            cells = f"{peak:.2f} | {seconds:.0f} | {1e6 * seconds / size**3:.2f}"
            print(f"| {size}³ | {command[0]} | {cells} |", flush=True)
        out.unlink()


if __name__ == "__main__":
    main()
