"""The time, memory and size of a report, apart from the model's own cost, for docs/report.md.

python benchmarks/report.py --size 64
python benchmarks/report.py --size 256 --frames 2 --long-steps 2 --memory 1GiB

The model is tiny and untrained. The flow is white noise, which makes the largest page.
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import typer

from scalesplit import Field, Grid
from scalesplit.data.writers.series import create_series
from scalesplit.execution.storage import save
from scalesplit.execution.surrogate import Surrogate
from scalesplit.grid.regions import blocks, extent
from scalesplit.memory import GIB
from scalesplit.model.specification import Architecture, Problem, Specification

FIELDS = (Field("pressure"), Field("velocity", 1))
NETWORK = {"kind": "fourier", "width": 4, "depth": 1, "modes": 2}


def main(size: int = 64, frames: int = 16, long_steps: int = 45, memory: str = "8GiB") -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_noise(folder / "noise.h5", grid := Grid.uniform(size), frames)
        save_model(folder, Problem(grid=grid, fields=FIELDS))
        command = [sys.executable, "-m", "scalesplit", "report", folder, folder / "noise.h5"]
        options = ["--long-steps", str(long_steps), "--memory", memory, "--device", "cpu"]
        start = time.perf_counter()
        subprocess.run([*command, *options], check=True)
        seconds, usage = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
        print(
            f"{seconds:.0f} s, {usage.ru_utime + usage.ru_stime:.0f} s of CPU, a peak of "
            f"{usage.ru_maxrss * 1024 / GIB:.2f} GiB, and a page of "
            f"{(folder / 'report.html').stat().st_size / 1e6:.1f} MB"
        )


def write_noise(path: Path, grid: Grid, frames: int) -> None:
    random = np.random.default_rng(0)
    with create_series(path, grid=grid, fields=FIELDS, times=[np.arange(frames)]) as series:
        for frame in range(frames):
            for region in blocks(grid.shape, 64**3):
                values = random.standard_normal((4, *extent(region)), np.float32)
                series.write(values, frame, region=region)


def save_model(folder: Path, problem: Problem) -> None:
    child = {"network": NETWORK, "patch": 16, "overlap": 0}
    architecture = Architecture(coarse=16, parent={"network": NETWORK}, child=child)
    model = Surrogate(Specification(problem=problem, architecture=architecture))
    for operator in model.operators:
        operator.normalization.peak.fill_(1e3)
    save(model, folder)


if __name__ == "__main__":
    typer.run(main)
