"""The training loop."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from scalesplit.errors import ScaleSplitError
from scalesplit.hardware import choose_dtype
from scalesplit.progress import track
from scalesplit.training.optimizers.optimizer import Optimizer
from scalesplit.training.recipes.recipe import Stage
from scalesplit.wind.pedestrian.learning.batches import Sampler, Windows
from scalesplit.wind.pedestrian.learning.examples import Example
from scalesplit.wind.pedestrian.network import Answer, Network
from scalesplit.wind.pedestrian.site import gust_speed

# The share of the updates that learn from drafts, if there are any, at the start and at the end.
DRAFT_SHARES = (0.92, 0.72)
WEIGHT_DECAY = 0.1
WARM_UP = 0.03
# Late updates also learn the simulations' scatter. So the result has this share of the weights
# from an early point of the training.
EARLY_SHARE, EARLY_POINT = 0.25, 5 / 18
# The weights of the mean flow and of the likely errors, against the speeds.
FLOW_WEIGHT, ERROR_WEIGHT = 0.5, 0.03


def fit(
    network: Network, examples: Sequence[Example], *, updates: int, rate: float, seed: int
) -> None:
    halved = choose_dtype("auto", torch.device("cpu")) == torch.bfloat16
    samplers = {
        draft: Sampler(chosen, seed, torch.bfloat16 if halved else torch.float32)
        for draft in (False, True)
        if (chosen := [example for example in examples if (example.cell > 1) == draft])
    }
    shares = np.linspace(*DRAFT_SHARES, updates) * (True in samplers)
    drafts = np.diff(shares.cumsum() // 1, prepend=0) > 0
    # The optimizer takes only its kind and the decay from a stage.
    stage = Stage(share=1, batch=1, learning_rate=rate, optimizer="soap", weight_decay=WEIGHT_DECAY)
    with Optimizer(network, stage) as optimizer:
        for update, draft in enumerate(track(drafts.tolist(), "Training", updates)):
            windows = samplers[draft].draw()
            answer = network(windows.street, windows.site, windows.roughness.numpy(), draft)
            loss = _loss(answer, windows)
            if not loss.isfinite():
                raise ScaleSplitError("The training diverged; check the simulations' speeds.")
            loss.backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0, foreach=True)
            share = min((update + 1) / (WARM_UP * updates), 1, 1.25 * (1 - update / updates))
            optimizer.rate.fill_(rate * share)
            optimizer.step()
            optimizer.maintain(update + 1)
            if update + 1 == max(round(EARLY_POINT * updates), 1):
                early = [weight.detach().clone() for weight in network.parameters()]
    for weight, earlier in zip(network.parameters(), early, strict=True):
        weight.detach().lerp_(earlier, EARLY_SHARE)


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
