"""The default recipe against `paper` on the three example flows, at equal CPU time.

    OMP_NUM_THREADS=1 python -m benchmarks.yardstick [--folder yardstick] [ROW ...]

It simulates what is missing, trains each row through the command, scores it on the test set and
prints the table. Finished rows are reused, so several copies can take a core and some rows each.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.fft import dct

import scalesplit
from scalesplit.data.splits import split_pairs
from scalesplit.grid.regions import whole

FLOWS = {
    "isotropic": {"frames": 160},
    "mhd": {"frames": 12, "trajectories": 10},
    "urban": {"frames": 200},
}
LONG_ROLLOUT = 200


class Row(NamedTuple):
    flow: str
    recipe: str
    minutes: float = 10
    settings: str = ""


# The rows on data need have fixed sizes and updates, so that a GPU can stand in for hours of CPU.
# The paper's are what an hour on two cores allows; ours on an eighth needs a quarter of that time.
EIGHTH = """
    data_fraction=0.125 coarse=24 compile=false parent.network.width=16 parent.network.depth=4
    child.patch=16 child.network.width=32 child.network.products=16 child.network.depth=5
    child.network.fold=1 child.network.cell_products=0 parent.network.fold=1
    parent.network.cell_products=0 parent.network.products=16
    parent_training.steps=3000 parent_training.batch=1 fine_tuning.steps=10000 fine_tuning.batch=1
"""
HOUR = """
    parent.network.width=24 parent.network.depth=2 child.network.width=48 child.network.depth=4
    parent_training.steps=12000 parent_training.learning_rate=6e-3 pretraining.steps=3600
    pretraining.learning_rate=3e-3 fine_tuning.steps=22000 fine_tuning.learning_rate=6e-3
"""
ROWS = {f"{flow}-{recipe}": Row(flow, recipe) for flow in FLOWS for recipe in ("default", "paper")}
ROWS |= {
    "isotropic-no-parent": Row("isotropic", "default", settings="parent=none"),
    "isotropic-paper-50": Row("isotropic", "paper", minutes=50),
    "mhd-default-eighth": Row("mhd", "default", minutes=600, settings=EIGHTH),
    "mhd-paper-hour": Row("mhd", "paper", minutes=600, settings=HOUR),
}


def energy_and_spectrum(velocity: np.ndarray, fluid: np.ndarray) -> tuple[float, np.ndarray]:
    """Kinetic energy, and the cosine spectrum along x, which needs no periodic axis."""
    velocity = velocity * fluid
    spectrum = np.square(dct(velocity, axis=1)).mean((0, 2, 3))
    return float(np.square(velocity).sum() / fluid.sum() / 2), spectrum


def long_rollout(model: scalesplit.Surrogate, data: scalesplit.Dataset) -> str:
    """Energy as a share of the data's extremes, and the worst excess in the spectrum's top half."""
    velocity = [index for index, name in enumerate(data.channels) if name.startswith("velocity")]
    fluid = np.ones(data.shape, bool)
    if model.problem.has_solids:
        fluid = data.read_static(whole(data.shape))[0] < 0.5
    split = split_pairs(data)
    truth = [data.frame(pair.start, pair.trajectory) for part in split for pair in part[::3]]
    first = data.frame(split.test[0].start, split.test[0].trajectory)
    try:
        ours = [
            energy_and_spectrum(frame[velocity], fluid)
            for frame in model.rollout(first, LONG_ROLLOUT)
        ]
    except scalesplit.DivergedError as error:
        return str(error)
    theirs = [energy_and_spectrum(frame[velocity], fluid) for frame in truth]
    (energy, spectra), (true_energy, true_spectra) = (
        zip(*ours, strict=True),
        zip(*theirs, strict=True),
    )
    ratio = (np.mean(spectra[-20:], 0) / np.mean(true_spectra, 0))[data.shape[0] // 2 :]
    return (
        f"energy {min(energy) / min(true_energy):.2f} of the data's lowest to "
        f"{max(energy) / max(true_energy):.2f} of its highest; "
        f"small scales {ratio.min():.2f} to {ratio.max():.2f}"
    )


def scores(name: str, folder: Path) -> dict:
    row, result = ROWS[name], folder / f"{name}.json"
    if result.exists():
        return json.loads(result.read_text())
    flow, run = folder / f"{row.flow}.h5", folder / name
    if not flow.exists():
        scalesplit.simulate(row.flow, flow, size=64, **FLOWS[row.flow])
    command = [sys.executable, "-m", "scalesplit", "train", flow, "--out", run]
    command += ["--recipe", row.recipe, "--minutes", str(row.minutes)]
    command += [part for setting in row.settings.split() for part in ("--set", setting)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    model, data = scalesplit.load(run), scalesplit.open_dataset(flow)
    found = scalesplit.evaluate(model, data, steps=2 if row.flow == "mhd" else 15)
    if row == Row(row.flow, "default"):
        found["long_rollout"] = long_rollout(model, data)
    result.write_text(json.dumps(found))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"any of {', '.join(ROWS)}; all by default")
    parser.add_argument("--folder", type=Path, default=Path("yardstick"))
    arguments = parser.parse_args()
    keys = ("one_step_nmse", "persistence_nmse", "rollout_nmse", "rollout_persistence_nmse")
    print(
        "| row | one step | persistence | rollout | persistence | 200 steps |\n" + "|---" * 6 + "|"
    )
    for name in arguments.rows or ROWS:
        found = scores(name, arguments.folder)
        errors = ["diverged" if found[key] is None else f"{1e3 * found[key]:.3g}" for key in keys]
        print("|", " | ".join([name, *errors, found.get("long_rollout", "")]), "|", flush=True)


if __name__ == "__main__":
    main()
