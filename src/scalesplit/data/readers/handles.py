"""A bounded set of open files, so that a folder of thousands can be read at random."""

import os
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from typing import Any

from scalesplit.data.readers.contents import Index

# Well under the 256 descriptors that macOS allows; each also holds a chunk cache.
MAX_OPEN = 128
CHUNK_CACHE_BYTES = 2**20

# Neither HDF5 nor NetCDF can be entered by two threads at once, so one lock costs nothing.
lock = threading.RLock()
# What each open handle has entered, and what that gave; the least recently used comes first.
_entered: OrderedDict[object, tuple[ExitStack, Any]] = OrderedDict()


class Handle:
    """Enters a context on first use, and leaves it when it is least recently used or dropped."""

    def __init__(self, context: Callable[[], AbstractContextManager[Any]]) -> None:
        self._context = context
        self._key: object = None

    def get(self) -> Any:
        """What the context gave. Hold `lock` from this call to its last use."""
        if self._key is None:
            self._key = object()
            weakref.finalize(self, _drop, self._key)
        if self._key not in _entered:
            _keep(MAX_OPEN - 1)
            stack = ExitStack()
            _entered[self._key] = stack, stack.enter_context(self._context())
        _entered.move_to_end(self._key)
        return _entered[self._key][1]

    def __reduce__(self) -> tuple[Any, ...]:
        return Handle, (self._context,)


class OpenedArray:
    """A lazy array that is opened at the first read."""

    def __init__(self, handle: Handle, shape: tuple[int, ...], dtype: Any) -> None:
        self._handle, self.shape, self.dtype = handle, shape, dtype

    def __getitem__(self, index: Index) -> Any:
        with lock:
            return self._handle.get()[index]


def _keep(count: int) -> None:
    while len(_entered) > count:
        _, (stack, _) = _entered.popitem(last=False)
        stack.close()


def _drop(key: object) -> None:
    """The garbage collector must not wait for another thread; the file then ages out instead."""
    if lock.acquire(blocking=False):
        try:
            if key in _entered:
                _entered.pop(key)[0].close()
        finally:
            lock.release()


def _before_fork() -> None:
    """A child must not share file positions, or inherit the lock from another thread."""
    lock.acquire()
    _keep(0)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=lock.release, after_in_child=lock.release
    )
