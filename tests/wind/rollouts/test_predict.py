import csv
import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import xarray
from toy_flows import PAPER
from toy_models import Damped
from toy_town import AIR, FIELDS, GRID, WALL, Z, block, neutral_town, town

import scalesplit
from scalesplit import ScaleSplitError, open_dataset, predict_to_file
from scalesplit.cli.main import main
from scalesplit.execution.limits import Limits
from scalesplit.flows import urban
from scalesplit.grid.distance import signed_distance
from scalesplit.grid.regions import whole
from scalesplit.wind.rollouts.options import wind_options
from scalesplit.wind.rollouts.predict import predict_wind
from scalesplit.wind.rollouts.scene import Scene
from scalesplit.wind.rollouts.study import distinct_winds
from scalesplit.workflows.convert import convert

MOVED = block(slice(6, 9), slice(2, 5), 4)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("town")
    data = open_dataset(convert(town(), folder / "town.h5"))
    scalesplit.train(data, folder / "run", recipe="paper", settings=PAPER, device="cpu")
    for name, values in {
        "heights": 8.0 * MOVED[..., 0],
        "mask": MOVED,
        "air": ~MOVED,
        "same": block(),
    }.items():
        np.save(folder / f"{name}.npy", values)
    return folder


def command(folder, out, *arguments):
    with pytest.raises(SystemExit) as stop:
        main(["predict", *map(str, [folder / "run", folder / "town.h5", "--out", out, *arguments])])
    return stop.value.code or 0


def held_frames(tmp_path, inflow):
    data, options = town(), wind_options(inflow=inflow)
    out = predict_to_file(Damped(data, 0.5), data, tmp_path / "out.h5", steps=2, wind=options)
    return data.frame(-1), open_dataset(out).frame(2)


def test_the_starting_inflow_is_held_and_nothing_else(tmp_path):
    start, last = held_frames(tmp_path, "start")
    np.testing.assert_array_equal(last[:, 0], start[:, 0])
    np.testing.assert_array_equal(last[1:, 1:], start[1:, 1:] / 4)


@pytest.mark.parametrize("inflow", ["wind=3", "speed=0", "speed=3,velocity_x=1", "0,0,0"])
def test_an_impossible_inflow_is_refused(tmp_path, inflow):
    with pytest.raises(ScaleSplitError, match="--inflow"):
        held_frames(tmp_path, inflow)


@pytest.mark.parametrize(
    ("flag", "name"), [("--buildings", "heights"), ("--mask", "mask"), ("--mask", "air")]
)
def test_new_buildings_replace_the_old(folder, tmp_path, capsys, flag, name):
    assert command(folder, tmp_path / "out.h5", flag, folder / f"{name}.npy", "--steps", 1) == 1
    assert "one layout" in capsys.readouterr().err
    given = flag, folder / f"{name}.npy", "--steps", 1, "--extrapolate"
    assert command(folder, tmp_path / "out.h5", *given) == 0
    written, before = open_dataset(tmp_path / "out.h5"), town().frame(-1)
    solid, distance = written.read_static(whole(GRID.shape))
    np.testing.assert_array_equal(solid, MOVED)
    np.testing.assert_allclose(distance, signed_distance(MOVED, GRID.spacing, GRID.periodic))
    first, freed, untouched = written.frame(0), block() & ~MOVED, ~block() & ~MOVED
    np.testing.assert_allclose(first[1, freed], 0.9 * (2 + Z[freed] / 2), rtol=1e-5)
    np.testing.assert_allclose(first[0, freed], AIR, atol=0.01)
    np.testing.assert_array_equal(first[:, untouched], before[:, untouched])
    for frame in first, written.frame(1):
        assert (frame[:, MOVED].T == [WALL, 0, 0, 0]).all()
    assert written.fields == FIELDS
    assert "one layout" in written.prediction["extrapolated"][0]


def test_the_training_geometry_is_no_extrapolation(folder, tmp_path):
    assert command(folder, tmp_path / "out.h5", "--mask", folder / "same.npy", "--steps", 1) == 0
    assert open_dataset(tmp_path / "out.h5").prediction["extrapolated"] == []


def test_statistics_equal_those_of_the_stored_frames(folder, tmp_path):
    shared = "--inflow", "start", "--buildings", folder / "heights.npy", "--extrapolate"
    assert command(folder, tmp_path / "frames.h5", "--steps", 5, *shared) == 0
    counts = "--steps", 4, "--spin-up", 1, "--statistics", "--height", 2
    assert command(folder, tmp_path / "wind.nc", *counts, *shared) == 0
    frames = open_dataset(tmp_path / "frames.h5")
    speeds = [np.linalg.norm(frames.frame(n)[1:, :, :, :2], axis=0).mean(-1) for n in range(2, 6)]
    speeds = np.where(MOVED[..., 0], np.nan, speeds)
    with xarray.open_dataset(tmp_path / "wind.nc") as found:
        np.testing.assert_array_equal(found.x, GRID.coordinates[0])
        np.testing.assert_allclose(found.mean_speed[0].T, speeds.mean(0), rtol=1e-5)
        gust = speeds.mean(0) + 3.5 * speeds.std(0)
        np.testing.assert_allclose(found.gust_speed[0].T, gust, rtol=1e-4)
        assert (found.geometry, found.comfort_scope) == ("unseen", "this wind only")
        assert "one layout" in json.loads(found.scalesplit_prediction)["extrapolated"][0]


def test_a_rose_runs_every_direction_into_a_csv(tmp_path):
    (rose := tmp_path / "rose.csv").write_text("direction,frequency,speed\nW,96,4\nS,4,20\n")
    data, options = neutral_town((270, 180)), wind_options(rose=rose)
    out = predict_wind(Damped(data), data, tmp_path / "wind.csv", steps=2, wind=options)
    rows = list(csv.DictReader(out.read_text().splitlines()))
    assert len(rows) == 2 * (120 - 9)
    assert {row["direction"] for row in rows} == {"270", "180"}
    assert {row["comfort_class"] for row in rows} == {"0"}
    assert (rows[0]["x"], rows[0]["y"], rows[0]["elevation"]) == ("102", "2", "1.5")
    assert float(rows[0]["mean_speed"]) == pytest.approx(2.475)
    with pytest.raises(ScaleSplitError, match="replace the input"):
        predict_wind(Damped(data), data, rose, wind=options, overwrite=True)


def test_the_input_is_never_overwritten(folder, capsys):
    before = (folder / "town.h5").read_bytes()
    assert command(folder, folder / "town.h5", "--overwrite") == 1
    assert "replace the input" in capsys.readouterr().err
    assert (folder / "town.h5").read_bytes() == before


def test_an_output_too_large_for_the_disk_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10**5))
    with pytest.raises(ScaleSplitError, match="--statistics"):
        predict_to_file(Damped(town()), town(), tmp_path / "out.h5", steps=10)
    assert not list(tmp_path.iterdir())


def test_options_of_the_statistics_are_not_silently_ignored(folder, tmp_path, capsys):
    assert command(folder, tmp_path / "out.nc", "--height", 2) == 2
    assert "--statistics" in capsys.readouterr().err


def test_simulated_directions_and_layouts_are_recognized(tmp_path, monkeypatch):
    monkeypatch.setattr(urban, "SPIN_UP_CROSSINGS", 0.02)
    sizes = ["--size", "16", "--frames", "1", "--layouts", "2", "--out", str(tmp_path / "city.h5")]
    with pytest.raises(SystemExit):
        main(["simulate", "urban", "--directions", "270, 160", "--device", "cpu", *sizes])
    data = open_dataset(tmp_path / "city.h5")
    scene = Scene(Damped(data), data, 3)
    winds = distinct_winds(scene, [(n, 0) for n in scene.trajectories], wind_options())
    assert list(winds) == [(2, 0), (3, 0)]
    assert [wind.direction for wind in winds.values()] == pytest.approx([270, 160], abs=2)


def test_a_run_records_its_inflow_or_finds_it_again(folder, tmp_path, monkeypatch):
    (recorded, *_) = scalesplit.load(folder / "run").specification.provenance.inflows
    assert recorded == pytest.approx((1.1 * 6, 0, 0), abs=1e-5)
    shutil.copytree(folder / "run", old := tmp_path / "run")
    stored = json.loads((old / "model.json").read_text())
    del stored["provenance"]["inflows"]
    # The toy town has no eddies, so the check of the state alone would refuse any other wind.
    monkeypatch.setattr(Limits, "require_state", lambda *_: None)
    south = convert(town((180,)), tmp_path / "south.h5")
    for lost, message in (False, "90° from the nearest"), (True, "does not record"):
        stored["provenance"]["origin"]["path"] += ".gone" * lost
        (old / "model.json").write_text(json.dumps(stored))
        with pytest.raises(ScaleSplitError, match=message):
            predict_to_file(old, south, tmp_path / "out.h5")
    wind = wind_options(inflow="direction=240")
    with pytest.raises(ScaleSplitError, match="about 270°"):
        predict_wind(old, folder / "town.h5", tmp_path / "out.nc", wind=wind)
