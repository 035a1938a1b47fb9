"""The memory that a command may use."""

import contextlib
import ctypes
import platform
import re
from collections.abc import Iterator
from contextvars import ContextVar

import psutil
from pydantic import ByteSize, TypeAdapter, ValidationError

from scalesplit.errors import MemoryLimitError, ScaleSplitError

MIB = 2**20
GIB = 2**30
# Unasked, take no more than this: other jobs share the machine, and streaming costs little.
DEFAULT_SPARE = 8 * GIB
# Blocks smaller than this are mostly halo and call overhead.
SMALLEST_BLOCK = 32**3

_stated: ContextVar[str | None] = ContextVar("memory", default=None)


def resident_bytes() -> int:
    return psutil.Process().memory_info().rss


def keep_freed_memory(largest: int = 32 * MIB) -> None:
    """Have glibc reuse freed blocks up to this size instead of returning them to the system.

    A network frees and takes back the same hundreds of megabytes on every call, and faulting them
    in again took a third of its time. With larger blocks than the default, training's peak grows.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        library = ctypes.CDLL(None)
        library.mallopt(mmap_threshold, largest)
        library.mallopt(trim_threshold, 512 * MIB)


def _byte_count(size: str | float) -> int:
    """Pydantic knows the units, but would read "2,5 GB" up to its comma, as two bytes."""
    # A comma before three digits may mark either the thousands or the decimals.
    pattern = r"(\d*[.,]?\d+(?:e\+?\d+)?)\s*([a-z]*)"
    if (match := re.fullmatch(pattern, str(size).strip().lower())) and not re.search(
        r",\d{3}", match[1]
    ):
        # Batch systems write 4G for 4 GiB.
        unit = f"{match[2]}ib" if match[2] in tuple("kmgt") else match[2]
        with contextlib.suppress(ValidationError):
            number = float(match[1].replace(",", "."))
            return int(TypeAdapter(ByteSize).validate_python(f"{min(number, 2**64):f}{unit}"))
    raise ScaleSplitError(f"--memory '{size}' is no size; write it like 4GiB or 2.5GB.")


class Budget:
    """A limit on the resident memory of the whole process, such as "4GiB" or a byte count."""

    def __init__(self, limit: str | int | None = None) -> None:
        if limit is None:
            limit = resident_bytes() + min(psutil.virtual_memory().available // 2, DEFAULT_SPARE)
        self.limit = _byte_count(limit)

    @property
    def spare(self) -> int:
        """The bytes that the process may still take."""
        return self.limit - resident_bytes()

    def require(self, size: float, purpose: str) -> None:
        """Refuse a job that cannot fit, before it starts."""
        if size > self.spare:
            raise MemoryLimitError(
                f"{purpose} needs about {(resident_bytes() + size) / GIB:.1f} GiB, but --memory "
                f"allows {self.limit / GIB:.1f} GiB."
            )

    def block_cells(self, bytes_per_cell: float) -> int:
        """How many cells to work on at once; half the room is left for the allocator's slack."""
        self.require(SMALLEST_BLOCK * bytes_per_cell, "This job")
        return max(int(self.spare / 2 / bytes_per_cell), SMALLEST_BLOCK)


@contextlib.contextmanager
def stating(limit: str | None) -> Iterator[str | None]:
    """Let `--memory` reach the opening of data, which is handed no budget."""
    token = _stated.set(limit)
    try:
        yield limit
    finally:
        _stated.reset(token)


def stated_budget() -> Budget:
    """That of the running command; without `--memory`, all that the machine has free."""
    return Budget(_stated.get() or resident_bytes() + psutil.virtual_memory().available)
