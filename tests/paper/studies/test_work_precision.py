import math
import time

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from toy_flows import DEFAULT, dataset

import scalesplit
from scalesplit.cli.main import main
from scalesplit.paper.studies import worker
from scalesplit.paper.studies.rows import Point, Result
from scalesplit.paper.studies.solver import Solver
from scalesplit.paper.studies.solver_race import stable_steps
from scalesplit.paper.studies.stopwatch import best_seconds
from scalesplit.paper.studies.work_precision import summarize
from scalesplit.workflows.convert import convert

CPU = torch.device("cpu")
OPTIONS = {"work_precision": True, "steps": 2, "settings": DEFAULT}


@pytest.fixture(scope="module")
def forced(tmp_path_factory):
    path = tmp_path_factory.mktemp("flow") / "forced.h5"
    options = {"size": 16, "frames": 30, "parameters": {"viscosity": 0.03}, "store_force": True}
    return scalesplit.simulate("isotropic", path, **options)


def test_both_sides_are_scored_on_the_same_frames_and_rows_are_kept(forced, tmp_path, monkeypatch):
    monkeypatch.setattr(worker, "run_apart", worker.run_here)
    data, out = scalesplit.open_dataset(forced), tmp_path / "study"
    with pytest.raises(SystemExit) as stopped:
        main(f"compare {forced} --out {out} --work-precision --steps 2 --only solver".split())
    assert not stopped.value.code
    solved = {path: path.read_bytes() for path in out.glob("rows/*")}
    outcome = scalesplit.compare(data, out, only=["speed-lag2"], minutes=1, **OPTIONS)
    assert solved == {path: path.read_bytes() for path in solved}
    rows = {result.method: result for result in outcome.results}
    start, truth = data.frame(27), data.frame(29)

    def error(frame):
        return np.mean(np.sum((frame - truth) ** 2, (1, 2, 3)) / np.sum(truth**2, (1, 2, 3)))

    persistence = [result.rollout_persistence_nmse for result in rows.values()]
    assert persistence == pytest.approx([error(start)] * 7, rel=1e-4)
    errors = [rows[f"solver-{share}"].points[-1].nmse for share in ("0.5", "1", "1.5")]
    assert error(start) > errors[0] > 2 * errors[1] > 4 * errors[2]
    run = out / "runs" / "speed-lag2_1_seed0"
    exact, rounded = rows["speed-lag2"].points
    assert exact.nmse == pytest.approx(scalesplit.evaluate(run)["one_step_nmse"], rel=1e-5)
    assert exact.nmse != rounded.nmse
    assert (out / "work-precision.png").exists()

    reused = scalesplit.compare(data, out, runs=[run], minutes=1, **OPTIONS).results
    assert (len(reused), reused[0].points[0].nmse) == (8, exact.nmse)
    with pytest.raises(scalesplit.ScaleSplitError, match="minutes 1"):
        scalesplit.compare(data, out, minutes=2, **OPTIONS)
    # These data are tested on frames that trained the run.
    (cases := tmp_path / "early.toml").write_text(
        "".join(
            f"[[case]]\npath = '{forced}'\nframes = '{frames}'\nsplit = '{role}'\n"
            for frames, role in (("0:6", "test"), ("10:30", "train"))
        )
    )
    with pytest.raises(scalesplit.ScaleSplitError, match="not seen"):
        scalesplit.compare(scalesplit.open_dataset(cases), tmp_path / "b", runs=[run], **OPTIONS)


def test_the_solver_knows_the_force_only_if_the_data_hold_it(forced):
    told, untold = (
        scalesplit.evaluate(Solver(data, CPU), data)["channels"]["velocity_x"]["one_step_nmse"]
        for data in (
            scalesplit.open_dataset(forced),
            scalesplit.open_dataset(forced, fields="pressure,velocity"),
        )
    )
    assert told < untold / 2


def test_the_urban_solver_repeats_its_own_data(tmp_path):
    path = scalesplit.simulate("urban", tmp_path / "a.h5", size=16, frames=6, directions=[120])
    data = scalesplit.open_dataset(path)
    scores = scalesplit.evaluate(Solver(data, CPU), data)
    assert scores["one_step_nmse"] < 1e-3 * scores["persistence_nmse"]


def test_what_cannot_be_charted_is_refused(forced, tmp_path):
    convert(dataset(), tmp_path / "other.h5")
    for data, options, message in (
        (scalesplit.open_dataset(tmp_path / "other.h5"), {}, "needs the solver"),
        (scalesplit.open_dataset(forced), {}, "only 3 consecutive frames"),
        (scalesplit.open_dataset(forced), {"fractions": [1]}, "takes no --fractions"),
    ):
        with pytest.raises(scalesplit.ScaleSplitError, match=message):
            scalesplit.compare(data, tmp_path / "study", work_precision=True, **options)
    assert not (tmp_path / "study").exists()


@settings(derandomize=True, max_examples=50)
@given(st.integers(1, 300), st.floats(0.5, 10))
def test_the_search_finds_the_fewest_stable_steps(fewest, caution):
    found = stable_steps(
        lambda steps: 0.01 if steps >= fewest else math.inf, math.ceil(caution * fewest), 1.0
    )
    assert fewest <= found[0] <= fewest / 0.95


@pytest.mark.parametrize(
    ("error", "seconds", "expected"),
    [
        (0.01, 2, ["fine", pytest.approx(10), pytest.approx(5), 61]),
        (0.01, 20, ["fine", pytest.approx(10), pytest.approx(0.5), "never"]),
        (0.0001, 20, ["none of those tried", 100, "at least 5", "at most 7"]),
        (0.0001, 200, ["none of those tried", 100, "at least 0.5", "unknown"]),
        (0.5, 2, ["coarse", 1, "at most 0.5", "never"]),
        (1.5, 0.1, ["no better than persistence", None, None, None]),
    ],
)
def test_the_speed_up_is_against_the_solvers_best_setting(error, seconds, expected):
    def result(method, *points):
        common = {"rollout_steps": 8, "rollout_persistence_nmse": 1, "training_seconds": 60.5}
        points = [Point(setting=name, nmse=nmse, seconds=cost) for name, nmse, cost in points]
        return Result(method=method, fraction=1, seed=0, status="ok", points=points, **common)

    solver = result("solver-1", ("coarse", 0.1, 1), ("wasteful", 0.099, 50), ("fine", 0.001, 100))
    section = summarize([solver, result("speed-lag1", ("", error, seconds))])
    assert section.tables["surrogate"].rows[0][5:] == expected


def test_waiting_is_not_counted():
    assert best_seconds(lambda: time.sleep(0.11), CPU) < 0.11
