"""The cost of reading OpenFOAM cases of about a million cells, beside that of .npy.

PYTHONPATH=tests python benchmarks/openfoam.py [SIZE]

It needs OpenFOAM, and exits with 1 if a patch costs more than twice what it does from .npy, or
if `inspect` takes more than the least --memory that it accepts.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from foam_cases import decompose, keep_only_processors, make_case, run, snap_to_sphere

from scalesplit import open_dataset
from scalesplit.data.dataset import Dataset

PATCHES = (16, 32)
FRAMES = 4
FIELDS = {"U": "C", "p": "Cx", "nut": "Cz"}


def make_cases(folder: Path, size: int) -> Iterator[tuple[str, Path, dict]]:
    shape = (size, size, size // 2)
    building = (size / 4, size / 4, -1), (size / 2, size / 2, size / 4)
    for form in "ascii", "binary":
        case = make_case(folder / form, shape, shape, buildings=[building], writeFormat=form)
        yield f"rectilinear, {form}", add_frames(case), {}
    decompose(case, (2, 2, 2), "-time", "1:")
    keep_only_processors(case)
    yield "rectilinear, 8 processors", case, {}
    case = make_case(folder / "snappy", shape, shape, buildings=(), writeFormat="binary")
    snap_to_sphere(case, (size / 2, size / 2, 0), size / 4)
    yield "snappyHexMesh", add_frames(case), {"spacing": 1}


def add_frames(case: Path) -> Path:
    """The cells' positions stand in for a flow, which would take minutes to solve."""
    run(case, "postProcess", "-func", "writeCellCentres")
    for frame in range(1, FRAMES + 1):
        (case / str(frame)).mkdir()
        for name, positions in FIELDS.items():
            shutil.copy(case / "0" / positions, case / str(frame) / name)
    return case


def patch_seconds(datasets: list[Dataset], side: int) -> np.ndarray:
    """The same patches from each dataset, in turns, so that a busy machine slows all alike."""
    random, seconds = np.random.default_rng(0), np.zeros((15, len(datasets)))
    for turn in seconds:
        corners = random.integers(0, np.subtract(datasets[0].shape, side - 1), (20, 3)).tolist()
        for index, data in enumerate(datasets):
            start = time.process_time()
            for number, corner in enumerate(corners):
                x, y, z = (slice(first, first + side) for first in corner)
                data.read(number % FRAMES, (x, y, z))
            turn[index] = (time.process_time() - start) / len(corners)
    return np.median(seconds, axis=0)


def least_memory(case: Path, options: dict) -> tuple[int, float]:
    """The least --memory that `inspect` accepts, in steps of 50 MiB, and its peak with that."""
    flags = [f"--{key}={value}" for key, value in options.items()]
    # A child inherits the peak of a large parent, so a small process stands between them.
    watch = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)"
    )
    program = Path(sys.executable).with_name("scalesplit")
    for limit in range(200, 100_000, 50):
        command = [program, "inspect", case, *flags, f"--memory={limit}MiB"]
        done = subprocess.run(
            [sys.executable, "-c", watch, *map(os.fspath, command)], capture_output=True, text=True
        )
        if "--memory allows" not in done.stderr:
            break
    return limit, float(done.stdout)


def main(size: int) -> bool:
    met = True
    with tempfile.TemporaryDirectory() as folder:
        for label, case, options in make_cases(Path(folder), size):
            options["fields"] = ",".join(FIELDS)
            start = time.process_time()
            data = open_dataset(case, **options)
            opening = time.process_time() - start
            np.save(plain := Path(folder, "a.npy"), [data.frame(n) for n in range(FRAMES)])
            rival = open_dataset(plain, axes="tcxyz", channels="u,v,w,p,nut", periodic="none")
            line = f"{label:<26} opens in {opening:4.1f} s"
            for side in PATCHES:
                ours, theirs = patch_seconds([data, rival], side)
                line += f"; {side}³ patch {1e3 * ours:.2f} ms, {ours / theirs:.2f} × .npy"
                met &= ours <= 2 * theirs
            limit, peak = least_memory(case, options)
            print(f"{line}; peak {peak:.0f} of --memory {limit} MiB", flush=True)
            met &= peak <= limit
    return met


if __name__ == "__main__":
    sys.exit(not main(int(sys.argv[1]) if sys.argv[1:] else 128))
