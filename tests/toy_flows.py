"""Small analytic flows and quick recipes for the tests of whole runs."""

import numpy as np

from scalesplit import Field, Grid, from_arrays, train

FIELDS = (Field("pressure"), Field("velocity", 1))
PAPER = {
    "child.patch": 8,
    "child.network": {"width": 8, "depth": 2, "modes": 3},
    "parent.network": {"width": 8, "depth": 1, "modes": 2},
    "coarse": 6,
    "parent_training.steps": 4,
    "pretraining.steps": 4,
    "fine_tuning.steps": 4,
    # The recipe would choose these by the machine.
    "parent_training.learning_rate": 4e-3,
    "pretraining.learning_rate": 4e-3,
    "fine_tuning.learning_rate": 4e-3,
}
DEFAULT = {
    "child.patch": 8,
    "child.network": {"width": 8, "depth": 2},
    "parent.network": {"width": 8, "depth": 1},
    "coarse": 6,
    "parent_training.batch": 1,
    "fine_tuning.batch": 2,
    "parent_training.steps": 4,
    "fine_tuning.steps": 4,
}
RECIPES = {"paper": PAPER, "default": DEFAULT}


def quick_train(data, out, recipe="paper", settings=None, **options):
    options.setdefault("device", "cpu")
    changes = RECIPES[recipe] | (settings or {})
    if data.fine_shape is not None:
        changes = {key: value for key, value in changes.items() if key.startswith("parent")}
    return train(data, out, recipe=recipe, settings=changes, **options)


def drifting(shape=(12, 10, 8), times=range(12), channels=4, seed=0):
    """Random long waves that move 0.4 cells along x in unit time."""
    generator = np.random.default_rng(seed)
    x, y, z = np.meshgrid(*(2 * np.pi * np.arange(n) / n for n in shape), indexing="ij")
    waves = generator.integers(-2, 3, (channels, 8, 3))
    phases = generator.uniform(0, 2 * np.pi, (channels, 8, 1, 1, 1))
    positions = [np.stack([x - 0.8 * np.pi * time / shape[0], y, z]) for time in times]
    return np.float32([np.cos(np.tensordot(waves, at, 1) + phases).sum(1) for at in positions])


def dataset(frames=None, periodic=(True, True, True), fields=FIELDS, **options):
    frames = drifting() if frames is None else frames
    grid = Grid.uniform(frames.shape[-3:], periodic=periodic)
    options.setdefault("times", np.arange(frames.shape[-5], dtype=float))
    return from_arrays(frames, fields=fields, grid=grid, **options)
