"""How much longer training takes while another program keeps one core busy.

python -m benchmarks.contention DATA [--updates 400]
"""

import argparse
import subprocess
import sys
import tempfile

import scalesplit
from scalesplit.training.run_folder import read_history


def seconds(data: scalesplit.Dataset, updates: int) -> float:
    """Of the Child's updates, at the size that a short run gets."""
    settings = {"parent_training.steps": 2, "fine_tuning.steps": updates}
    with tempfile.TemporaryDirectory() as folder:
        scalesplit.train(data, folder, minutes=2.5, settings=settings)
        first, *_, last = (r for r in read_history(folder).records if r.stage == "fine_tuning")
    return last.seconds - first.seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--updates", type=int, default=400)
    arguments = parser.parse_args()
    data = scalesplit.open_dataset(arguments.data)
    quiet = seconds(data, arguments.updates)
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as rival:
        try:
            busy = seconds(data, arguments.updates)
        finally:
            rival.kill()
    print(f"quiet {quiet:.1f} s, busy {busy:.1f} s: {busy / quiet:.2f} times as long")


if __name__ == "__main__":
    main()
