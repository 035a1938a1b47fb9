"""What its constraints do to a trained model: its error, how well it keeps them, and their cost.

    python benchmarks/constraints.py RUN DATA

A run that has no constraints is given those that the data obey.
"""

import sys
import time

import torch

from scalesplit import load, open_dataset
from scalesplit.data.constraints.choices import choose_constraints
from scalesplit.data.constraints.kinds import Constraints
from scalesplit.data.splits import split_pairs
from scalesplit.execution.keeping import keeping
from scalesplit.model.constraints.imposing import impose
from scalesplit.model.executor import Executor
from scalesplit.model.frames import HeldFrames

STEPS = 30


def main(run: str, path: str) -> None:
    model, data = load(run, device="cpu"), open_dataset(path)
    split = split_pairs(data)
    found = choose_constraints(data, split.train, ["auto"])
    model.specification = model.specification.model_copy(update={"constraints": found})

    def frame(pair, index):
        return torch.from_numpy(data.frame(index, pair.trajectory))

    def held(values):
        return HeldFrames(values[None].clone(), data.grid)

    start = frame(split.test[0], split.test[0].start)
    for title, model.constraints in (("without", Constraints()), ("with", found.held)):
        errors = []
        for pair in split.test:
            truth, predicted = frame(pair, pair.end), model.predict(frame(pair, pair.start))
            errors.append(
                ((predicted - truth).square().mean((1, 2, 3)) / truth.var((1, 2, 3))).mean()
            )
        print(f"{title} constraints: one-step NMSE {torch.stack(errors).mean():.3e}")
        *_, last = model.rollout(start, STEPS)
        for each in keeping(model, held(last), held(start)):
            print(f"  step {STEPS}, {each.description}: {each.value:.1e} (data {each.data:.1e})")
    seconds = []
    for _ in range(10):
        state, began = held(start), time.process_time()
        impose(state, {"state": state}, found.held, model.problem, Executor(model.device))
        seconds.append(time.process_time() - began)
    print(f"imposing them takes {1e3 * min(seconds):.1f} ms of CPU time")


if __name__ == "__main__":
    main(*sys.argv[1:])
