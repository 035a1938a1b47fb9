"""The CPU time that statistics add to a step, for docs/statistics.md.

python benchmarks/statistics_cost.py --size 64
"""

import time

import numpy as np
import typer

import scalesplit
from scalesplit import Field, Grid


def main(size: int = 64, frames: int = 40) -> None:
    values = np.random.default_rng(0).standard_normal((frames, 4, size, size, size), np.float32)
    fields = Field("pressure"), Field("velocity", 1)
    for periodic in ("xyz", "xy"):
        grid = Grid.uniform(size, periodic=periodic)
        data = scalesplit.from_arrays(values, fields=fields, grid=grid, mask="none")
        scalesplit.statistics(data, steps=1)
        for every in (1, 7):
            began = time.process_time()
            scalesplit.statistics(data, every=every)
            seconds = (time.process_time() - began) / frames
            print(f"periodic along {periodic}, --every {every}: {1000 * seconds:.1f} ms a frame")


if __name__ == "__main__":
    typer.run(main)
