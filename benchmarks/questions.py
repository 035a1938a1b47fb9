"""How well a model answers new questions: another viscosity, a larger domain, a given force.

    OMP_NUM_THREADS=1 python benchmarks/questions.py FOLDER [--only viscosity box district force]

Data and finished runs stay in FOLDER, so the same command goes on where it stopped. Every run uses
the default recipe with a fixed number of updates, which other programs' load cannot change.
"""

import argparse
import json
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

import scalesplit
from scalesplit.flows import isotropic

SIZE = 32
TRAINED, UNSEEN = (0.008, 0.011, 0.021, 0.03), 0.015
STEPS = 20
# Cells this near to a cut through a district are not judged.
CUT_CELLS = 6
UPDATES = {"parent_training.steps": 400, "fine_tuning.steps": 1000}
# On one thread this plans the networks of a five-minute run, and leaves a busy machine time for
# all the updates.
PLAN: dict[str, Any] = {"minutes": 40, "prefer": "speed"}

CUBES = {"size": SIZE, "parameters": {"viscosity": UNSEEN}}
BOXES = CUBES | {"extent": (2, 1, 1)}
DISTRICTS = {"size": 24}
# Seed 0 makes the training data, and seed 1 trajectories that no model learns from.
SIMULATIONS: dict[str, tuple[str, dict[str, Any]]] = {
    "family": ("isotropic", {"size": SIZE, "frames": 80, "parameters": {"viscosity": TRAINED}}),
    "middle": ("isotropic", CUBES | {"frames": 80}),
    "cube": ("isotropic", CUBES | {"frames": STEPS + 1, "trajectories": 3, "seed": 1}),
    # Trajectories differ more than their frames do, so many short ones compare the extents.
    "cubes": ("isotropic", CUBES | {"frames": 3, "trajectories": 12, "seed": 1}),
    "boxes": ("isotropic", BOXES | {"frames": 3, "trajectories": 8, "seed": 1}),
    "forced": ("isotropic", {"size": SIZE, "frames": 120, "store_force": True}),
    "districts": ("urban", DISTRICTS | {"frames": 20, "layouts": 8}),
    "district": ("urban", DISTRICTS | {"frames": 6, "layouts": 4, "seed": 1}),
    "city": ("urban", DISTRICTS | {"frames": 6, "layouts": 2, "seed": 1, "extent": (2, 2, 1)}),
}
FAMILY = """
[[case]]
path = "family.h5"

[[case]]
path = "middle.h5"
split = "test"
"""


@dataclass
class Study:
    folder: Path
    runs: str
    settings: dict[str, str]

    def data(self, name: str, **reading: Any) -> scalesplit.Dataset:
        if not (path := self.folder / f"{name}.h5").exists():
            kind, options = SIMULATIONS[name]
            scalesplit.simulate(kind, path, **options)
        return scalesplit.open_dataset(path, **reading)

    def family(self) -> scalesplit.Dataset:
        self.data("family"), self.data("middle")
        (self.folder / "family.toml").write_text(FAMILY, encoding="utf-8")
        return scalesplit.open_dataset(self.folder / "family.toml")

    def model(self, name: str, data: scalesplit.Dataset, longer: int = 1) -> scalesplit.Surrogate:
        run, began = self.folder / self.runs / name, time.process_time()
        if not (cost := run.with_suffix(".cost")).exists():
            settings = {key: longer * count for key, count in UPDATES.items()}
            scalesplit.train(data, run, settings=settings | self.settings, **PLAN)
            cost.write_text(f"{time.process_time() - began:.0f}", encoding="utf-8")
        records = json.loads((run / "history.json").read_text(encoding="utf-8"))["records"]
        updates = {record["stage"]: record["step"] for record in records}
        print(f"  {name}: {cost.read_text(encoding='utf-8')} CPU-seconds, updates {updates}")
        return scalesplit.load(run)


def error(title: str, model: scalesplit.Surrogate, data: scalesplit.Dataset) -> tuple[float, float]:
    """The one-step NMSE of the model and of persistence, on every pair that it has not seen."""
    scores = scalesplit.evaluate(model, data, steps=1)
    own, still = scores["one_step_nmse"], scores["persistence_nmse"]
    print(f"  {title}: NMSE {own:.3e}, persistence {still:.3e}, share {own / still:.4f}")
    return own, still


def dissipation(frames: Iterable[np.ndarray], viscosity: float) -> float:
    """The viscosity times the mean squared vorticity, over periodic (p, u, v, w) frames."""
    spectra = [np.fft.fftn(frame[1:], axes=(1, 2, 3), norm="forward") for frame in frames]
    numbers = (np.fft.fftfreq(points, 1 / SIZE) for points in spectra[0].shape[1:])
    waves = np.stack(np.meshgrid(*numbers, indexing="ij"))
    squares = [np.sum(abs(np.cross(waves, spectrum, axis=0)) ** 2) for spectrum in spectra]
    return viscosity * float(np.mean(squares))


def solved(state: np.ndarray, viscosity: float, interval: float) -> Iterable[np.ndarray]:
    """The solver's frames after this one, in a fluid of another viscosity."""
    flow = isotropic.create(size=SIZE, seed=0, device=torch.device("cpu"), viscosity=viscosity)
    solver = flow.restart(1.5)
    solver.load(torch.from_numpy(state))
    for _ in range(STEPS):
        count = max(solver.safe_steps(interval), 2)
        for _ in range(count):
            solver.step(interval / count)
        yield solver.frame().numpy()


def viscosity(study: Study) -> None:
    family, cube = study.model("family", study.family(), longer=2), study.data("cube")
    rival = study.model("middle", study.data("middle"))
    ratio = error("family", family, cube)[0] / error("rival", rival, cube)[0]
    print(f"  error ratio {ratio:.2f} (target: at most 1.25)")
    for wrong in (min(TRAINED), max(TRAINED)):
        error(f"family told {wrong}", family, study.data("cube", parameters={"viscosity": wrong}))

    def predicted(model: scalesplit.Surrogate, told: float, trajectory: int) -> Iterable[Any]:
        return model.rollout(cube.frame(0, trajectory), STEPS, parameters={"viscosity": told})

    trajectories = range(cube.trajectory_count)
    simulated = [
        dissipation((cube.frame(1 + step, each) for step in range(STEPS)), UNSEEN)
        for each in trajectories
    ]
    print(f"  dissipation over the solver's, {np.mean(simulated):.4f} (target: within 10%)")
    questions = [("family", family, told) for told in (UNSEEN, min(TRAINED), max(TRAINED))]
    for name, model, told in [*questions, ("rival", rival, UNSEEN)]:
        found = [dissipation(predicted(model, told, each), UNSEEN) for each in trajectories]
        print(f"    {name} told {told}: {np.round(np.divide(found, simulated), 3)}")
    print("  dissipation after the viscosity is changed, over that of the restarted solver")
    for told in (min(TRAINED), max(TRAINED)):
        truth = dissipation(solved(cube.frame(0), told, family.interval), told)
        found, kept = (dissipation(predicted(family, value, 0), told) for value in (told, UNSEEN))
        print(f"    to {told}: {found / truth:.3f}; if the model is not told, {kept / truth:.3f}")


def larger(study: Study, model: scalesplit.Surrogate, trained: str, extended: str) -> None:
    ratios = np.divide(*(error(name, model, study.data(name)) for name in (extended, trained)))
    print(f"  error ratio {ratios[0]:.2f} (target: at most 1.1); persistence's {ratios[1]:.2f}")


def box(study: Study) -> None:
    model = study.model("middle", study.data("middle"))
    larger(study, model, "cubes", "boxes")
    cubes, boxes = (
        np.array(
            [
                [data.frame(index, each) for index in range(data.frame_count())]
                for each in range(data.trajectory_count)
            ]
        )
        for data in map(study.data, ("cubes", "boxes"))
    )
    first, second = (dissipation(np.concatenate(frames), UNSEEN) for frames in (boxes, cubes))
    print(f"  the box dissipates {first / second:.2f} times as much as the cube")
    # Two copies of the cube are a longer box with the very same flow.
    longer = study.data("boxes")
    layout = {"fields": longer.fields, "grid": longer.grid, "times": longer.times()}
    error("repeated cube", model, scalesplit.from_arrays(np.tile(cubes, (2, 1, 1)), **layout))
    misses = model.on(longer.grid).predict(boxes[:, 0]) - boxes[:, 1]
    misses /= np.sqrt(np.mean(boxes[:, 1] ** 2, axis=(2, 3, 4), keepdims=True))
    longest = np.fft.fft(misses.mean((3, 4)), norm="forward")[..., 1]
    share = 2 * np.mean(abs(longest) ** 2) / np.mean(misses**2)
    print(f"  the wave that is too long for the cube holds {share:.0%} of the box's error")


def district(study: Study) -> None:
    model, city = study.model("districts", study.data("districts")), study.data("city")
    larger(study, model, "district", "city")
    # The same flow on both extents: the windward corner, predicted alone and with the rest.
    x, y, _ = model.grid.shape
    corner, judged = np.s_[:, :x, :y], np.s_[:, : x - CUT_CELLS, : y - CUT_CELLS]
    extended, errors = model.on(city.grid), []
    for each in range(city.trajectory_count):
        static = city.read_static(np.s_[:, :, :], each)
        for pair in city.pairs(each):
            state, truth = city.frame(pair.start, each), city.frame(pair.end, each)
            within = extended.predict(state, static=static)
            alone = model.predict(state[corner], static=static[corner], extrapolate=True)
            found = np.array([one[judged] for one in (within, alone, state)]) - truth[judged]
            errors.append(np.mean(found[:, 1:] ** 2, axis=(1, 2, 3, 4)))
    within, alone, still = np.mean(errors, 0)
    print(f"  velocity MSE in the corner: {within:.3e} within the large district, {alone:.3e}")
    print(f"  alone (ratio {within / alone:.2f}), and {still:.3e} for persistence")


def force(study: Study) -> None:
    told, blind = study.data("forced"), study.data("forced", fields="pressure,velocity")
    given = error("with the force", study.model("told", told), told)[0]
    without = error("without it", study.model("blind", blind), blind)[0]
    print(f"  error ratio {given / without:.2f} (target: at most 0.5)")


QUESTIONS = {question.__name__: question for question in (viscosity, box, district, force)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=QUESTIONS, default=list(QUESTIONS))
    parser.add_argument("--runs", default="runs", help="another name trains anew on the same data")
    parser.add_argument("--set", nargs="*", default=[], help="KEY=VALUE, to try another design")
    arguments = parser.parse_args()
    changes = dict(text.split("=", 1) for text in arguments.set)
    for question in arguments.only:
        print(question, flush=True)
        QUESTIONS[question](Study(arguments.folder, arguments.runs, changes))
