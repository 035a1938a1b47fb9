"""Sound files in formats that are not read: what each is, and how to convert it."""

from pathlib import Path

from scalesplit.data.readers.contents import NoVolumeError

_UNPACK = "unpack it first"
_RESAMPLE = "open it in ParaView, apply Resample To Image and save the result as .vti"
_NUMPY = "load it yourself, and save its arrays with numpy.savez"
# By bytes near their start.
_SIGNATURES = {
    b"MATLAB 5.0": ("a MATLAB 5 file", "save it with save(..., '-v7.3'), or as .npz"),
    b"\x0e\x03\x13\x01": ("an HDF4 file", "convert it with h4toh5"),
    b"GRIB": ("a GRIB file", "convert it with `cdo -f nc4 copy`"),
    b"SIMPLE  =": ("a FITS file", _NUMPY),
    b"II*\x00": ("a TIFF image", _NUMPY),
    b"PAR1": ("a Parquet table", _NUMPY),
    b"\x80\x04\x95": ("a pickle, which is never loaded", _NUMPY),
    b"\x80\x05\x95": ("a pickle, which is never loaded", _NUMPY),
    b"\x1f\x8b\x08": ("compressed with gzip", _UNPACK),
    b"BZh9": ("compressed with bzip2", _UNPACK),
    b"\xfd7zXZ": ("compressed with xz", _UNPACK),
    b"\x28\xb5\x2f\xfd": ("compressed with Zstandard", _UNPACK),
    b"version https://git-lfs": ("a Git LFS pointer", "fetch the data with `git lfs pull`"),
    b"#!TDV": ("a Tecplot file", _RESAMPLE),
    b"#!SZPLT": ("a Tecplot file", "save it from Tecplot as .plt, then " + _RESAMPLE),
    b"#std": ("a Nek5000 file", _RESAMPLE),
    b"C Binary": ("an EnSight file", _RESAMPLE),
    b"ADIOS-BP": ("an ADIOS file", _RESAMPLE),
}
_WITHIN = {
    b"ustar": ("a tar archive", _UNPACK),
    b"/data.pkl": ("a PyTorch file, which is never unpickled", _NUMPY),
    b"<Xdmf": ("an XDMF index", "name the HDF5 or binary files that it lists"),
}
# By a name at the root of an HDF5 file. Blocks would be mistaken for frames.
IN_HDF5 = {
    "MeshBlockSize": "an Athena++ file of mesh blocks",
    "refine level": "a FLASH file of mesh blocks",
    "Chombo_global": "a Chombo or AMReX file of mesh blocks",
    "CGNSLibraryVersion": "a CGNS file",
}


def recognise(head: bytes) -> tuple[str, str] | None:
    found = [about for start, about in _SIGNATURES.items() if head.startswith(start)]
    found += [about for mark, about in _WITHIN.items() if mark in head[:512]]
    return found[0] if found else None


def refusal(path: Path, what: str, remedy: str = _RESAMPLE) -> NoVolumeError:
    return NoVolumeError(f"{path} is {what}, and is not read; {remedy}.")
