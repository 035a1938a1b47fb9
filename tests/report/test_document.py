"""A whole report on a trained run: its numbers, its files, and its page in a browser."""

import csv
import errno
import io
import json
from pathlib import Path

import numpy as np
import pytest
from browser import opened, requested
from matplotlib.figure import Figure
from PIL import Image
from toy_flows import dataset, drifting, quick_train

import scalesplit
from scalesplit import Field, ScaleSplitError
from scalesplit.cli.main import main
from scalesplit.report.content import Curve, Section, Table
from scalesplit.report.document import Report
from scalesplit.report.export import as_csv
from scalesplit.workflows.convert import convert

NAME = "=1+1<img src=x onerror=alert(1)><!--<script>$\\x$ 温度"
FILE = "<i>flow&amp;.h5"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    frames = np.stack([drifting(times=range(4), seed=seed) for seed in range(3)])
    path = convert(dataset(frames, fields=(Field(NAME), Field("velocity", 1))), folder / FILE)
    quick_train(scalesplit.open_dataset(path), folder / "<b>run")
    return folder / "<b>run"


@pytest.fixture(scope="module")
def report(run):
    return scalesplit.build_report(run, long_steps=5, device="cpu")


@pytest.fixture(scope="module")
def browser(report, run):
    with opened(report.save(run.parent / "page.html")) as browser:
        yield browser


def rows(content):
    return list(csv.reader(io.StringIO(content.decode("utf-8-sig"), newline="")))


def status(*arguments):
    with pytest.raises(SystemExit) as stop:
        main(["report", *map(str, arguments)])
    return stop.value.code or 0


def test_the_errors_are_those_of_evaluate(report, run):
    scores = scalesplit.evaluate(scalesplit.load(run, device="cpu"))
    for measure in ("nmse", "vrmse", "correlation"):
        lines = report.curves[measure].lines
        assert lines["surrogate"] == pytest.approx(scores[f"{measure}_by_step"])
        assert lines["persistence"] == pytest.approx(scores[f"persistence_{measure}_by_step"])
    assert report.tables["one_step_errors"].rows[-1][1] == pytest.approx(scores["one_step_nmse"])
    assert f"NMSE {scores['one_step_nmse']:.3g} against" in report.summary[0]
    assert not any(section.left_out for section in report.sections)
    assert [axes.get_title() for axes in report.figures["training"].axes[:3]] == [
        "Parent",
        "Child, pretraining",
        "Child",
    ]


def test_every_curve_and_table_is_in_the_json_and_in_csv(report):
    sections = json.loads(report.to_json())["sections"]
    curves = {name: curve for part in sections for name, curve in part["curves"].items()}
    assert len(curves) == sum(len(section.curves) for section in report.sections)
    for name, curve in report.curves.items():
        expected = np.array([curve.x, *curve.lines.values()], float)
        stored = np.array([curves[name]["x"], *curves[name]["lines"].values()], float)
        written = [[float(cell or "nan") for cell in row] for row in rows(as_csv(curve))[1:]]
        np.testing.assert_array_equal(stored, expected)
        np.testing.assert_array_equal(np.transpose(written), expected)
    assert rows(as_csv(report.tables["one_step_errors"]))[1][0] == f"'{NAME}"
    assert all(isinstance(figure, Figure) for figure in report.figures.values())


def test_a_spreadsheet_finds_no_formula():
    table = Table(
        "", ["@a", " -b", "\t=c", "d;=e", 'f;"+g', "h-i"], [[-1.5, 2, None, np.inf, "", ""]]
    )
    header, numbers = rows(as_csv(table))
    assert header == ["'@a", "' -b", "\t'=c", "d;'=e", "f;'\"+g", "h-i"]
    assert numbers[:4] == ["-1.5", "2", "", ""]


def test_an_export_writes_every_file_and_replaces_nothing_unasked(tmp_path):
    section = Section("", curves={"a/b": Curve("x", [1], "y", {"line": [2.5]})})
    section.figures["empty"] = Figure((1, 1))
    report = Report("", [section])
    report.export(tmp_path)
    assert rows((tmp_path / "curves/a_b.csv").read_bytes()) == [["x", "line"], ["1", "2.5"]]
    assert Image.open(tmp_path / "figures/empty.png").size == (150, 150)
    with pytest.raises(ScaleSplitError, match="--overwrite"):
        report.export(tmp_path)


def exported(*names):
    curves = {name: Curve("x", [1], "y", {"line": [len(names)]}) for name in names}
    return Report("Surrogate report", [Section("", curves=curves)])


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("indexed", [True, False])
def test_an_export_replaces_our_files_alone(tmp_path, indexed):
    exported("kept", "stale").export(tmp_path)
    if not indexed:
        (tmp_path / "report.json").write_text(exported("kept", "stale").to_json())
    (tmp_path / "curves/mine.csv").write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(ScaleSplitError, match=r"mine\.csv .* not written by scalesplit"):
        exported("kept", "mine", "new").export(tmp_path, overwrite=True)
    assert contents(tmp_path) == before
    exported("kept").export(tmp_path, overwrite=True)
    assert contents(tmp_path).keys() == {"kept.csv", "mine.csv", "report.json"}
    assert contents(tmp_path)["kept.csv"] != before["kept.csv"]


def test_a_full_disk_leaves_the_earlier_export_whole(tmp_path, monkeypatch):
    exported("a", "b").export(tmp_path)
    before, write = contents(tmp_path), Path.write_bytes

    def filling(path, content):
        if "c.csv" in path.name:
            raise OSError(errno.ENOSPC, "full")
        write(path, content)

    monkeypatch.setattr(Path, "write_bytes", filling)
    with pytest.raises(ScaleSplitError, match="disk is full"):
        exported("a", "b", "c").export(tmp_path, overwrite=True)
    assert contents(tmp_path) == before


def test_another_programs_page_and_index_are_never_replaced(tmp_path):
    for _ in range(2):
        exported().save(tmp_path / "ours.html", overwrite=True)
    (tmp_path / "report.html").write_text("<title>Coverage report</title>")
    (tmp_path / "report.json").write_text('{"title": "Tests", "summary": [], "sections": [1]}')
    with pytest.raises(ScaleSplitError, match="not written by scalesplit"):
        exported().save(tmp_path / "report.html", overwrite=True)
    with pytest.raises(ScaleSplitError, match="not written by scalesplit"):
        exported().export(tmp_path, overwrite=True)


def test_the_command_writes_the_page_into_the_run(run, capsys):
    assert status(run, "--steps", 1, "--long-steps", 1, "--pairs", 1, "--json") == 0
    assert json.loads(capsys.readouterr().out)["summary"][0]["topic"] == "After one step"
    assert (run / "report.html").read_text(encoding="utf-8").startswith("<!DOCTYPE html>")
    assert status(run) == 1
    assert "--overwrite" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--out", FILE, "--overwrite"], ".html"),
        (["--out", "new.html", "--export", FILE], "is a file"),
        (["--out", "new.html", "--memory", "100MiB"], "--memory allows"),
        (["--out", "new.html", "--long-steps", 10**9], "100,000"),
        (["--out", "new.html", "--wind-rose", "missing.csv"], "missing.csv"),
    ],
)
def test_bad_requests_get_one_line_and_change_nothing(run, arguments, message, monkeypatch, capsys):
    monkeypatch.chdir(run.parent)
    before = {path: path.stat().st_mtime_ns for path in run.parent.rglob("*")}
    assert status(run, *arguments) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert before == {path: path.stat().st_mtime_ns for path in run.parent.rglob("*")}


def test_the_page_shows_every_picture_without_errors_or_requests(browser, report):
    widths = browser.execute_script("return [...document.images].map((one) => one.naturalWidth)")
    # The viewer takes the place of the figure of slices.
    assert len(widths) == len(report.figures) - 1 and min(widths) > 300
    assert requested(browser) == {browser.current_url}
    assert browser.get_log("browser") == []


def test_names_stay_text_on_the_page(browser):
    text = browser.find_element("tag name", "body").text
    assert NAME in text and FILE in text and "<b>run" in text
    assert not browser.find_elements("css selector", "b, i, [onerror]")


def test_each_control_changes_the_pictures(browser):
    from selenium.webdriver import Keys
    from selenium.webdriver.support.select import Select

    def picture():
        return browser.find_element("class name", "slice").screenshot_as_png

    seen = {picture()}
    Select(browser.find_element("id", "channel")).select_by_index(0)
    seen.add(picture())
    Select(browser.find_element("id", "plane")).select_by_index(1)
    seen.add(picture())
    browser.find_element("id", "step").send_keys(Keys.END)
    seen.add(picture())
    assert len(seen) == 4
    assert browser.find_element("id", "shown-step").text == "3"
    assert NAME in browser.find_element("class name", "values").text
    assert browser.get_log("browser") == []
