"""Today's default beside that of an earlier checkout: error, time a step, and whole commands.

    git worktree add ../earlier f06de4e
    OMP_NUM_THREADS=1 python -m benchmarks.release ../earlier/src FOLDER DATA... [--minutes 5]
    python -m benchmarks.release ../earlier/src FOLDER DATA --commands [--large 256 512]

Both sides train for the same time through their own command; finished runs in FOLDER are reused.
Steps are timed in turns, so that a change in the machine's load touches both sides.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

import scalesplit
from scalesplit.data.writers.series import create_series
from scalesplit.grid.regions import blocks

PRECISIONS = ("bfloat16", "float32")
# Runs under either checkout, so it uses documented names alone.
PROBE = """
import json, sys, timeit, scalesplit
run, data, scored = sys.argv[1], scalesplit.open_dataset(sys.argv[2]), sys.argv[3] == "True"
found, state = {}, data.frame(0)
for precision in ("bfloat16", "float32"):
    model = scalesplit.load(run, precision=precision)
    found[precision] = min(timeit.repeat(lambda: model.predict(state), number=1, repeat=4))
if scored:
    found["error"] = scalesplit.evaluate(model, data, steps=1)["one_step_nmse"]
print(json.dumps(found))
"""
PEAK = """
import atexit, resource, sys
from scalesplit.cli.main import main
atexit.register(lambda: print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20))
main(sys.argv[1:])
"""


def python(source: Path, *arguments: object) -> str:
    environment = os.environ | {"PYTHONPATH": str(source)}
    # Importing today's package has set this, and the earlier one must not profit.
    environment.pop("THP_MEM_ALLOC_ENABLE", None)
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(
        command, env=environment, check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def trained(source: Path, run: Path, data: Path, minutes: float) -> Path:
    if not (run / "model.json").exists():
        python(source, "-m", "scalesplit", "train", data, "--out", run, "--minutes", minutes)
    return run


def compare_steps(sides: dict[str, Path], folder: Path, flows: list[Path], minutes: float) -> None:
    print("| flow | NMSE ×1e-3, earlier | today | bfloat16 ms | today | float32 ms | today |")
    for data in flows:
        runs = {
            name: trained(source, folder / name / data.stem, data, minutes)
            for name, source in sides.items()
        }
        found = {name: [] for name in sides}
        for scored in (True, False):
            for name, source in sides.items():
                found[name].append(
                    json.loads(python(source, "-c", PROBE, runs[name], data, scored))
                )
        cells = [
            f"{1e3 * min(probe[key] for probe in probes if key in probe):.3g}"
            for key in ("error", *PRECISIONS)
            for probes in found.values()
        ]
        print("|", " | ".join([data.stem, *cells]), "|", flush=True)


def tiled(data: scalesplit.Dataset, side: int, path: Path) -> Path:
    """One periodic frame, repeated to fill a cube of `side` cells."""
    if not path.exists():
        frame, grid = data.frame(0), scalesplit.Grid.uniform(side, data.grid.spacing)
        with create_series(path, grid=grid, fields=data.fields, times=[np.zeros(1)]) as series:
            for region in blocks(grid.shape, frame[0].size):
                series.write(frame, 0, region=region)
    return path


def stretched_run(run: Path, side: int, data: scalesplit.Dataset) -> Path:
    """The run as if it had been trained on the large cube, with the same coarse grid."""
    copy = run.with_name(f"{run.name}-{side}")
    copy.mkdir(exist_ok=True)
    # A closure belongs to the trained grid, and a best estimate from one frame does not use it.
    tensors = load_file(run / "model.safetensors")
    kept = {name: value for name, value in tensors.items() if not name.startswith("closure.")}
    save_file(kept, copy / "model.safetensors")
    content = json.loads((run / "model.json").read_text())
    content["architecture"].pop("closure", None)
    grid = scalesplit.Grid.uniform(side, data.grid.spacing)
    content["problem"]["grid"]["coordinates"] = grid.coordinates
    (copy / "model.json").write_text(json.dumps(content))
    return copy


def compare_commands(sides: dict[str, Path], folder: Path, flow: Path, large: list[int]) -> None:
    """The earlier command predicts in bfloat16 where it can, and draws nothing; so does today's."""
    data, out = scalesplit.open_dataset(flow), folder / "prediction.h5"
    print("| predict | side | seconds | peak GiB |")
    for side in [None, *large]:
        for name, source in sides.items():
            run, start, steps = folder / name / flow.stem, flow, 50
            if side is not None:
                run, start, steps = (
                    stretched_run(run, side, data),
                    tiled(data, side, folder / f"{side}.h5"),
                    1,
                )
            options = ["--steps", steps, "--out", out, "--memory", "2GiB"]
            options += ["--precision", "bfloat16", "--best-estimate"] * (name == "new")
            out.unlink(missing_ok=True)
            began = time.perf_counter()
            peak = float(python(source, "-c", PEAK, "predict", run, start, *options).split()[-1])
            seconds = time.perf_counter() - began
            print(
                f"| {side or data.shape[0]}³ × {steps} | {name} | {seconds:.1f} | {peak:.2f} |",
                flush=True,
            )
    out.unlink()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("earlier", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("data", type=Path, nargs="+")
    parser.add_argument("--minutes", type=float, default=5)
    parser.add_argument("--commands", action="store_true")
    parser.add_argument("--large", type=int, nargs="*", default=[256, 512])
    arguments = parser.parse_args()
    sides = {"old": arguments.earlier, "new": Path(scalesplit.__file__).parents[1]}
    if arguments.commands:
        compare_commands(sides, arguments.folder, arguments.data[0], arguments.large)
    else:
        compare_steps(sides, arguments.folder, arguments.data, arguments.minutes)


if __name__ == "__main__":
    main()
