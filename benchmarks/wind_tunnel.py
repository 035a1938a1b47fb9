"""The wind model and its teacher against the wind tunnel of AIJ Case C, nine blocks.

FOLDER holds speeds.csv: probes x, y and z in metres, and a column of speeds in m/s for each
configuration, such as 2D_22.5 for a middle block two cubes high and a wind turned by 22.5°.
The measurements are by Nonomura, Kobayashi, Tominaga and Mochida (2003),
doi:10.5281/zenodo.15401791, as cleaned by Karadag and Kastner (2026), under CC BY 4.0.
"""

import argparse
import itertools
import time
from pathlib import Path

import numpy as np
from scipy.interpolate import RegularGridInterpolator

from scalesplit.wind import pedestrian
from scalesplit.wind.pedestrian.model import SHIPPED

CUBE = 0.2
ROOF_SPEED = 3.654
# The middle of the range that fits the tunnel's approach flow, 0.24 to 0.48 mm.
ROUGHNESS = 0.00036
CENTRES = np.arange(-0.995, 1, 0.01)


def blocks(middle: int) -> pedestrian.HeightMap:
    heights = np.zeros((len(CENTRES), len(CENTRES)))
    for y, x in itertools.product((-2 * CUBE, 0, 2 * CUBE), repeat=2):
        footprint = np.ix_(abs(CENTRES - y) < CUBE / 2, abs(CENTRES - x) < CUBE / 2)
        heights[footprint] = CUBE if x or y else middle * CUBE
    return pedestrian.HeightMap(heights, 0.01)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--simulate", action="store_true", help="Score the LES, not the model.")
    parser.add_argument("--model", type=Path, help="A trained model; by default the shipped one.")
    parser.add_argument("--record", action="store_true", help="Store the hit rate with the model.")
    options = parser.parse_args()
    answer = pedestrian.simulate_site
    if not options.simulate:
        answer = pedestrian.load_model(options.model).predict
    path = options.folder.expanduser() / "speeds.csv"
    probes = np.genfromtxt(path, delimiter=",", names=True, deletechars="")
    print("| case | hit rate | correlation | bias | hit rate of the approach speed | CPU s |")
    print("|---|---|---|---|---|---|")
    rows = []
    for case in probes.dtype.names[4:]:
        middle, turn = case.split("D_")
        start = time.process_time()
        ratios = answer(
            blocks(int(middle)),
            [270 + float(turn)],
            roughness=ROUGHNESS,
            height=probes["z"][0],
            reference_height=CUBE,
        )
        seconds = time.process_time() - start
        speeds = RegularGridInterpolator((CENTRES, CENTRES), ROOF_SPEED * ratios.mean[0])
        rows.append((speeds((probes["y"], probes["x"])), probes[case]))
        show(case, *rows[-1], probes["z"][0], f"{seconds:.1f}")
    hits = show("all", *np.concatenate(rows, axis=1), probes["z"][0], "")
    if options.record:
        model = pedestrian.load_model(options.model)
        model.errors["simulation_hit_rate" if options.simulate else "tunnel_hit_rate"] = hits
        model.save(options.model or SHIPPED)


def show(case: str, found: np.ndarray, measured: np.ndarray, height: float, seconds: str) -> float:
    allowed = np.maximum(0.25 * measured, 0.05 * ROOF_SPEED)
    approach = ROOF_SPEED * np.log1p(height / ROUGHNESS) / np.log1p(CUBE / ROUGHNESS)
    hits, rival = (np.mean(abs(speed - measured) <= allowed) for speed in (found, approach))
    correlation, bias = np.corrcoef(found, measured)[0, 1], found.mean() / measured.mean() - 1
    print(f"| {case} | {hits:.2f} | {correlation:.2f} | {bias:+.0%} | {rival:.2f} | {seconds} |")
    return round(float(hits), 3)


if __name__ == "__main__":
    main()
