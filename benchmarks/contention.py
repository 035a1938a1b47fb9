"""How much longer training takes while another program keeps one core busy.

python -m benchmarks.contention DATA [--minutes 0.4]
"""

import argparse
import subprocess
import sys
import tempfile

import scalesplit
from scalesplit.training.run_folder import read_history


def seconds(data: scalesplit.Dataset, minutes: float) -> float:
    """Of one update of the Child, at the size that a run of a few minutes gets."""
    network = {"width": 48, "products": 16, "cell_products": 64, "depth": 3}
    settings = {"parent": None, "child.network": network, "child.patch": 28}
    with tempfile.TemporaryDirectory() as folder:
        scalesplit.train(data, folder, minutes=minutes, settings=settings)
        first, *_, last = read_history(folder).records
    return (last.seconds - first.seconds) / last.step


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--minutes", type=float, default=0.4)
    arguments = parser.parse_args()
    data = scalesplit.open_dataset(arguments.data)
    quiet = seconds(data, arguments.minutes)
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as rival:
        try:
            busy = seconds(data, arguments.minutes)
        finally:
            rival.kill()
    print(f"quiet {1e3 * quiet:.0f} ms, busy {1e3 * busy:.0f} ms: {busy / quiet:.2f} times as long")


if __name__ == "__main__":
    main()
