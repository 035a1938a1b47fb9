"""Choosing the device and precision, and compiling only when it pays."""

import functools
import os
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Literal, ParamSpec, TypeVar

import torch

from scalesplit.errors import ScaleSplitError
from scalesplit.progress import note

Precision = Literal["auto", "float32", "bfloat16"]
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_compiling = ContextVar("compiling", default=False)


@functools.cache
def use_granted_cores() -> None:
    """PyTorch counts the machine's cores, of which a container or scheduler may grant only some."""
    if torch.get_num_threads() > 1 and "OMP_NUM_THREADS" not in os.environ:
        import joblib

        if (granted := joblib.cpu_count()) < torch.get_num_threads():
            torch.set_num_threads(granted)


def choose_device(name: str | torch.device = "auto") -> torch.device:
    """CUDA when present, else the CPU; or the device named, if this machine has it."""
    use_granted_cores()
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    available = ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    if str(name) not in available and f"{name}:0" not in available:
        raise ScaleSplitError(f"No device '{name}' here; choose from {', '.join(available)}.")
    return torch.device(name)


def choose_dtype(precision: Precision, device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware multiplies it natively; emulated, it is slower than float32."""
    if precision != "auto":
        return torch.bfloat16 if precision == "bfloat16" else torch.float32
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


@functools.cache
def can_compile(device_type: str) -> bool:
    """Whether torch.compile has the C++ compiler or Triton that it needs for this device."""
    try:
        torch.compile(lambda values: values.sin() + 1)(torch.ones(8, device=device_type))
    except torch._dynamo.exc.TorchDynamoException:
        note("No working compiler was found, so this runs uncompiled and more slowly.")
        return False
    return True


@contextmanager
def compilation(enabled: bool) -> Iterator[None]:
    """Run `compilable` functions compiled, or not, within this block."""
    token = _compiling.set(enabled)
    try:
        yield
    finally:
        _compiling.reset(token)


def compilable(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Mark a function of tensors as worth compiling; `compilation` says when."""

    @functools.cache
    def compiled() -> Callable[Arguments, Result]:
        return torch.compile(function, dynamic=False)

    @functools.wraps(function)
    def dispatch(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        if torch.compiler.is_compiling() or not _compiling.get():
            return function(*arguments, **keywords)
        # Every model and tile shape in a process counts against one function's limit.
        with torch._dynamo.config.patch(recompile_limit=256):
            return compiled()(*arguments, **keywords)

    return dispatch


class LazyCompile:
    """Turns compilation on for work that has already taken `seconds` uncompiled.

    By then the job has shown itself long enough to repay the compiler's time.
    """

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.spent: defaultdict[Hashable, float] = defaultdict(float)

    @contextmanager
    def watch(self, device: torch.device, shapes: Hashable = None) -> Iterator[None]:
        start = time.perf_counter()
        with compilation(self.spent[shapes] >= self.seconds and can_compile(device.type)):
            yield
        self.spent[shapes] += time.perf_counter() - start


class Kernel:
    """A function of tensors that is compiled once it has run for `patience` seconds."""

    def __init__(self, function: Callable[..., Any], patience: float = 10.0) -> None:
        self.function = compilable(function)
        self.patience = LazyCompile(patience)

    def __call__(self, first: torch.Tensor, *others: Any) -> Any:
        with self.patience.watch(first.device, first.shape):
            return self.function(first, *others)
