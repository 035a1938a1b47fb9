"""Whole trainings: on users' simulations, and the one behind the shipped weights."""

import copy
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from scalesplit.errors import ScaleSplitError
from scalesplit.wind.pedestrian.coverage import Coverage
from scalesplit.wind.pedestrian.learning import scores
from scalesplit.wind.pedestrian.learning.examples import Example
from scalesplit.wind.pedestrian.learning.fitting import fit
from scalesplit.wind.pedestrian.model import Card, WindModel
from scalesplit.wind.pedestrian.network import WindNetwork

# Faster or longer fine-tuning learns a few simulations by heart, and does worse on other sites.
RATE, FINE_TUNING_RATE = 2e-3, 1e-4
UPDATES, FINE_TUNING_UPDATES = 9000, 150
SHIPPED_DISTRICTS, SHIPPED_DRAFTS = 114, 680


def train_model(
    training: Sequence[Example],
    validation: Sequence[Example],
    *,
    updates: int | None = None,
    start: WindModel | None = None,
    seed: int = 0,
) -> WindModel:
    """Train afresh or from `start`. The validation examples set the intervals and the errors."""
    if not training or not validation:
        raise ScaleSplitError("Training needs two simulated winds at least: one is held out.")
    if updates is None:
        updates = FINE_TUNING_UPDATES if start else UPDATES
    if updates < 1:
        raise ScaleSplitError(f"The number of updates must be at least 1, not {updates}.")
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        network = copy.deepcopy(start.network) if start else WindNetwork()
    fit(network, training, updates=updates, rate=FINE_TUNING_RATE if start else RATE, seed=seed)
    # A draft's cells are too coarse to vouch for a site.
    seen = [
        Coverage.of(one.roofs, one.roughness) for one in (*training, *validation) if one.cell == 1
    ]
    coverage = Coverage.union([*seen, start.card.coverage] if start else seen)
    card = Card(format_version=network.format_version, coverage=coverage)
    misses = scores.interval_misses(WindModel(network, card), validation)
    factors = np.quantile(misses, scores.COVERAGE, axis=1).tolist()
    model = WindModel(network, card.model_copy(update={"interval_factors": tuple(factors)}))
    # These examples' coverage is right by construction, so it is no measurement.
    return _with_errors(model, scores.speed_errors(scores.predictor(model), validation))


def rebuild_model(
    folder: Path,
    *,
    districts: int = SHIPPED_DISTRICTS,
    drafts: int = SHIPPED_DRAFTS,
    updates: int | None = None,
) -> WindModel:
    """Simulate the districts that `folder` lacks, train on them, and measure the test errors."""
    from scalesplit.wind.pedestrian.learning import district_set

    district_set.simulate_districts(folder, districts, drafts)
    training, validation, test = (
        district_set.load_part(folder, part, districts, drafts)
        for part in ("training", "validation", "test")
    )
    changed = district_set.load_part(folder, "test", districts, changed=True)
    model = train_model(training, validation, updates=updates)
    errors = scores.measure(model, test, list(zip(test, changed, strict=True)))
    counts = {
        "training_districts": len(training) - drafts,
        "drafts": drafts,
        "test_districts": len(test),
    }
    return _with_errors(model, errors | counts)


def _with_errors(model: WindModel, errors: dict[str, float]) -> WindModel:
    return WindModel(model.network, model.card.model_copy(update={"errors": errors}))
