"""CPU time and memory of random 32³ patch reads, in each format, from the page cache.

python benchmarks/reading.py [SIZE]
"""

import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np

from scalesplit.data.checks import examine
from scalesplit.data.fields import Field
from scalesplit.data.opening import open_dataset
from scalesplit.data.writers.series import create_series
from scalesplit.grid.grid import Grid
from scalesplit.memory import MIB, resident_bytes

PATCH = 32
READS = 50


def write_files(folder: Path, size: int) -> Iterator[tuple[str, Path]]:
    """One frame of four channels, in one format at a time."""
    frame = np.random.default_rng(0).standard_normal((4, size, size, size), dtype=np.float32)
    about = {"grid": Grid.uniform((size,) * 3), "fields": (Field("velocity", 1), Field("p"))}
    for label, name in ("The Well", "a.h5"), ("NetCDF-4", "a.nc"), ("VTK XML, raw", "a.pvd"):
        with create_series(folder / name, times=[np.zeros(1)], **about) as series:
            series.write(frame, 0)
        yield label, folder / name
    with h5py.File(folder / "plain.h5", "w") as file:
        file.update(dict(zip("uvwp", frame, strict=True)))
    yield "HDF5, contiguous", folder / "plain.h5"
    np.save(folder / "a.npy", frame)
    yield ".npy", folder / "a.npy"


def main(size: int) -> None:
    random = np.random.default_rng(1)
    print(f"{'format':<18}{'ms a patch':>12}{'MiB held':>10}{'checks, MiB/s':>15}")
    with tempfile.TemporaryDirectory() as folder:
        for label, path in write_files(Path(folder), size):
            data = open_dataset(path, periodic="none")
            before, start = resident_bytes(), time.process_time()
            for corner in random.integers(0, size - PATCH + 1, (READS, 3)).tolist():
                x, y, z = (slice(first, first + PATCH) for first in corner)
                data.read(0, (x, y, z))
            patch = (time.process_time() - start) / READS
            held, start = (resident_bytes() - before) / MIB, time.process_time()
            examine(data, 2**21)
            rate = 16 * size**3 / MIB / (time.process_time() - start)
            print(f"{label:<18}{patch * 1e3:>12.2f}{held:>10.0f}{rate:>15.0f}", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 256)
