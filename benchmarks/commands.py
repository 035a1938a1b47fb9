"""CPU seconds and peak memory of whole commands, beside those of an earlier checkout.

    OMP_NUM_THREADS=1 python -m benchmarks.commands ../earlier/src RUN DATA... [--only export]

Both checkouts must be able to load RUN. The first DATA is the run's own; others are only read.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import scalesplit


def jobs(run: Path, flows: list[Path]) -> list[list[object]]:
    found: list[list[object]] = [
        ["--help"],
        ["evaluate", run],
        ["predict", run, flows[0], "--out", "prediction.h5"],
        ["report", run, "--out", "report.html"],
        ["export", run, "--out", "step.onnx"],
    ]
    for data in flows:
        found += [
            ["inspect", data],
            ["convert", data, "--out", "converted.h5"],
            ["statistics", data, "--out", "statistics.nc"],
        ]
    return found


def cost(source: Path, job: list[object]) -> str:
    command = [sys.executable, "-m", "scalesplit", *map(str, job)]
    environment, quiet = os.environ | {"PYTHONPATH": str(source.absolute())}, subprocess.DEVNULL
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(command, cwd=folder, env=environment, stdout=quiet, stderr=quiet) as child,
    ):
        _, status, used = os.wait4(child.pid, 0)
    seconds = used.ru_utime + used.ru_stime
    return "failed" if status else f"{seconds:.1f} s, {used.ru_maxrss / 2**20:.2f} GiB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("earlier", type=Path)
    parser.add_argument("run", type=Path)
    parser.add_argument("data", type=Path, nargs="+")
    parser.add_argument("--only", nargs="+", metavar="COMMAND")
    arguments = parser.parse_args()
    sides = arguments.earlier, Path(scalesplit.__file__).parents[1]
    print("| command | earlier | today |")
    for job in jobs(arguments.run.absolute(), [path.absolute() for path in arguments.data]):
        if arguments.only is None or job[0] in arguments.only:
            name = " ".join(getattr(word, "name", str(word)) for word in job[:2])
            print("|", " | ".join([name, *(cost(side, job) for side in sides)]), "|", flush=True)


if __name__ == "__main__":
    main()
