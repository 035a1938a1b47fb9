import csv
import json

import numpy as np
import pytest
import torch
from toy_flows import DEFAULT, FIELDS, PAPER, dataset, drifting

import scalesplit
from scalesplit.cli.main import main
from scalesplit.data import splits
from scalesplit.data.provenance import digest, middle_digest
from scalesplit.execution.storage import write_json
from scalesplit.model.networks import custom
from scalesplit.paper.published import JHTDB256, MHD64
from scalesplit.paper.studies import worker
from scalesplit.paper.studies.compare import summarize
from scalesplit.paper.studies.rows import Result
from scalesplit.paper.studies.solver import Solver, own_flow
from scalesplit.paper.studies.variants import variants
from scalesplit.registry import NETWORKS
from scalesplit.workflows.convert import convert

CPU = torch.device("cpu")
BRIEF = {"fine_tuning.steps": 2}


@pytest.fixture(autouse=True)
def no_networks_of_other_tests(monkeypatch):
    monkeypatch.setattr(custom, "_registered", {})
    monkeypatch.setattr(NETWORKS, "_entries", dict(NETWORKS._entries))


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    convert(dataset(), "flow.h5")
    return scalesplit.open_dataset("flow.h5")


@pytest.fixture
def ran(monkeypatch):
    """The rows that ran, all in this process."""
    names = []
    # Profiling every batch size would take most of these tests' time.
    monkeypatch.setattr("scalesplit.paper.studies.measuring.BATCHES", ())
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


NETWORK = """
import torch, scalesplit

@scalesplit.register_network
class Mine(torch.nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.layer = torch.nn.Conv3d(inputs, outputs, 1)

    def forward(self, values):
        return self.layer(values)
"""


def test_a_users_network_is_a_row_and_its_results_are_not_kept_for_other_code(
    data, tmp_path, capsys
):
    def command(source):
        (path := tmp_path / f"network{len(source)}.py").write_text(source)
        words = "compare flow.h5 --out study --only mine --fractions 1 --set fine_tuning.steps=2"
        with pytest.raises(SystemExit) as stopped:
            main(["--import", str(path), *words.split()])
        return stopped.value.code, capsys.readouterr()

    status, printed = command(NETWORK)
    assert not status
    assert "| Mine |" in printed.out
    (row,) = table(tmp_path / "study" / "results.csv")
    scores = scalesplit.evaluate(scalesplit.load("study/runs/Mine_1_seed0", precision="float32"))
    assert float(row["one_step_nmse"]) == pytest.approx(scores["one_step_nmse"], rel=1e-2)
    assert not command(NETWORK + "\n")[0]
    assert "another version" in command(NETWORK.replace("(values)", "(2 * values)"))[1].err


@pytest.mark.parametrize("name", ["Solver", "default", "../up"])
def test_a_network_whose_name_cannot_name_a_row_is_refused(data, name):
    scalesplit.register_network(torch.nn.Conv3d, name)
    with pytest.raises(scalesplit.ScaleSplitError, match="cannot be a row"):
        scalesplit.compare(data, "study")


def test_a_study_of_format_1_resumes(data, ran, tmp_path):
    middles = {(0, frame): middle_digest(data, 0, frame) for frame in range(data.frame_count())}
    pairs = [[pair[:3] for pair in part] for part in splits.split_pairs(data)]
    terms = {"study": "compare", "minutes": 0.1, "published": None, "steps": 15, "settings": BRIEF}
    terms["data_fingerprint"] = digest(repr((middles, pairs)).encode())
    row = {"method": "unet", "fraction": 1.0, "seed": 0, "status": "ok", "one_step_nmse": 0.125}
    (tmp_path / "study" / "rows").mkdir(parents=True)
    for name, content in {"study": {"terms": terms}, "rows/unet_1_seed0": row}.items():
        (tmp_path / "study" / f"{name}.json").write_text(
            json.dumps({"format_version": 1} | content)
        )
    options = {"only": ["unet", "fno"], "fractions": [1], "settings": BRIEF, "minutes": 0.1}
    fno, unet = scalesplit.compare(data, "study", **options).results
    assert (ran, fno.finished, unet.one_step_nmse) == (["fno"], True, 0.125)
    convert(dataset(drifting(seed=1)), "other.h5")
    with pytest.raises(scalesplit.ScaleSplitError, match="other data"):
        scalesplit.compare(scalesplit.open_dataset("other.h5"), "study", **options)


def family(folder, lengths):
    """Three cases with a parameter and a prescribed field; the middle one is the test set."""
    fields, text = [*FIELDS, scalesplit.Field("heat")], ""
    for case, length in enumerate(lengths):
        frames = drifting((length, 10, 8), range(6), channels=5, seed=case)
        convert(dataset(frames, fields=fields), folder / f"{case}.h5")
        text += f'[[case]]\npath = "{case}.h5"\nforcing = "heat"\n'
        text += f"parameters = {{ viscosity = {case + 1} }}\n"
    (folder / "cases.toml").write_text(text)
    return folder / "cases.toml"


def test_studies_take_cases_with_parameters_and_forcing(ran, tmp_path):
    cases = family(tmp_path, [12, 12, 12])
    data, options = scalesplit.open_dataset(cases), {"fractions": [1], "steps": 2}
    compared = options | {"only": ["fno", "unet"], "settings": BRIEF, "minutes": 0.1}
    results = scalesplit.compare(data, tmp_path / "a", **compared).results
    ablated = options | {"only": ["told-target"], "settings": PAPER}
    results += scalesplit.ablate(data, tmp_path / "b", **ablated).results
    assert [(result.finished, result.note) for result in results] == [(True, "")] * 3
    model = scalesplit.load(tmp_path / "a/runs/fno_1_seed0")
    assert {"forcing", "parameters"} <= model.input_ranks.keys()
    (case,) = scalesplit.evaluate(model)["cases"]
    assert case["parameters"] == {"viscosity": 2}
    assert results[0].one_step_nmse == pytest.approx(case["one_step_nmse"], rel=1e-2)
    cases.write_text(cases.read_text().replace("viscosity = 3", "viscosity = 4"))
    with pytest.raises(scalesplit.ScaleSplitError, match="other parameters"):
        scalesplit.compare(scalesplit.open_dataset(cases), tmp_path / "a", **compared)


def test_only_networks_that_take_any_extent_run_on_cases_of_several(ran, tmp_path):
    data = scalesplit.open_dataset(family(tmp_path, [12, 24, 12]))
    options = {"fractions": [1], "steps": 2, "settings": DEFAULT}
    (result,) = scalesplit.compare(data, tmp_path / "a", only=["default"], **options).results
    assert (result.finished, result.note) == (True, "")
    with pytest.raises(scalesplit.ScaleSplitError, match="differ in extent"):
        scalesplit.ablate(data, tmp_path / "b")
