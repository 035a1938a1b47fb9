"""A bounded set of open files, so that a folder of thousands can be read at random."""

import os
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

# Well under the 256 descriptors that macOS allows; each also holds a chunk cache.
MAX_OPEN = 128
CHUNK_CACHE_BYTES = 2**20

# Neither HDF5 nor NetCDF can be entered by two threads at once, so one lock costs nothing.
lock = threading.RLock()
_open: OrderedDict[int, "weakref.ref[Handle]"] = OrderedDict()


class Handle:
    """Opens on first use, and closes when it is the least recently used or is dropped."""

    def __init__(
        self, opener: Callable[[], Any], closer: Callable[[Any], None] | None = None
    ) -> None:
        self._opener, self._closer = opener, closer
        self._opened: Any = None

    def get(self) -> Any:
        """The open object. Hold `lock` from this call to its last use."""
        if self._opened is None:
            while len(_open) >= MAX_OPEN:
                _close_oldest()
            self._opened = self._opener()
            _open[id(self)] = weakref.ref(self)
        _open.move_to_end(id(self))
        return self._opened

    def close(self) -> None:
        if self._opened is not None:
            with lock:
                opened, self._opened = self._opened, None
                _open.pop(id(self), None)
                if self._closer is not None:
                    self._closer(opened)

    __del__ = close

    def __reduce__(self) -> tuple[Any, ...]:
        return Handle, (self._opener, self._closer)


def _close_oldest() -> None:
    if (handle := _open.popitem(last=False)[1]()) is not None:
        handle.close()


def _before_fork() -> None:
    """A child must not share file positions, or inherit the lock from another thread."""
    lock.acquire()
    while _open:
        _close_oldest()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=lock.release, after_in_child=lock.release
    )
