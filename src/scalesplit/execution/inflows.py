"""The flow that enters a domain, and whether a model has learned one like it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from scalesplit.data.dataset import Dataset, Pair
from scalesplit.data.fields import VELOCITY, Field, channel_slices
from scalesplit.data.solids import Mask
from scalesplit.execution.limits import Limits
from scalesplit.execution.moments import Moments
from scalesplit.execution.stores import stored_frames
from scalesplit.execution.training_data import sampled_frames, training_pairs
from scalesplit.grid.grid import Grid
from scalesplit.grid.regions import Region, side
from scalesplit.model.frames import Frames
from scalesplit.model.split import SplitModel

Vector = Float[np.ndarray, " 3"]
Vectors = Float[np.ndarray, "_inflow 3"]

SIDES = [(axis, end) for axis in range(3) for end in (0, -1)]
# Fluid enters by a side if it crosses it at this share of its speed, an angle of 3 degrees.
ENTERING = 0.05
# A mean velocity under this share of the typical speed is an accident of the eddies.
STEADY = 0.5
# How far an inflow may lie from the learned ones: in degrees, and as a share of their speed.
ANGLE_TOLERANCE, SPEED_TOLERANCE = 5.0, 0.1
# The directions between two learned ones are learned too, if those are at most this far apart.
WIDEST_GAP = 90.0 + ANGLE_TOLERANCE
SAMPLED_FRAMES = 6


class Entering(NamedTuple):
    """The mean velocity on the inlets, or on all sides if there is none; zero if it is eddies."""

    velocity: Vector
    inlets: tuple[Region, ...]


def velocity_channels(fields: Sequence[Field]) -> slice | None:
    return channel_slices(fields).get(Field(VELOCITY, 1))


def entering(frame: Frames, velocity: slice, solids: Mask | None) -> Entering:
    """Of row 0."""
    samples = {}
    for axis, end in SIDES:
        region = side(frame.grid.shape, axis, end)
        values = frame.read(0, region)[velocity].numpy(force=True).astype(np.float64)
        fluid = values.reshape(3, -1) if solids is None else values[:, ~solids.read(region)]
        if fluid.size:
            samples[axis, end] = fluid
    means = {place: values.mean(1) for place, values in samples.items()}
    chosen = inlet_sides(frame.grid, means)
    # Weighted by their flux, sides that let in little change the mean little.
    weights = {place: abs(means[place][place[0]]) for place in chosen} or dict.fromkeys(means, 1)
    total, speeds, cells = np.zeros(3), 0.0, 0.0
    for place, weight in weights.items():
        total += weight * samples[place].sum(1)
        speeds += weight * np.linalg.norm(samples[place], axis=0).sum()
        cells += weight * samples[place].shape[1]
    steady = np.linalg.norm(total) > STEADY * speeds
    inlets = tuple(side(frame.grid.shape, *place) for place in chosen)
    return Entering(total / cells if steady else np.zeros(3), inlets)


def inlet_sides(grid: Grid, means: Mapping[tuple[int, int], Vector]) -> list[tuple[int, int]]:
    """Of the sides, each an axis and an end with its mean velocity, those that fluid enters by."""
    least = ENTERING * max((float(np.linalg.norm(mean)) for mean in means.values()), default=0)
    return [
        (axis, end)
        for (axis, end), mean in means.items()
        if not grid.periodic[axis] and (-1 if end else 1) * mean[axis] > least
    ]


def inflows_of(data: Dataset, pairs: Iterable[Pair]) -> tuple[tuple[float, float, float], ...]:
    """Of a few frames of each trajectory, for a run to record."""
    if (velocity := velocity_channels(data.fields)) is None:
        return ()
    found = (
        entering(stored_frames(data, [(index, frame)]), velocity, data.statics.mask(index))
        for index, frames in sampled_frames(pairs, SAMPLED_FRAMES).items()
        for frame in frames
    )
    return tuple(dict.fromkeys(tuple(one.velocity.tolist()) for one in found))


def learned_inflows(model: SplitModel, data: Dataset | None) -> Vectors | None:
    """As the run records them, or as its training data show them; None if neither does."""
    if model.specification.provenance.inflows is None:
        if data is None or (found := training_pairs(model, data)) is None:
            return None
        record = model.specification.provenance.model_copy(update={"inflows": inflows_of(*found)})
        model.specification = model.specification.model_copy(update={"provenance": record})
    return np.reshape(model.specification.provenance.inflows or (), (-1, 3))


def angles(first: Vectors, second: Vectors) -> Float[np.ndarray, "first second"]:
    """In degrees."""
    first, second = (each / np.linalg.norm(each, axis=1, keepdims=True) for each in (first, second))
    return np.degrees(np.arccos((first @ second.T).clip(-1, 1)))


def directions(learned: Vectors) -> Vectors:
    """Unit vectors, about one for each degree that is learned."""
    moving = learned[learned.any(1)]
    units = moving / np.linalg.norm(moving, axis=1, keepdims=True)
    return units[np.unique((64 * units).round(), axis=0, return_index=True)[1]]


def covers_direction(learned: Vectors, velocity: Vector) -> bool:
    known = directions(learned)
    gaps, away = angles(known, known), angles(known, velocity[None])
    between = away + away.T <= gaps + 2 * ANGLE_TOLERANCE
    return bool((between & (gaps <= WIDEST_GAP)).any())


def covers_speed(learned: Vectors, velocity: Vector) -> bool:
    speeds, speed = np.linalg.norm(learned, axis=1), np.linalg.norm(velocity)
    margin = 1 + SPEED_TOLERANCE
    return bool(speeds.min() / margin <= speed <= speeds.max() * margin)


def require_inflow(
    model: SplitModel,
    data: Dataset | None,
    state: Frames,
    static: Frames | None,
    solids: Mask | None,
    limits: Limits,
    name: str,
) -> None:
    """Hold the flow that enters `state` against those that the model learned."""
    if (channels := velocity_channels(model.problem.fields)) is None:
        return
    if (learned := learned_inflows(model, data)) is None:
        _require_usual_mean(model, Moments.of(state, 0, static), channels, limits, name)
        return
    velocity = entering(state, channels, solids).velocity
    # Where some training frames had no steady inflow, its direction is left to chance.
    if not (velocity.any() and learned.size and learned.any(1).all()):
        return
    if not covers_direction(learned, velocity):
        limits.exceed(
            f"The inflow of {name} comes from a direction outside the trained range, "
            f"{angles(learned, velocity[None]).min():.0f}° from the nearest that the model learned."
        )
    if not covers_speed(learned, velocity):
        speeds = np.linalg.norm(learned, axis=1)
        limits.exceed(
            f"The inflow of {name} has a mean speed of {np.linalg.norm(velocity):.3g}, but the "
            f"model learned {speeds.min():.3g} to {speeds.max():.3g}. For another wind speed, "
            "start from a frame at a learned one and give --inflow speed=VALUE."
        )


def _require_usual_mean(
    model: SplitModel, moments: Moments, channels: slice, limits: Limits, name: str
) -> None:
    """All that is left of the learned inflows is the training frames' mean velocity."""
    usual, spread = model.envelope[:, :, channels].cpu().mean(1)
    change = moments.result()[0][channels] - usual
    if change.norm() > 1.5 * SPEED_TOLERANCE * max(usual.norm(), spread.norm()):
        limits.exceed(
            f"The mean velocity of {name} differs from that of the training data. The run does "
            "not record which inflows it learned, and its training data are not where it read them."
        )
