"""Arrays unpacked into a temporary file, from which a patch reads as it does from .npy."""

import os
import shutil
import sys
import tempfile
import weakref
from pathlib import Path

import numpy as np

from scalesplit.data.readers.raw_array import RawArray
from scalesplit.errors import ScaleSplitError
from scalesplit.memory import GIB


class Scratch:
    """Its arrays can be read for as long as it lives. Its owner adds from one thread at a time."""

    def __init__(self) -> None:
        # By process, so that a fork adds to a file of its own.
        self._paths: dict[int, Path] = {}

    def __reduce__(self) -> tuple[object, ...]:
        return Scratch, ()

    def add(self, values: np.ndarray) -> RawArray:
        _require_room(values.nbytes)
        if (process := os.getpid()) not in self._paths:
            self._paths[process] = self._create()
        with self._paths[process].open("ab") as file:
            offset = file.tell()
            file.write(np.ascontiguousarray(values).data)
        return RawArray(self._paths[process], values.shape, values.dtype, offset)

    def _create(self) -> Path:
        descriptor, name = tempfile.mkstemp(prefix="scalesplit-")
        if sys.platform != "linux":
            os.close(descriptor)
            weakref.finalize(self, Path(name).unlink, missing_ok=True)
            return Path(name)
        # A file without a name is gone however the process ends.
        Path(name).unlink()
        weakref.finalize(self, os.close, descriptor)
        return Path(f"/proc/self/fd/{descriptor}")


def _require_room(size: int) -> None:
    folder = tempfile.gettempdir()
    if size > (free := shutil.disk_usage(folder).free):
        raise ScaleSplitError(
            f"The frames of a mesh are unpacked into {folder}, which has only {free / GIB:.1f} "
            "GiB left; set TMPDIR to a larger folder, or keep less with --frames, --fields or "
            "--box."
        )
