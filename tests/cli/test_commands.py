import json
import subprocess
import sys
import weakref

import h5py
import numpy as np
import pytest
from toy_flows import FIELDS, drifting

import scalesplit
from scalesplit.cli.main import main
from scalesplit.data.writers.series import create_series
from scalesplit.workflows.predict import Forecast, write_forecast

QUICK = "--recipe paper --set parent_training.steps=3 --set pretraining.steps=3"
QUICK += " --set fine_tuning.steps=3"


def write(path, frames):
    grid = scalesplit.Grid.uniform(frames.shape[2:], spacing=(0.5, 0.25, 1))
    with create_series(path, grid=grid, fields=FIELDS, times=[0.5 * np.arange(len(frames))]) as out:
        for index, frame in enumerate(frames):
            out.write(frame, index)


def status(command):
    with pytest.raises(SystemExit) as stopped:
        main(command.split())
    return stopped.value.code or 0


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, frames = tmp_path_factory.mktemp("commands"), drifting()
    write(folder / "flow.h5", frames)
    write(folder / "short.h5", frames[:3])
    write(folder / "single.h5", frames[:1])
    write(folder / "other.h5", drifting((8, 8, 8)))
    frames[-1, 0, 1, 1, 1] = np.nan
    write(folder / "nan.h5", frames)
    assert status(f"train {folder}/flow.h5 --out {folder}/run {QUICK}") == 0
    return folder


@pytest.fixture(autouse=True)
def _inside(folder, monkeypatch):
    monkeypatch.chdir(folder)


def test_evaluate_prints_json_alone_on_stdout(capsys):
    assert status("evaluate run --json") == 0
    assert json.loads(capsys.readouterr().out) == scalesplit.evaluate(scalesplit.load("run"))
    assert status("evaluate run flow.h5") == 0
    assert "velocity_x" in capsys.readouterr().out


def test_predict_reads_its_start_once_and_then_frees_it(tmp_path, monkeypatch):
    reads, read = [], scalesplit.Dataset.read
    forecast = Forecast("run", "flow.h5")
    monkeypatch.setattr(scalesplit.Dataset, "read", lambda *given: reads.append(1) or read(*given))
    write_forecast(forecast, tmp_path / "out.h5", 3, 2, None, 0, overwrite=False)
    assert len(reads) == 1
    np.testing.assert_array_equal(
        scalesplit.open_dataset(tmp_path / "out.h5").frame(0), drifting()[3]
    )
    start = forecast.start(3)
    copy = weakref.ref(start.state.ahead)
    list(forecast.frames(start, 2))
    assert copy() is None


def test_the_well_opens_a_rollout_from_a_single_frame(tmp_path):
    well = pytest.importorskip("the_well.data")
    assert status(f"predict run single.h5 --out {tmp_path}/rollout.h5 --steps 3") == 0
    loaded = well.WellDataset(path=str(tmp_path), n_steps_input=1, n_steps_output=3)[0]
    expected = list(scalesplit.load("run").rollout(drifting()[0], 3))
    np.testing.assert_allclose(loaded["output_fields"].movedim(-1, 1), expected, atol=1e-6)
    with h5py.File(tmp_path / "rollout.h5") as file:
        assert file["dimensions/time"][:].tolist() == [0, 0.5, 1, 1.5]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train missing.h5 --out new", "missing.h5"),
        ("train short.h5 --out new", "too few frames"),
        ("train nan.h5 --out new", "finite"),
        ("train flow.h5 --out new --minuts 3", "No such option"),
        ("train flow.h5 --out new --minutes 0", "positive"),
        ("train flow.h5 --out new --recipe best", "no recipe 'best'"),
        ("train flow.h5 --out new --recipe missing.toml", "No such file"),
        ("train flow.h5 --out new --memory lots", "4GiB"),
        ("train flow.h5 --out new --device tpu", "No device"),
        ("train flow.h5 --out flow.h5", "is not a run"),
        ("train flow.h5 --out run", "--overwrite"),
        ("evaluate nowhere", "no such folder"),
        ("evaluate run other.h5 --spacing 2", "other cells along x"),
        ("predict run flow.h5 --out other.h5", "exists"),
        ("predict run flow.h5 --out new.h5 --start 99", "no frame 99"),
        ("predict run nan.h5 --out new.h5", "NaN"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(command, message, folder, capsys):
    before = sorted(folder.rglob("*"))
    assert status(command) != 0
    output = capsys.readouterr()
    (line,) = output.err.splitlines()
    assert line.startswith("Error: ") and message in line
    assert not output.out
    assert sorted(folder.rglob("*")) == before


def test_help_does_not_load_torch():
    command = [sys.executable, "-X", "importtime", "-m", "scalesplit", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "train" in result.stdout
    assert "torch" not in result.stderr


def test_reading_hdf5_does_not_load_xarray(folder):
    command = [sys.executable, "-X", "importtime", "-m", "scalesplit", "inspect", "flow.h5"]
    result = subprocess.run(command, capture_output=True, text=True, check=True, cwd=folder)
    assert "h5py" in result.stderr
    assert "xarray" not in result.stderr
