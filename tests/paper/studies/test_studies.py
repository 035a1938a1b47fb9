import csv

import numpy as np
import pytest
import torch
from toy_flows import PAPER, dataset, drifting

import scalesplit
from scalesplit.cli.main import main
from scalesplit.execution.storage import write_json
from scalesplit.paper.published import JHTDB256, MHD64
from scalesplit.paper.studies import worker
from scalesplit.paper.studies.compare import summarize
from scalesplit.paper.studies.rows import Result
from scalesplit.paper.studies.solver import Solver, own_flow
from scalesplit.paper.studies.variants import variants
from scalesplit.workflows.convert import convert

CPU = torch.device("cpu")
BRIEF = {"fine_tuning.steps": 2}


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    convert(dataset(), "flow.h5")
    return scalesplit.open_dataset("flow.h5")


@pytest.fixture
def ran(monkeypatch):
    """The rows that ran, all in this process."""
    names = []
    monkeypatch.setattr(
        worker, "run_apart", lambda job: (names.append(job.row.method), worker.run_here(job))
    )
    return names


def table(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_the_command_scores_a_row_as_evaluate_and_report_do(data, tmp_path, capsys):
    command = "compare flow.h5 --out study --only unet --fractions 1 --set fine_tuning.steps=2"
    with pytest.raises(SystemExit) as stopped:
        main([*command.split(), "--set", "child.network.width=4", "--set", "child.network.depth=1"])
    assert not stopped.value.code
    assert "| unet |" in capsys.readouterr().out
    (row,) = table(tmp_path / "study" / "results.csv")
    run = tmp_path / "study" / "runs" / "unet_1_seed0"
    scores = scalesplit.evaluate(scalesplit.load(run))
    assert float(row["one_step_nmse"]) == pytest.approx(scores["one_step_nmse"], rel=1e-3)
    assert (row["method"], row["updates"]) == ("unet", "2")
    assert len(list((tmp_path / "study").glob("*.png"))) == 3
    assert "slices" in scalesplit.build_report(run, long_steps=2).figures


def test_a_failing_row_is_marked_and_tried_again_while_finished_ones_are_kept(ran, tmp_path):
    convert(dataset(drifting(channels=1), fields=[scalesplit.Field("dye")]), tmp_path / "dye.h5")
    data, out = scalesplit.open_dataset(tmp_path / "dye.h5"), tmp_path / "study"
    options = {"only": ["revit", "fno"], "fractions": [1], "settings": BRIEF, "minutes": 0.1}
    for _ in range(2):
        fno, revit = scalesplit.compare(data, out, **options).results
    assert ran == ["fno", "revit", "revit"]
    assert fno.finished
    assert (revit.status, revit.one_step_nmse) == ("failed", None)
    assert "needs a vector" in revit.note
    with pytest.raises(scalesplit.ScaleSplitError, match=r"holds rows with minutes 0\.1"):
        scalesplit.compare(data, out, **options | {"minutes": 1})


def test_a_method_that_does_not_fit_is_marked(data, ran):
    options = {"only": ["p3d"], "fractions": [1], "published": "mhd64", "memory": "1GiB"}
    (result,) = scalesplit.compare(data, "study", **options).results
    assert result.status == "does not fit"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"only": ["u-net"]}, "did you mean unet"),
        ({"fractions": [2]}, "--fractions"),
        ({"seeds": []}, "--seeds"),
        ({"settings": {"fine_tuning.stepz": 1}}, "no such setting"),
        ({"out": "."}, "is not a study"),
    ],
)
def test_bad_requests_are_refused_before_anything_is_written(data, options, message, tmp_path):
    with pytest.raises(scalesplit.ScaleSplitError, match=message):
        scalesplit.compare(data, **{"out": "study"} | options)
    assert [path.name for path in tmp_path.iterdir()] == ["flow.h5"]


def test_seeds_give_mean_and_deviation_and_undertrained_rows_no_verdict():
    def result(method, error, seed=0, status="ok"):
        errors = {"one_step_nmse": error, "rollout_nmse": error, "persistence_nmse": 0.1}
        return Result(method=method, fraction=1, seed=seed, status=status, **errors)

    results = [result("default", 0.001), result("default", 0.003, 1), result("fno", 0.008)]
    results += [result("unet", 0.001), result("unet", 0.2, 1, "undertrained")]
    section = summarize(results)
    cells = {row[0]: row[1] for row in section.tables["table"].rows}
    assert cells["default"] == "2 ± 1.4"
    assert cells["unet"].endswith("(undertrained)")
    assert "0.25 times that of the best baseline, fno" in section.notes[-1]


def test_every_ablation_runs_and_shares_its_stages(data, ran, tmp_path):
    settings = PAPER | {"parent.patch": 4}
    outcome = scalesplit.ablate(data, "study", fractions=[0.5, 1], settings=settings)
    rows = {(result.method, result.fraction): result for result in outcome.results}
    assert len(rows) == len(ran) == 26
    assert [result.note for result in rows.values() if not result.finished] == []
    assert rows["overlap-33", 0.5].one_step_nmse == rows["paper", 0.5].one_step_nmse
    assert rows["overlap-50", 0.5].one_step_nmse != rows["paper", 0.5].one_step_nmse
    assert rows["overlap-0", 0.5].child_cells == pytest.approx(16 / 12 * 16 / 10)
    assert rows["no-fine-tuning", 0.5].updates == 8
    assert rows["parent-on-1", 0.5].storage == pytest.approx(0.5 + 0.5 * 6**3 / (12 * 10 * 8))
    assert rows["parent-on-1", 0.5].one_step_nmse != rows["paper", 0.5].one_step_nmse
    # Two shares of the data, two other coarse grids and two other patches.
    assert len(list((tmp_path / "study" / "stages").glob("parent_training*"))) == 6
    assert outcome.markdown.count("\n## ") == 5


@pytest.mark.parametrize(
    ("recipe", "size", "coarse", "epochs"),
    [(MHD64, 64, [16, 32], 350), (JHTDB256, 256, [32, 128], 600)],
)
def test_the_published_variants_are_the_papers(recipe, size, coarse, epochs):
    varied = {name: recipe.with_settings(c) for name, c in variants(recipe, (size,) * 3).items()}
    assert [varied[f"coarse-{way}"].coarse for way in ("smaller", "larger")] == coarse
    assert [varied[f"patch-{way}"].child.patch for way in ("smaller", "larger")] == [12, 24]
    assert varied["residual"].fine_tuning.epochs == epochs
    assert varied["no-fine-tuning"].pretraining.epochs == epochs
    assert ("parent-patch-larger" in varied) == (size == 256)


def test_the_solver_is_a_rival_on_its_own_flow_only(data):
    assert own_flow(data, CPU) is None
    own = scalesplit.open_dataset(scalesplit.simulate("isotropic", "own.h5", size=16, frames=8))
    solver = Solver(own, CPU)
    # The ABC flow keeps its shape, and the forcing then brings it to the forced energy.
    x, y, z = np.meshgrid(*own.grid.coordinates, indexing="ij")
    velocity = np.stack([np.sin(z) + np.cos(y), np.sin(x) + np.cos(z), np.sin(y) + np.cos(x)])
    following = solver.predict(np.concatenate([0 * x[None], velocity]))
    np.testing.assert_allclose(following[1:], np.sqrt(0.34 / 1.5) * velocity, atol=1e-4)
    assert scalesplit.evaluate(solver, own)["split"].startswith("test: 1 pair")


def test_only_our_recipes_and_the_two_best_baselines_run_on_the_middle_shares(data, monkeypatch):
    def score(job):
        error = {"p3d": 0.1, "fno": 0.2}.get(job.row.method, 0.3)
        result = Result.of(job.row, "ok", one_step_nmse=error)
        write_json(worker.result_path(job.folder, job.row.name), result)

    monkeypatch.setattr(worker, "run_apart", score)
    results = scalesplit.compare(data, "study").results
    assert len(results) == 2 * 8 + 2 * 4
    middle = {result.method for result in results if result.fraction in (0.25, 0.5)}
    assert middle == {"default", "paper", "p3d", "fno"}
