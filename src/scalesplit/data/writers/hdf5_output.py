"""Writing HDF5 so that a full disk ends in an exception.

Once one of its writes has failed, the HDF5 library cannot close the file and crashes the process.
So it writes through a file that never fails it, and keeps the error for us.
"""

import io
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, Literal

import h5py

# Every use of the file goes inside `with guard():`, which raises if a write has failed.
Guard = Callable[[], AbstractContextManager]


class _ForgivingFile(io.FileIO):
    error: OSError | None = None

    def write(self, data: Any) -> int:
        rest = whole = memoryview(data).cast("B")
        try:
            while rest and not self.error:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.error = error.with_traceback(None)
        return len(whole)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.error = self.error or error.with_traceback(None)
            return size or 0

    @contextmanager
    def guard(self) -> Iterator[None]:
        try:
            with _signals_deferred():
                yield
        finally:
            # A lost write is the cause of whatever else went wrong.
            if self.error:
                raise self.error


@contextmanager
def hdf5_output(path: Path, mode: Literal["w", "r+"]) -> Iterator[tuple[h5py.File, Guard]]:
    file = None
    with _ForgivingFile(path, "w+" if mode == "w" else mode) as stream:
        try:
            with stream.guard():
                file = h5py.File(stream, mode)
            yield file, stream.guard
        finally:
            with stream.guard():
                if file is not None:
                    file.close()


@contextmanager
def _signals_deferred() -> Iterator[None]:
    """Ctrl-C inside our `write` would fail it too, so it is raised a moment later."""
    arrived: list[int] = []
    handlers = {}
    try:
        if threading.current_thread() is threading.main_thread():
            for number in signal.SIGINT, signal.SIGTERM:
                if callable(handler := signal.getsignal(number)):
                    handlers[number] = handler
                    signal.signal(number, lambda caught, _: arrived.append(caught))
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for caught in arrived:
            signal.raise_signal(caught)
