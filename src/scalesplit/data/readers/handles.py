"""A bounded set of open files, so that a folder of thousands can be read at random."""

import os
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from functools import cache
from typing import Any

from scalesplit.data.readers.contents import Index

# Well under the 256 descriptors that macOS allows; each also holds a chunk cache.
MAX_OPEN = 128
CHUNK_CACHE_BYTES = 2**20

# Neither HDF5 nor NetCDF can be entered by two threads at once, so one lock costs nothing.
lock = threading.RLock()


class Handle:
    """Enters a context on first use, and leaves it when it is least recently used or dropped."""

    def __init__(self, context: Callable[[], AbstractContextManager[Any]]) -> None:
        self._context = context
        self._manager: Any = None

    def get(self) -> Any:
        """What the context gave. Hold `lock` from this call to its last use."""
        if self._manager is None:
            from xarray.backends import CachingFileManager

            self._manager = CachingFileManager(_Entered, self._context, lock=lock, cache=_files())
        return self._manager.acquire(needs_lock=False).value

    def __reduce__(self) -> tuple[Any, ...]:
        return Handle, (self._context,)


class OpenedArray:
    """A lazy array that is opened at the first read."""

    def __init__(self, handle: Handle, shape: tuple[int, ...], dtype: Any) -> None:
        self._handle, self.shape, self.dtype = handle, shape, dtype

    def __getitem__(self, index: Index) -> Any:
        with lock:
            return self._handle.get()[index]


class _Entered(ExitStack):
    def __init__(self, context: Callable[[], AbstractContextManager[Any]]) -> None:
        super().__init__()
        self.value = self.enter_context(context())


@cache
def _files() -> Any:
    from xarray.backends.lru_cache import LRUCache

    files: Any = LRUCache(MAX_OPEN, on_evict=lambda _, file: file.close())

    def close_all() -> None:
        """A child must not share file positions, or inherit the lock from another thread."""
        lock.acquire()
        files.maxsize, files.maxsize = 0, MAX_OPEN

    if hasattr(os, "register_at_fork"):
        release = lock.release
        os.register_at_fork(before=close_all, after_in_parent=release, after_in_child=release)
    return files
