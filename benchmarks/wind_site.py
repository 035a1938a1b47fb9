"""The time and memory of `scalesplit wind` on a 500 m site, for docs/wind-site.md.

python benchmarks/wind_site.py
python benchmarks/wind_site.py --before

The site is an STL file of 64 turned blocks and towers, and the weather is an EPW file of one year.
The target is 15 s and 2 GiB on two cores, for 16 directions and every output.
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas
import trimesh
import typer

from scalesplit.memory import GIB


def main(
    width: float = 500,
    tallest: float = 100,
    before: Annotated[bool, typer.Option(help="Also compute the site without its tower.")] = False,
    keep: Annotated[Path | None, typer.Option(help="Work in this folder, and keep it.")] = None,
) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = keep or Path(name)
        folder.mkdir(parents=True, exist_ok=True)
        blocks = district(width, tallest)
        trimesh.util.concatenate(blocks).export(folder / "design.stl")
        trimesh.util.concatenate(blocks[1:]).export(folder / "existing.stl")
        write_weather(folder / "weather.epw")
        command = [sys.executable, "-m", "scalesplit", "wind", "design.stl", "--out", "study"]
        command += ["--weather", "weather.epw", "--overwrite"]
        command += ["--before", "existing.stl"] * before
        start = time.perf_counter()
        subprocess.run(command, check=True, cwd=folder)
        seconds, usage = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
        sizes = {path.name: path.stat().st_size / 1e6 for path in (folder / "study").iterdir()}
        print(
            f"{seconds:.1f} s, {usage.ru_utime + usage.ru_stime:.1f} s of CPU, a peak of "
            f"{usage.ru_maxrss * 1024 / GIB:.2f} GiB, a page of {sizes['wind.html']:.1f} MB, and "
            f"{sum(sizes.values()):.0f} MB in all"
        )


def district(width: float, tallest: float) -> list[trimesh.Trimesh]:
    """Blocks on plots of about 65 m, of which the first is a tower in the middle."""
    random = np.random.default_rng(0)
    along = np.linspace(20, width - 20, round(width / 65))
    plots = sorted(
        ((x, y) for x in along for y in along), key=lambda plot: np.ptp([*plot, width / 2])
    )
    blocks = []
    for index, (x, y) in enumerate(plots):
        height = tallest if index == 0 else min(random.lognormal(3, 0.45), tallest)
        block = trimesh.creation.box([*random.uniform(24, 46, 2), height])
        turn = trimesh.transformations.rotation_matrix(random.normal(0, 0.2), (0, 0, 1))
        blocks.append(block.apply_transform(turn).apply_translation((x, y, height / 2)))
    return blocks


def write_weather(path: Path) -> None:
    random, times = np.random.default_rng(0), pandas.date_range("2021", periods=8760, freq="h")
    speeds = random.weibull(2, 8760) * (6 + np.cos(2 * np.pi * times.day_of_year / 365))
    directions = np.degrees(random.vonmises(np.radians(235), 0.9, 8760)) % 360
    rows = [
        f"{time:%Y,%m,%d},{time.hour + 1},60,?,{'0,' * 14}{direction:.0f},{speed:.1f}{',0' * 13}"
        for time, direction, speed in zip(times, directions, speeds, strict=True)
    ]
    path.write_text("\n".join(["LOCATION,Nowhere,-,-,-,0,52,0,0,0", "DATA PERIODS,1,1", *rows]))


if __name__ == "__main__":
    typer.run(main)
