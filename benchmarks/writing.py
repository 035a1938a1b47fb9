"""Patch reads by chunk size, and the time and memory of `convert` on one 512³ frame.

Run as `python benchmarks/writing.py FOLDER`; the folder needs 4.5 GB free.
"""

import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from scalesplit.data.fields import Field
from scalesplit.data.opening import from_arrays, open_dataset
from scalesplit.data.writers import base
from scalesplit.grid.grid import Grid
from scalesplit.workflows.convert import convert

PATCHES = 300


def write_frame(path: Path, side: int, chunk_side: int = base.CHUNK_SIDE) -> None:
    base.CHUNK_SIDE = chunk_side
    plane = np.random.default_rng(0).random((1, 4, 1, side, side), dtype=np.float32)
    frames = np.broadcast_to(plane, (1, 4, side, side, side))
    fields = Field("velocity", 1), Field("pressure")
    convert(from_arrays(frames, fields=fields, grid=Grid.uniform((side, side, side))), path)


def time_patches(folder: Path, chunk_side: int) -> str:
    write_frame(path := folder / "chunked.h5", 256, chunk_side)
    data, results = open_dataset(path), []
    for side in (24, 40):
        corners = np.random.default_rng(0).integers(0, 256 - side, (PATCHES, 3)).tolist()
        start = time.process_time()
        for x, y, z in corners:
            data.read(0, (slice(x, x + side), slice(y, y + side), slice(z, z + side)))
        results.append(f"{side}³ patch {(time.process_time() - start) / PATCHES * 1e3:.2f} ms")
    path.unlink()
    return f"chunks of {chunk_side}³: {', '.join(results)}"


def time_conversion(source: Path, name: str, coarse: int | None) -> str:
    with tempfile.TemporaryDirectory(dir=source.parent) as folder:
        start = time.process_time()
        convert(open_dataset(source), Path(folder, name), coarse=coarse, memory="512MiB")
        seconds = time.process_time() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return f"{name}, coarse {coarse}: {seconds:.1f} s of CPU, peak {peak:.0f} MiB"


def main() -> None:
    # A process for each job, so that each has its own peak.
    with (
        tempfile.TemporaryDirectory(dir=sys.argv[1]) as folder,
        ProcessPoolExecutor(1, max_tasks_per_child=1) as pool,
    ):
        for chunk_side in (8, 16, 32, 64):
            print(pool.submit(time_patches, Path(folder), chunk_side).result())
        pool.submit(write_frame, source := Path(folder, "source.h5"), 512).result()
        for job in ("out.h5", None), ("out.nc", None), ("out.pvd", None), ("out.h5", 64):
            print(pool.submit(time_conversion, source, *job).result())


if __name__ == "__main__":
    main()
