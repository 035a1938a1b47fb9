"""The training pairs as steps of the trained model."""

from collections.abc import Mapping

import numpy as np

from scalesplit.model.closure.closure import Step
from scalesplit.model.frames import Frames
from scalesplit.model.noise import NoiseFrames
from scalesplit.training.extents import Extent


def step_of(extent: Extent, row: int) -> tuple[dict[str, Frames], Frames]:
    """The inputs of one pair, and its true end."""
    pair = extent.fine.chosen(np.array([row]))
    return pair.inputs, pair.target


def forecast_of(extent: Extent, row: int) -> tuple[Step, Frames]:
    """The best estimate for one pair, and its true end."""
    inputs, truth = step_of(extent, row)
    forecast = extent.model.step(inputs, extent.workspace).state
    return Step(inputs["state"], forecast, inputs.get("static")), truth


def draws_for(extent: Extent, seed: tuple[int, ...]) -> Frames:
    return NoiseFrames([seed], extent.model.grid, len(extent.model.channels))


def drawn(
    extent: Extent, row: int, carried: Mapping[str, Frames], seed: tuple[int, ...]
) -> dict[str, Frames]:
    """One random step, which returns what the next is to be given in place of its pair's inputs."""
    inputs = {**step_of(extent, row)[0], **carried, "draws": draws_for(extent, seed)}
    prediction = extent.model.step(inputs, extent.workspace)
    assert prediction.memory is not None
    return {"state": prediction.state, "memory": prediction.memory}
