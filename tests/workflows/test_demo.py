import pytest
from PIL import Image

from scalesplit.cli.main import main
from scalesplit.workflows import demo


def status(out):
    with pytest.raises(SystemExit) as stop:
        main(["demo", "--out", str(out), "--device", "cpu"])
    return stop.value.code or 0


def test_the_demo_ends_with_a_picture_and_a_report(tmp_path, monkeypatch, capsys):
    for name, value in {"SIZE": 16, "FRAMES": 12, "MINUTES": 0.05}.items():
        monkeypatch.setattr(demo, name, value)
    assert status(tmp_path) == 0
    assert capsys.readouterr().out.endswith(f"Report: {tmp_path / 'report.html'}\n")
    assert "persistence" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert Image.open(tmp_path / "slices.png").width > 1000


def test_a_folder_with_other_files_is_left_alone(tmp_path, capsys):
    (tmp_path / "report.html").write_text("mine")
    assert status(tmp_path) == 1
    assert "not a demo's folder" in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
