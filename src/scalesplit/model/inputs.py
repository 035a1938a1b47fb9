"""The named inputs of a network. A new input is one more entry of `INPUTS`."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from scalesplit.data.fields import Field
from scalesplit.model.normalization import Normalization
from scalesplit.model.specification import Architecture, Problem

# Patches in physical units, by name: (patch, channel, x, y, z), or length one along an axis.
# Under "edges", a network that asks for it is told how the patches lie in the domain.
Inputs = dict[str, Any]


class Input(NamedTuple):
    # The tensor rank of each of its fields; a model with none does not take this input.
    ranks: Callable[[Problem, Architecture], tuple[int, ...]]
    # Its channels as the network sees them: float32, and of about unit size.
    normalize: Callable[[Inputs, Normalization, Problem], Tensor]


def _ranks(fields: tuple[Field, ...]) -> tuple[int, ...]:
    return tuple(field.rank for field in fields)


def _interval(inputs: Inputs, _: Normalization, problem: Problem) -> Tensor:
    shortest, longest = problem.interval_range
    return inputs["interval"].log() / math.log(longest / shortest)


def _parameters(inputs: Inputs, _: Normalization, problem: Problem) -> Tensor:
    """From -1 to 1 over the trained range; by ratios if all values are positive."""
    columns = []
    for values, (low, high) in zip(
        inputs["parameters"].unbind(1), problem.varied.values(), strict=True
    ):
        if low > 0:
            values, low, high = values.log(), math.log(low), math.log(high)
        columns.append((2 * values - low - high) / (high - low))
    return torch.stack(columns, 1).float()


# In the order of the networks' input channels, which stored weights depend on: add at the end.
# The coordinate features, which an operator makes itself, come after the static fields.
INPUTS = {
    "state": Input(
        lambda problem, _: _ranks(problem.fields),
        lambda inputs, scales, _: scales.state(
            scales.filled(inputs["state"], inputs.get("static"))
        ),
    ),
    "static": Input(
        lambda problem, _: (0,) * len(problem.static_channels),
        lambda inputs, scales, _: scales.static(inputs["static"]),
    ),
    # The step's length as a multiple of the usual one. Every model scales its change by it.
    "interval": Input(lambda problem, _: (0,) * problem.uneven, _interval),
    # Where no earlier frame is known, this repeats the state and `has_previous` is zero.
    "previous": Input(
        lambda problem, design: _ranks(problem.fields) * design.previous,
        lambda inputs, scales, _: scales.change.scaled(inputs["state"] - inputs["previous"]),
    ),
    "has_previous": Input(
        lambda _, design: (0,) * design.previous, lambda inputs, *_: inputs["has_previous"]
    ),
    # The prescribed fields at the start of the step, and at its end.
    "forcing": Input(
        lambda problem, _: _ranks(problem.forcing),
        lambda inputs, scales, _: scales.forcing(inputs["forcing"]),
    ),
    "next_forcing": Input(
        lambda problem, _: _ranks(problem.forcing),
        lambda inputs, scales, _: scales.forcing(inputs["next_forcing"]),
    ),
    "parameters": Input(lambda problem, _: (0,) * len(problem.varied), _parameters),
    # Zero gives the best estimate.
    "noise": Input(
        lambda _, design: (0,) * design.noise_channels, lambda inputs, *_: inputs["noise"]
    ),
}


def input_ranks(problem: Problem, architecture: Architecture) -> dict[str, tuple[int, ...]]:
    """The inputs that a model's networks take."""
    ranks = {name: entry.ranks(problem, architecture) for name, entry in INPUTS.items()}
    return {name: value for name, value in ranks.items() if value}
