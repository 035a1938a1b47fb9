"""Telling a file's format from its content, and handing it to its reader."""

from pathlib import Path

import h5py

from scalesplit.data.openfoam.layout import SUFFIX as FOAM_SUFFIX
from scalesplit.data.options import ReadOptions
from scalesplit.data.readers import (
    dedalus,
    fluidsim,
    foreign,
    hdf5_array,
    jhtdb,
    labelled,
    microhh,
    numpy_files,
    pbdl,
    pdebench,
    raw,
    unlabelled,
    vtk_files,
    vtkhdf,
    well,
)
from scalesplit.data.readers.axis_guess import Naming
from scalesplit.data.readers.contents import Contents, require_sane, wrap_errors
from scalesplit.data.readers.finding import has_data_suffix, is_zarr
from scalesplit.data.readers.stored import Container, Stored
from scalesplit.errors import ScaleSplitError

_HDF5_LAYOUTS = (well, fluidsim, dedalus, jhtdb, pdebench, pbdl)


def describe(path: Path, options: ReadOptions, naming: Naming) -> list[Contents]:
    with wrap_errors(path):
        contents = _describe(path, options, naming)
    for part in contents:
        require_sane(part)
    return contents


def stored_arrays(path: Path) -> list[Stored]:
    container = _container(path, _head(path))
    if container is None:
        raise ScaleSplitError(f"{path} is not a NetCDF, HDF5, Zarr, NumPy or .txt file.")
    return container.arrays


def _describe(path: Path, options: ReadOptions, naming: Naming) -> list[Contents]:
    if path.suffix == FOAM_SUFFIX:
        from scalesplit.data.openfoam import case

        return case.describe(path, options)
    head = _head(path)
    if path.name == microhh.GRID_FILE:
        return [microhh.describe(path, options.select)]
    if head and h5py.is_hdf5(path):
        with h5py.File(path, "r") as file:
            for name in foreign.IN_HDF5.keys() & {*file, *file.attrs}:
                raise foreign.refusal(path, foreign.IN_HDF5[name])
            if "VTKHDF" in file:
                return vtkhdf.describe(file["VTKHDF"], path, options.fields)
            for layout in _HDF5_LAYOUTS:
                if layout.recognise(file):
                    found = layout.describe(file, path)
                    return found if isinstance(found, list) else [found]
    if container := _container(path, head):
        if labelled.is_labelled(container.arrays):
            return [labelled.describe(container, options.fields)]
        return unlabelled.describe(container, options, naming)
    if vtk_files.recognise(head):
        return vtk_files.describe(path, options)
    if about := foreign.recognise(head):
        raise foreign.refusal(path, *about)
    if has_data_suffix(path):
        raise ValueError(f"it does not begin as a {path.suffix} file does.")
    return [raw.describe(path, options)]


def _head(path: Path) -> bytes:
    if path.is_dir():
        return b""
    if not path.is_file():
        raise ScaleSplitError(f"{path} is not a regular file.")
    with path.open("rb") as file:
        if not (head := file.read(4096)):
            raise ScaleSplitError(f"{path} is empty.")
    return head


def _container(path: Path, head: bytes) -> Container | None:
    if is_zarr(path):
        from scalesplit.data.readers import zarr_store

        return zarr_store.container(path)
    if head.startswith(b"\x93NUMPY"):
        return Container(path, "NumPy", numpy_files.in_npy(path), {})
    if head.startswith(b"PK\x03\x04") and not foreign.recognise(head):
        if b".npy" not in head:
            raise foreign.refusal(path, "a zip archive", "unpack it first")
        return Container(path, "NumPy", numpy_files.in_npz(path), {})
    if h5py.is_hdf5(path):
        with h5py.File(path, "r") as file:
            if "_NCProperties" not in file.attrs and path.suffix.lower() not in (".nc", ".nc4"):
                steps = {key: file.attrs[key] for key in file.attrs if len(key) == 2}
                return Container(path, "HDF5", hdf5_array.stored_arrays(file), steps)
    elif not head.startswith((b"CDF\x01", b"CDF\x02", b"CDF\x05")):
        return None
    from scalesplit.data.readers import netcdf

    return netcdf.container(path)
