"""Is each baseline's learning rate fair? A search on validation frames of a 64³ flow.

    OMP_NUM_THREADS=1 python -m benchmarks.learning_rates FLOW [BASELINE ...]

From the recipe's rate it steps by factors of three until both neighbours of the best are worse.
Trials train on 32³ crops, so that they get about as many updates as a row of `compare`, sooner.
"""

import argparse
import functools
import math
import tempfile

import scalesplit
from scalesplit.progress import console
from scalesplit.training.baselines import BASELINES
from scalesplit.training.run_folder import read_history

UPDATES = 600
# Half the side holds half as many waves or elements of the same size.
HALVED = {
    "fno": {"child.network.modes": 8},
    "mg-tfno": {"child.network.modes": 12},
    "eddyformer": {"child.network.elements": 4},
}


def validation_error(data: scalesplit.Dataset, name: str, rate: float) -> float:
    """As a share of persistence's."""
    settings = {
        "child.patch": 32,
        "fine_tuning.steps": UPDATES,
        "fine_tuning.learning_rate": rate,
    } | HALVED.get(name, {})
    with tempfile.TemporaryDirectory() as run:
        try:
            scalesplit.train(data, run, recipe=name, minutes=5, settings=settings)
        except scalesplit.ScaleSplitError as error:
            print(f"{name} at {rate:.2g}: {error}")
            return math.inf
        last = read_history(run).records[-1]
    return last.validation / last.persistence


def search(data: scalesplit.Dataset, name: str) -> dict[float, float]:
    errors: dict[float, float] = {}

    @functools.cache
    def trial(power: int) -> float:
        rate = BASELINES[name].short_rate * 3**power
        errors[rate] = validation_error(data, name, rate)
        return errors[rate]

    centre = 0
    while (best := min(centre, centre - 1, centre + 1, key=trial)) != centre:
        centre = best
    return dict(sorted(errors.items()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("flow")
    parser.add_argument("baselines", nargs="*", default=list(BASELINES))
    arguments = parser.parse_args()
    console.quiet = True
    data = scalesplit.open_dataset(arguments.flow)
    for name in arguments.baselines:
        trials = [f"{rate:.2g}: {error:.3f}" for rate, error in search(data, name).items()]
        print(f"{name}: {', '.join(trials)}", flush=True)


if __name__ == "__main__":
    main()
