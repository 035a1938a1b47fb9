"""CPU time of reading a 24³ patch and a whole frame, in each format, from the page cache.

python benchmarks/reading.py [SIZE]
"""

import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import zarr
from vtkmodules import vtkIOLegacy, vtkIOXML

from scalesplit.data.dataset import Dataset
from scalesplit.data.fields import Field
from scalesplit.data.opening import open_dataset
from scalesplit.data.writers.series import create_series
from scalesplit.grid.grid import Grid

PATCH = 24
SECONDS = 0.3


def write_files(folder: Path, size: int) -> Iterator[tuple[str, Path]]:
    """One frame of four channels, in one format at a time."""
    frame = np.random.default_rng(0).standard_normal((4, size, size, size), dtype=np.float32)
    about = {"grid": Grid.uniform((size,) * 3), "fields": (Field("velocity", 1), Field("p"))}
    for label, name in ("The Well", "a.h5"), ("NetCDF-4", "a.nc"), ("VTK XML, raw", "a.pvd"):
        with create_series(folder / name, times=[np.zeros(1)], **about) as series:
            series.write(frame, 0)
        yield label, folder / name
    arrays = dict(zip("uvwp", frame, strict=True))
    with h5py.File(folder / "plain.h5", "w") as file:
        file.update(arrays)
    yield "HDF5, contiguous", folder / "plain.h5"
    with netCDF4.Dataset(folder / "3.nc", "w", format="NETCDF3_64BIT_OFFSET") as file:
        for axis in "xyz":
            file.createDimension(axis, size)
        for name, values in arrays.items():
            file.createVariable(name, "f4", tuple("zyx"))[:] = values
    yield "NetCDF-3", folder / "3.nc"
    np.save(folder / "a.npy", frame)
    yield ".npy", folder / "a.npy"
    np.savez_compressed(folder / "a.npz", **arrays)
    yield ".npz, compressed", folder / "a.npz"
    zarr.create_array(folder / "a.zarr", data=frame, chunks=(4, 32, 32, 32))
    yield "Zarr, 32³ chunks", folder / "a.zarr"
    with h5py.File(folder / "gzip.h5", "w") as file:
        for name, values in arrays.items():
            file.create_dataset(name, data=values, chunks=values.shape, compression=1)
    yield "HDF5, one gzip chunk", folder / "gzip.h5"
    reader = vtkIOXML.vtkXMLImageDataReader(file_name=str(next(folder.glob("*/*.vti"))))
    legacy, compressed = vtkIOLegacy.vtkDataSetWriter(file_type=2), vtkIOXML.vtkXMLImageDataWriter()
    for label, name, writer in (
        ("VTK legacy, binary", "a.vtk", legacy),
        ("VTK XML, compressed", "a.vti", compressed),
    ):
        writer.SetFileName(str(folder / name))
        writer.SetInputConnection(reader.GetOutputPort())
        writer.Write()
        yield label, folder / name


def milliseconds(read: Callable[[], object]) -> float:
    read()
    start, count = time.process_time(), 0
    while (elapsed := time.process_time() - start) < SECONDS:
        read()
        count += 1
    return 1e3 * elapsed / count


def read_patch(data: Dataset, random: np.random.Generator) -> None:
    corner = random.integers(0, data.shape[0] - PATCH + 1, 3).tolist()
    x, y, z = (slice(first, first + PATCH) for first in corner)
    data.read(0, (x, y, z))


def main(size: int) -> None:
    print(f"{'format':<22}{'ms a patch':>12}{'ms a frame':>12}")
    with tempfile.TemporaryDirectory() as folder:
        for label, path in write_files(Path(folder), size):
            data = open_dataset(path, periodic="none")
            patch = milliseconds(partial(read_patch, data, np.random.default_rng(1)))
            frame = milliseconds(partial(data.frame, 0))
            print(f"{label:<22}{patch:>12.2f}{frame:>12.0f}", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 128)
