"""The default recipe's long rollouts and ensembles, beside a long simulation.

    python benchmarks/long_runs.py FOLDER FLOW [--minutes 10] [--lag 1] [--steps 1000] [--seeds 1]

FOLDER keeps the data and the runs, and what is there is used again. benchmarks/outside_flows.py
makes fluidsim and convection; the other flows are simulated here. Each statistic is a mean over
all but the first 200 steps, and is followed by the simulation's own standard error. A row for
the training frames shows how near to the simulation any model of them can be expected to come.
"""

import argparse
import itertools
import time
from pathlib import Path

import numpy as np
import torch

import scalesplit
from scalesplit.data.splits import split_pairs
from scalesplit.evaluation.physics.scales import shell_bytes
from scalesplit.evaluation.statistics.sampling import scatter
from scalesplit.evaluation.verdict import signature as topics
from scalesplit.execution.keeping import keeping
from scalesplit.execution.stores import stored_static
from scalesplit.model.frames import HeldFrames
from scalesplit.training.recipes.recipe import parse_assignment
from scalesplit.workflows.simulate import simulate

# By flow, the files of the training record and of the reference, with their options.
SIMULATED = {
    "isotropic": ({"size": 64, "frames": 160}, {"size": 64, "frames": 400, "seed": 7}),
    "mhd": (
        {"size": 32, "frames": 160},
        {"size": 32, "frames": 1000, "seed": 7, "trajectories": 1},
    ),
}
SPIN_UP, SAMPLES = 200, 100
STARTS, MEMBERS, LEADS = 4, 4, 15


def open_flow(folder: Path, flow: str, lag: int):
    """The training record and the reference."""
    if flow == "urban":
        # Another seed would be another district.
        if not (path := folder / "urban.h5").exists():
            simulate("urban", path, size=48, frames=600)
        spans = {"frames": ":200", "lag": lag}, {"frames": "200:"}
        return [scalesplit.open_dataset(path, **options) for options in spans]
    suffix = ".h5" if flow in SIMULATED else ""
    paths = folder / f"{flow}{suffix}", folder / f"{flow}-reference{suffix}"
    for path, options in zip(paths, SIMULATED.get(flow, ()), strict=False):
        if not path.exists():
            simulate(flow, path, **options)
    return scalesplit.open_dataset(paths[0], lag=lag), scalesplit.open_dataset(paths[1])


def held(model, frame):
    return HeldFrames(torch.as_tensor(frame)[None], model.grid)


def measured(model, signer, frames):
    """By quantity, a row for each frame."""
    found = [signer.measure(one, one, model.interval) for one in (held(model, f) for f in frames)]
    return {key: np.stack([one[key].values for one in found]) for key in found[0]}


def frames_of(data):
    places = [(i, t) for t in range(data.trajectory_count) for i in range(data.frame_count(t))]
    return (data.frame(*place) for place in places[:: max(len(places) // (2 * SAMPLES), 1)])


def compare(title, ours, theirs):
    parts = []
    for key, series in theirs.items():
        mine, true = ours[key].mean(0), series.mean(0)
        error = scatter(series).error(len(series))
        of_velocity = key.subject == "velocity"
        if of_velocity and key.topic in (topics.ENERGY, topics.SKEWNESS, topics.FLATNESS):
            parts.append(f"{key.topic.name} {mine[0] / true[0]:.2f} ±{abs(error / true)[0]:.2f}")
        elif of_velocity and key.topic == topics.SPECTRUM:
            resolved = true > topics.RESOLVED * true.max()
            ratios, errors = (mine / true)[resolved], (error / true)[resolved]
            span = f"{ratios.min():.2f} to {ratios.max():.2f} ±{errors.max():.2f}"
            parts.append(f"{key.axis} {span} ({np.sum(abs(ratios - 1) > 0.2)} outside)")
        elif of_velocity and key.topic == topics.CHECKERBOARD:
            energy = theirs[topics.Quantity(topics.ENERGY, "velocity")].mean()
            parts.append(f"checkerboard {mine[0] / energy:.0e} (data {true[0] / energy:.0e})")
        elif key.topic == topics.FLUX and key.subject == "buoyancy":
            peak = true.max()
            parts.append(f"flux {abs(mine - true).max() / peak:.3f} ±{error.max() / peak:.3f}")
        elif key.topic == topics.FLUX and key.subject.startswith("buoyancy"):
            parts.append(f"its fluctuation {ours[key].std() / series.std():.2f}")
    print(f"{title}: {'; '.join(parts)}", flush=True)


def long_run(model, signer, start, steps, seed, theirs):
    kept, began = [], time.process_time()
    stride = max((steps - SPIN_UP) // SAMPLES, 1)
    try:
        kept += itertools.islice(model.rollout(start, steps, seed=seed), SPIN_UP, None, stride)
    except scalesplit.DivergedError as error:
        return print(f"seed {seed}: {error}")
    seconds = (time.process_time() - began) / steps
    compare(f"seed {seed}, {1e3 * seconds:.0f} ms a step", measured(model, signer, kept), theirs)
    if steps > 1000:
        compare("  its last third", measured(model, signer, kept[-len(kept) // 3 :]), theirs)
    worst = {}
    for one in keeping(model, held(model, kept[-1]), held(model, start), signer.solids):
        worst[one.kind] = max(worst.get(one.kind, (0, 0)), (one.value, one.data))
    print("  " + "; ".join(f"{kind} {a:.0e} (data {b:.0e})" for kind, (a, b) in worst.items()))
    return None


def ensembles(model, data, pairs):
    """From test frames, in units of each channel's spread."""
    lag, scale = data.lag, model.child.normalization.state.scale.numpy()
    last = {pair.trajectory: pair.end for pair in pairs}
    leads = min(LEADS, max((last[pair.trajectory] - pair.start) // lag for pair in pairs))
    pairs = [pair for pair in pairs if pair.start + leads * lag <= last[pair.trajectory]]
    squares = np.zeros((2, leads))
    for index in np.unique(np.linspace(0, len(pairs) - 1, STARTS).round().astype(int)):
        trajectory, first = pairs[index][:2]
        rollout = model.rollout(data.frame(first, trajectory), leads, members=MEMBERS, seed=first)
        for step, members in enumerate(rollout):
            errors = (members - data.frame(first + (step + 1) * lag, trajectory)) / scale
            spread = errors.var(0, ddof=1) * (MEMBERS + 1) / MEMBERS
            squares[:, step] += spread.mean(), np.square(errors.mean(0)).mean()
    ratios = np.sqrt(squares[0] / squares[1])
    print(f"spread over error, {leads} steps: {ratios.min():.2f} to {ratios.max():.2f}")


def one_step(model, data, pairs):
    fluid = model.load_static()[0].numpy() < 0.5 if model.problem.has_solids else ...
    errors = []
    for trajectory, start, end, _ in pairs[data.lag :: max(len(pairs) // 16, 1)] or pairs:
        earlier, state, truth = (data.frame(i, trajectory) for i in (start - data.lag, start, end))
        made = [model.predict(state), model.predict(state, previous=earlier)]
        squares = [np.square(one[:, fluid]).reshape(len(one), -1).sum(1) for one in made - truth]
        errors.append(squares / np.square(truth[:, fluid]).reshape(len(truth), -1).sum(1))
    alone, second = 1e3 * np.mean(errors, (0, 2))
    print(f"one-step NMSE ×1e-3: {alone:.3f} from one frame, {second:.3f} from two", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("flow", choices=[*SIMULATED, "urban", "fluidsim", "convection"])
    for name, usual in {"minutes": 10.0, "lag": 1, "steps": 1000, "seeds": 1}.items():
        parser.add_argument(f"--{name}", type=type(usual), default=usual)
    parser.add_argument("--prefer", default="balance")
    parser.add_argument("--set", action="append", default=[], help="another design")
    asked = parser.parse_args()
    data, reference = open_flow(asked.folder, asked.flow, asked.lag)
    name = "-".join([asked.flow, f"lag{asked.lag}", asked.prefer, *asked.set])
    options = {"minutes": asked.minutes, "prefer": asked.prefer}
    settings = dict(map(parse_assignment, asked.set))
    model = scalesplit.train(data, asked.folder / "runs" / name, settings=settings, **options)
    model.use_precision("auto")
    solids = stored_static(data, [0]) if model.problem.has_solids else None
    shells = bool(shell_bytes(model.grid, torch.float32, model.problem.has_solids))
    signer = topics.Signer(model.problem, held(model, data.frame(0)), solids, shells)
    theirs, test = measured(model, signer, frames_of(reference)), split_pairs(data).test
    compare("the training record", measured(model, signer, frames_of(data)), theirs)
    one_step(model, data, test)
    if model.draws:
        ensembles(model, data, test)
    for seed in range(asked.seeds):
        long_run(
            model, signer, data.frame(test[0].start, test[0].trajectory), asked.steps, seed, theirs
        )


if __name__ == "__main__":
    main()
