"""How fast this machine trains, in the operations that `update_work` counts."""

import time

import torch

from scalesplit.execution import ranks
from scalesplit.hardware import choose_dtype
from scalesplit.model.networks.backbone import InputSpec
from scalesplit.model.networks.local import LocalSettings
from scalesplit.training.threads import restored_threads, thread_choices

# A run with fixed steps is planned for these speeds, so that a busy machine cannot change it.
CORE_SPEED = {torch.bfloat16: 1.2e11, torch.float32: 0.6e11}
CUDA_SPEED = 4e13
# Small patches cannot keep more cores than this busy.
USEFUL_CORES = 8
MEASURING_SECONDS = 1.5
# The share of an update that the network's two passes take, beside sampling and the optimizer.
NETWORK_SHARE = 0.6


def nominal_speed(device: torch.device) -> float:
    """Operations a second, of all ranks together."""
    own = CUDA_SPEED
    if device.type == "cpu":
        own = min(torch.get_num_threads(), USEFUL_CORES) * CORE_SPEED[choose_dtype("auto", device)]
    return ranks.least(own) * ranks.count()


def measured_speed(device: torch.device, seconds: float = MEASURING_SECONDS) -> float:
    """Time a typical Child's passes by the clock, so that other programs' load counts too."""
    # A GPU needs a large batch to hide the launches that training's CUDA graphs save.
    batch, side = (1, 28) if device.type == "cpu" else (16, 40)
    settings = LocalSettings(width=48, products=32, depth=3, fold=2)
    with torch.random.fork_rng(devices=[]):
        network = settings.build(InputSpec(4, 0, False, (side,) * 3)).to(device)
        inputs = torch.randn(batch, 4, *[side + 2 * network.halo] * 3).to(device)
    network.dtype = choose_dtype("auto", device)

    @torch.enable_grad()
    def update() -> None:
        network(inputs).square().mean().backward()
        if device.type == "cuda":
            torch.cuda.synchronize(device)

    def pace(threads: int) -> float:
        torch.set_num_threads(threads)
        update()
        count, began = 0, time.perf_counter()
        while not count or time.perf_counter() - began < seconds / len(choices):
            update()
            count += 1
        return count / (time.perf_counter() - began)

    choices = thread_choices() if device.type == "cpu" else [torch.get_num_threads()]
    with restored_threads():
        work = max(map(pace, choices)) * settings.update_work((side,) * 3, batch)
    return ranks.least(NETWORK_SHARE * work) * ranks.count()
