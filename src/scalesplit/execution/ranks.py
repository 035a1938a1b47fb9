"""Sharing one command among the processes that torchrun starts.

Every rank runs the same code on the same data, and does its share of the patches or tiles. Outside
`joined` these functions act as for one process, so a user's own process group is left alone.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout
from contextvars import ContextVar
from datetime import timedelta

import torch
from torch import Tensor, distributed

from scalesplit.errors import ScaleSplitError
from scalesplit.progress import console

# The others wait while the first rank writes a frame, which can take long at 1024³.
TIMEOUT = timedelta(hours=2)

_place = ContextVar("rank and count", default=(0, 1))


@contextmanager
def joined() -> Iterator[None]:
    """Work with torchrun's other ranks within this block; only the first one speaks."""
    backend = "gloo"
    if torch.cuda.is_available():
        cards, local = torch.cuda.device_count(), int(os.environ["LOCAL_WORLD_SIZE"])
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % cards)
        # NCCL refuses two processes on one card, and Windows has none; Gloo takes CUDA tensors too.
        if local <= cards and distributed.is_nccl_available():
            backend = "cpu:gloo,cuda:nccl"
    distributed.init_process_group(backend, timeout=TIMEOUT)
    token = _place.set((distributed.get_rank(), distributed.get_world_size()))
    console.quiet = not leads()
    try:
        with nullcontext() if leads() else redirect_stdout(None):
            yield
        distributed.destroy_process_group()
    finally:
        _place.reset(token)
        console.quiet = False


def require_own_card(device: torch.device) -> None:
    if (
        count() > 1
        and device.type == "cuda"
        and device.index not in (None, torch.cuda.current_device())
    ):
        raise ScaleSplitError(
            f"Under torchrun each process takes its own card; write --device cuda, not {device}."
        )


def count() -> int:
    return _place.get()[1]


def leads() -> bool:
    """Whether this rank is the one that writes and prints."""
    return _place.get()[0] == 0


def share() -> slice:
    """This rank's part of any list."""
    return slice(_place.get()[0], None, count())


def add_up(*tensors: Tensor) -> None:
    """Replace each tensor by its sum over the ranks, in one exchange."""
    if count() > 1 and tensors:
        total = torch.cat([tensor.flatten() for tensor in tensors])
        distributed.all_reduce(total)
        for tensor, part in zip(tensors, total.split([t.numel() for t in tensors]), strict=True):
            tensor.copy_(part.view(tensor.shape))


def copy_from_leader(*tensors: Tensor) -> None:
    for tensor in tensors if count() > 1 else ():
        distributed.broadcast(tensor, 0)


def least(value: float) -> float:
    """The smallest of the ranks' values, for whatever they must agree on."""
    if count() == 1:
        return value
    values = torch.tensor(value, dtype=torch.float64)
    distributed.all_reduce(values, distributed.ReduceOp.MIN)
    return values.item()


def once(action: Callable[[], object]) -> None:
    """Have the first rank act, after all have arrived and before any goes on."""
    least(0)
    if leads():
        action()
    least(0)
