"""The training loop."""

from collections.abc import Sequence

import torch
from torch import Tensor

from scalesplit.errors import ScaleSplitError
from scalesplit.hardware import choose_dtype
from scalesplit.progress import track
from scalesplit.wind.pedestrian.learning.batches import Sampler, Windows
from scalesplit.wind.pedestrian.learning.examples import Example
from scalesplit.wind.pedestrian.network import Answer, WindNetwork
from scalesplit.wind.pedestrian.site import gust_speed

BATCH = 2
WEIGHT_DECAY = 0.1
WARM_UP = 0.03
# The weights of the mean flow and of the likely errors, against the speeds.
FLOW_WEIGHT, ERROR_WEIGHT = 0.5, 0.03


def fit(
    network: WindNetwork, examples: Sequence[Example], *, updates: int, rate: float, seed: int
) -> None:
    sampler = Sampler(examples, seed)
    matrices = [weight for weight in network.parameters() if weight.ndim == 2]
    biases = [weight for weight in network.parameters() if weight.ndim == 1]
    optimizers = (
        torch.optim.Muon(matrices, rate, WEIGHT_DECAY, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(biases, rate, weight_decay=0, fused=True),
    )
    halved = choose_dtype("auto", torch.device("cpu")) == torch.bfloat16
    for update in track(range(updates), "Training", updates):
        windows = sampler.draw(BATCH)
        with torch.autocast("cpu", torch.bfloat16, enabled=halved):
            answer = network(windows.street, windows.site, windows.roughness.numpy())
        loss = _loss(answer, windows)
        if not loss.isfinite():
            raise ScaleSplitError("The training diverged; check the simulations' speeds.")
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0, foreach=True)
        share = min((update + 1) / (WARM_UP * updates), 1, 1.25 * (1 - update / updates))
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = rate * share
            optimizer.step()
            optimizer.zero_grad()


def _loss(answer: Answer, windows: Windows) -> Tensor:
    """Absolute errors over each window's mean, which is how the model is scored."""
    speed, log_error, flow = (
        (windows.interpolation[:, None] @ part.flatten(3)).unflatten(3, part.shape[3:])
        for part in answer
    )
    found, true = (
        torch.stack([part[:, 0], gust_speed(part[:, 0], part[:, 1])], dim=1)
        for part in (speed, windows.statistics)
    )
    weight = windows.weight / windows.weight.sum().clamp(min=1)
    area = weight.sum((3, 4), keepdim=True)
    typical = ((true * weight).sum((3, 4), keepdim=True) + 1e-6) / (area + 1e-6)
    errors = ((found - true).abs() / typical).mean(1, keepdim=True)
    flow_errors = (flow - windows.statistics[:, 2:]).abs().mean(1, keepdim=True) / typical[:, :1]
    flow_errors = flow_errors * windows.has_flow[:, None, None, None, None]
    # The likelihood of the errors that are made, if they follow Laplace's distribution.
    misses = (found.detach() / true.clamp(min=1e-3)).log().abs()
    surprise = (misses * (-log_error).exp() + log_error).mean(1, keepdim=True)
    return ((errors + FLOW_WEIGHT * flow_errors + ERROR_WEIGHT * surprise) * weight).mean(2).sum()
