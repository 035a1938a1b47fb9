"""Choosing the device and precision, and compiling only when it pays."""

import functools
import time
from collections.abc import Callable
from typing import Any, Literal

import torch

from scalesplit.errors import ScaleSplitError
from scalesplit.progress import note

Precision = Literal["auto", "float32", "bfloat16"]


def choose_device(name: str | torch.device = "auto") -> torch.device:
    """CUDA when present, else the CPU; or the device named, if this machine has it."""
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


class Kernel:
    """A function of tensors that runs eagerly until it has used `patience` seconds.

    Then it is compiled: by that time the job has shown itself long enough to repay that.
    """

    def __init__(self, function: Callable[..., Any], patience: float = 10.0) -> None:
        self.function = function
        self.patience = patience
        self.compiled: Callable[..., Any] | None = None

    def __call__(self, first: torch.Tensor, *others: Any) -> Any:
        if self.compiled is None and self.patience <= 0 and can_compile(first.device.type):
            self.compiled = torch.compile(self.function, dynamic=False)
        if self.compiled is not None:
            return self.compiled(first, *others)
        start = time.perf_counter()
        result = self.function(first, *others)
        self.patience -= time.perf_counter() - start
        return result
