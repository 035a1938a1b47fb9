"""A model's errors against simulations that it has not seen."""

from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Float

from scalesplit.wind.pedestrian.learning.examples import Example
from scalesplit.wind.pedestrian.model import WindModel
from scalesplit.wind.pedestrian.site import gust_speed

COVERAGE = 0.9
# A change counts where the simulated mean speed differs by more than this share.
NOTABLE_CHANGE = 0.2

# The mean and the deviation on an example's lattice, and perhaps more after them.
Predictor = Callable[[Example], Float[np.ndarray, "field x y"]]


def predictor(model: WindModel) -> Predictor:
    return lambda example: model.on_lattice(example.roofs, example.roughness, example.level)


def speed_errors(predict: Predictor, examples: Sequence[Example]) -> dict[str, float]:
    """Absolute errors and biases in the streets over each site's mean, averaged over the sites."""
    rows = []
    for example in examples:
        found, true = (_speeds(part, example) for part in (predict(example), example.truth))
        error = (found - true) / true.mean(axis=1, keepdims=True)
        rows.append([*abs(error).mean(axis=1), *error.mean(axis=1)])
    names = ("mean_error", "gust_error", "mean_bias", "gust_bias")
    return dict(zip(names, np.mean(rows, axis=0).tolist(), strict=True))


def interval_misses(model: WindModel, examples: Sequence[Example]) -> Float[np.ndarray, "2 place"]:
    """Errors of the mean and the gust in the streets, in half widths of their intervals."""
    misses = []
    for example in examples:
        fields = predictor(model)(example)
        ratios = _speeds(example.truth, example).clip(1e-3) / _speeds(fields, example)
        misses.append(abs(np.log(ratios)) / fields[2:, example.streets])
    return np.concatenate(misses, axis=1)


def sign_agreement(predict: Predictor, pairs: Sequence[tuple[Example, Example]]) -> float:
    """The share of the notably changed ground on which the predicted change has the right sign."""
    agreeing = []
    for before, after in pairs:
        change = after.truth[0] - before.truth[0]
        notable = before.ground & after.ground & (abs(change) > NOTABLE_CHANGE * before.truth[0])
        agreeing.append(((predict(after)[0] - predict(before)[0]) * change > 0)[notable])
    return float(np.concatenate(agreeing).mean())


def measure(
    model: WindModel, examples: Sequence[Example], pairs: Sequence[tuple[Example, Example]] = ()
) -> dict[str, float]:
    errors = speed_errors(predictor(model), examples)
    covered = (interval_misses(model, examples) <= 1).mean(axis=1).tolist()
    errors |= {"mean_coverage": covered[0], "gust_coverage": covered[1]}
    if pairs:
        errors["sign_agreement"] = sign_agreement(predictor(model), pairs)
    return {name: round(value, 4) for name, value in errors.items()}


def _speeds(fields: np.ndarray, example: Example) -> Float[np.ndarray, "2 place"]:
    mean, deviation = fields[:2, example.streets]
    return np.stack([mean, gust_speed(mean, deviation)])
