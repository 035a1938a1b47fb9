"""Reports on families of cases, on forced flows and on data that need float64."""

import shlex

import numpy as np
import pytest
from toy_flows import FIELDS, dataset, drifting, quick_train
from toy_models import Damped

import scalesplit
from scalesplit import Field, ScaleSplitError, build_report
from scalesplit.cli.main import main
from scalesplit.evaluation.overfitting import Gap
from scalesplit.execution.storage import read_json
from scalesplit.report import rendering
from scalesplit.report.sections.advice import advice, how_to_go_on, late_gain
from scalesplit.report.sections.speed import against_solver
from scalesplit.training.records import History, Record, Run
from scalesplit.workflows.convert import convert

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
VISCOSITIES = [0.01, 0.02, 0.04]


@pytest.fixture(autouse=True)
def _small_pictures(monkeypatch):
    monkeypatch.setattr(rendering, "PIXELS", 24)


def forced_case(index):
    """A pressure of 101325 ± 0.1, a velocity and a force; the last box is twice as long."""
    frames = np.float64(drifting(times=range(8), channels=5, seed=index))
    frames[:, 0] = 101325 + 0.03 * frames[:, 0]
    return np.tile(frames, (1, 1, 1 + (index == 2), 1, 1))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("family")
    for index, viscosity in enumerate(VISCOSITIES):
        fields = (*FIELDS, Field("force"))
        convert(dataset(forced_case(index), fields=fields), folder / f"{index}.h5")
        with (folder / "cases.toml").open("a") as file:
            file.write(f'[[case]]\npath = "{index}.h5"\nforcing = "force"\n')
            file.write(f"parameters = {{ viscosity = {viscosity} }}\n")
    quick_train(scalesplit.open_dataset(folder / "cases.toml"), folder / "run", "default")
    return folder / "run"


def test_every_case_is_scored_on_frames_that_did_not_train_it(run):
    report = build_report(run, statistic="variance:pressure", solver_seconds=1e3, steps=3)
    rows = report.tables["cases"].rows
    validated = "trained case, validation frames"
    assert [row[2] for row in rows] == [validated, "held-out case", validated]
    assert [row[3] for row in rows] == ["12×10×8", "12×10×8", "24×10×8"]
    errors, levels = report.curves["error_by_viscosity"], report.curves["statistic_by_viscosity"]
    assert list(errors.x) == VISCOSITIES and list(errors.lines["held-out case"]) == [0, 1, 0]
    scores = scalesplit.evaluate(run, split="validation")["cases"]
    assert errors.lines["surrogate"][::2] == pytest.approx([s["one_step_nmse"] for s in scores])
    frames = [forced_case(0)[7:], forced_case(1)[1:4], forced_case(2)[7:]]
    expected = [each[:, 0].var((1, 2, 3)).mean() for each in frames]
    assert levels.lines["simulation"] == pytest.approx(expected, rel=1e-7)
    cards = {finding.topic: finding.text for finding in report.findings}
    assert "viscosity 0.02." in cards["Tested on"] and "forcings" in cards["Tested on"]
    assert "paid for themselves after 1 predicted frame;" in cards["Beside your solver"]
    assert "on validation frames" in cards["What would help"]
    low, high = map(float, report.viewer["channels"][0]["range"])
    assert 101324.7 < low < 101324.95 and 101325.05 < high < 101325.3


def test_an_extrapolation_is_recorded(run):
    data = dataset(
        forced_case(5)[:2],
        fields=(*FIELDS, Field("force")),
        forcing="force",
        parameters={"viscosity": 0.5},
    )
    with pytest.raises(ScaleSplitError, match="--extrapolate"):
        build_report(run, data)
    last = build_report(run, data, extrapolate=True).findings[-1]
    assert last.alarming and "viscosity = 0.5" in last.text


def test_the_dissipation_and_a_function_of_ones_own_are_plotted():
    frames = np.stack([drifting(times=range(2), seed=seed) for seed in range(2)])
    data = dataset(frames, parameters={"viscosity": [0.1, 0.3]})
    model = Damped(data, 0.5)
    model.problem.parameters["viscosity"] = 0.1, 0.3

    def lines(statistic):
        report = build_report(model, data, statistic=statistic, long_steps=1)
        return report.curves["statistic_by_viscosity"].lines

    own = lines(lambda state: state[1].max())
    assert own["surrogate"] == pytest.approx(0.5 * frames[:, 0, 1].max((1, 2, 3)))
    expected = np.multiply([0.2, 0.6], lines("enstrophy")["simulation"])
    assert lines("dissipation")["simulation"] == pytest.approx(expected)


@pytest.mark.parametrize("name", ["heat", "mean:wind", "covariance:pressure", "energy:pressure"])
def test_an_unknown_statistic_is_refused(run, name):
    with pytest.raises(ScaleSplitError, match="The channels are pressure"):
        build_report(run, statistic=name)


def test_training_pays_once_the_time_saved_equals_it():
    finding = against_solver(0.5, 2.0, 600)
    assert finding.verdict == "4× faster" and "after 400 predicted frames" in finding.text
    assert "never pays" in against_solver(2.0, 0.5, 600).text


@pytest.mark.parametrize(
    ("errors", "gap", "verdict"),
    [
        # The end is flat, as it is wherever the learning rate falls to zero.
        ([9, 4, 3, 2, 2], Gap(0.1, 0.105, 6, 0.01), "more time"),
        ([9, 4, 3, 2, 2], Gap(0.1, 0.2, 6, 0.01), "more data first"),
        ([9, 4, 3, 2, 2], Gap(0.1, 0.2, 2, 0.5), "more time"),
        ([9, 3, 2, 3, 4], Gap(0.1, 0.2, 6, 0.01), "more data"),
        ([9, 2, 2, 2, 2], Gap(0.1, 0.1, 6, 0.01), "neither"),
    ],
)
def test_the_advice_follows_the_evidence(errors, gap, verdict):
    records = [
        Record(stage="fine_tuning", step=step, seconds=0, loss=None, validation=one, persistence=9)
        for step, one in enumerate(errors)
    ]
    assert advice(late_gain(History(records=records, seconds=1)), gap)[0].verdict == verdict


def test_the_command_on_the_page_goes_on_from_the_run(tmp_path, capsys):
    np.save(path := tmp_path / "my flow.npy", drifting(times=range(10)))
    reading = {"axes": "tcxyz", "channels": "p,a,b,c", "vectors": ["velocity=a,b,c"], "step": 0.5}
    reading |= {"periodic": "xy", "frames": "1:", "spacing": 2, "parameters": ["nu=0.1"]}
    data, folder = scalesplit.open_dataset(path, **reading), tmp_path / "a run"
    settings = {"child.network.width": "8", "coarse": ["6", "4", "4"]}
    scalesplit.train(data, folder, minutes=0.01, seed=3, settings=settings)
    _, command = how_to_go_on(read_json(folder / "run.json", Run), folder, data.origin)
    with pytest.raises(SystemExit) as stop:
        main(shlex.split(command)[1:])
    assert not stop.value.code and "Going on after" in capsys.readouterr().err
