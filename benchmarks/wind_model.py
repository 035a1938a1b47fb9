"""The wind model on the test districts, beside its cheapest rivals and the LES's own noise.

FOLDER holds the simulations of `scalesplit train-wind --rebuild FOLDER`.
"""

import argparse
import dataclasses
import itertools
import time
from pathlib import Path

import numpy as np

from scalesplit.wind.pedestrian import HeightMap, WindModel, load_model
from scalesplit.wind.pedestrian.learning import scores
from scalesplit.wind.pedestrian.learning.district_set import (
    HELD_OUT_BELOW,
    example_path,
    load_part,
    part_of,
)
from scalesplit.wind.pedestrian.learning.examples import Example
from scalesplit.wind.pedestrian.network import approach_statistics
from scalesplit.wind.pedestrian.similarity import level_weights


def approach(example: Example) -> np.ndarray:
    levels = approach_statistics(np.array([example.roughness]))[0, :, :, 0, 0].numpy()
    return (levels @ level_weights(example.level, 1))[:, None, None] * np.ones(example.ground.shape)


def single_runs(folder: Path, *, again: bool) -> list[tuple[Example, Example]]:
    """One of the two simulations of each test district, before and after its change."""
    numbers = [number for number in range(HELD_OUT_BELOW) if part_of(number) == "test"]
    before, after = (
        [Example.load(example_path(folder, one, changed=changed, again=again)) for one in numbers]
        for changed in (False, True)
    )
    return list(zip(before, after, strict=True))


def show_scatter(predict: scores.Predictor, folder: Path) -> None:
    """Against single simulations, the model can be compared with the LES itself."""
    first, second = (single_runs(folder, again=again) for again in (False, True))
    twins = dict(zip(itertools.chain(*first), itertools.chain(*second), strict=True))
    for name, rival in ("model", predict), ("the second LES", lambda one: twins[one].truth):
        show(f"{name}, against the first LES alone", rival, [before for before, _ in first])
        print(f"  its change has the right sign on {scores.sign_agreement(rival, first):.1%}")


def show(name: str, predict: scores.Predictor, examples: list[Example]) -> None:
    mean, gust, *biases = scores.speed_errors(predict, examples).values()
    print(f"| {name} | {mean:.1%} | {gust:.1%} | {biases[0]:+.1%} | {biases[1]:+.1%} |")


def time_a_site(model: WindModel) -> None:
    """500 m of blocks up to 60 m tall, with twice that height of open ground round them."""
    lots = np.random.default_rng(0).uniform(10, 60, (12, 12))
    site = HeightMap(np.pad(np.kron(lots, np.pad(np.ones((28, 28)), 7)), 120), 1.0)
    start, wall = time.process_time(), time.perf_counter()
    model.predict(site, np.arange(16) * 22.5, roughness=0.3)
    seconds = time.process_time() - start, time.perf_counter() - wall
    print("16 directions on a 500 m site: {:.1f} s of CPU, {:.1f} s in all".format(*seconds))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", type=Path, help="A trained model; by default the shipped one.")
    options = parser.parse_args()
    model, folder = load_model(options.model), options.folder.expanduser()
    training, test = (load_part(folder, part, HELD_OUT_BELOW) for part in ("training", "test"))
    pairs = list(zip(test, load_part(folder, "test", HELD_OUT_BELOW, changed=True), strict=True))
    usual = np.median(np.hstack([one.truth[:, one.streets] for one in training]), axis=1)
    predict = scores.predictor(model)

    print(
        "| | mean speed | gust speed | bias of the mean | bias of the gust |\n" + "|---" * 5 + "|"
    )
    show("model", predict, test)
    show("the approach wind everywhere", approach, test)
    show("one speed for all streets", lambda one: usual[:, None, None] + 0 * approach(one), test)
    whole = [dataclasses.replace(one) for one in test]
    for one in whole:
        vars(one)["streets"] = one.ground
    show("model, on the whole map", predict, whole)
    show("the approach wind, on the whole map", approach, whole)
    show_scatter(predict, folder)
    each = [scores.speed_errors(predict, [one])["mean_error"] for one in test]
    print("The mean speed's error by district:", *(f"{error:.0%}" for error in each))
    print(scores.measure(model, test, pairs))
    after = {id(one) for _, one in pairs}
    rival = scores.sign_agreement(lambda one: approach(one) + (id(one) in after), pairs)
    print(f"The right sign by always saying that the change makes it windier: {rival:.0%}")
    time_a_site(model)


if __name__ == "__main__":
    main()
