import shutil

import numpy as np
import pytest
import torch
import xarray
from hypothesis import given, settings
from hypothesis import strategies as st

from scalesplit.cli.main import main
from scalesplit.errors import ScaleSplitError
from scalesplit.wind.pedestrian import HeightMap, load_model, simulate_site
from scalesplit.wind.pedestrian.learning import district_set
from scalesplit.wind.pedestrian.learning.batches import Sampler
from scalesplit.wind.pedestrian.learning.districts import District, draw_district
from scalesplit.wind.pedestrian.learning.examples import Example
from scalesplit.wind.pedestrian.learning.studies import read_study
from scalesplit.wind.pedestrian.learning.training import train_model
from scalesplit.wind.pedestrian.les.approach import log_profile
from scalesplit.wind.pedestrian.les.mesh import LEVELS
from scalesplit.wind.pedestrian.model import CARD, SHIPPED, WEIGHTS


@pytest.fixture(scope="module")
def model():
    return load_model()


def town(tall=30.0):
    heights = np.zeros((96, 112))
    heights[24:46, 30:52], heights[56:76, 54:84] = tall, 14
    return HeightMap(heights, 1.0)


def test_the_weights_are_small():
    assert (SHIPPED / WEIGHTS).stat().st_size < 5e6


def test_empty_ground_has_the_approach_wind(model):
    ratios = model.predict(HeightMap(np.zeros((9, 7)), 2.0), [10], roughness=0.03)
    assert np.allclose(ratios.mean, np.log(51) / np.log(1 + 10 / 0.03), rtol=0.002)
    assert np.allclose(ratios.deviation, 2.4 * 0.4 / np.log(1 + 10 / 0.03), rtol=0.002)


@settings(max_examples=5)
@given(st.floats(0, 360), st.sampled_from([2**-7, 4]))
def test_turning_and_scaling_a_site_change_nothing(model, direction, scale):
    site = town()
    first = model.predict(site, [direction], roughness=0.1)
    # With north up, rot90 turns clockwise.
    other = HeightMap(np.rot90(site.heights) * scale, scale)
    lengths = {"roughness": 0.1 * scale, "height": 1.5 * scale, "reference_height": 10 * scale}
    second = model.predict(other, [direction + 90], **lengths)
    assert np.allclose(np.rot90(first.gust[0]), second.gust[0], atol=0.01, equal_nan=True)


def test_the_model_resembles_a_new_simulation_and_brackets_itself(model):
    question = {"site": town(), "directions": [240], "roughness": 0.1}
    found, true = model.predict(**question), simulate_site(**question)
    ground = town().heights[None] == 0
    assert np.array_equal(np.isfinite(found.mean), ground)
    assert np.corrcoef(found.mean[ground], true.mean[ground])[0, 1] > 0.85
    assert abs(found.gust - true.gust)[ground].mean() < 0.15 * true.gust[ground].mean()
    for values, (low, high) in (found.mean, found.mean_bounds), (found.gust, found.gust_bounds):
        assert ((low > 0) & (low < values) & (values < high))[ground].all()


@pytest.mark.parametrize(
    ("site", "roughness", "message"),
    [
        (town(400), 0.1, "400 m tall"),
        (town(), 1e-7, "roughness"),
        (HeightMap(np.full((60, 60), 20), 5.0), 0.1, "cover 100%"),
    ],
)
def test_unfamiliar_sites_are_refused(model, site, roughness, message):
    with pytest.raises(ScaleSplitError, match=f"{message}.*--simulate"):
        model.predict(site, [0], roughness=roughness)


@pytest.mark.parametrize("name", [CARD, WEIGHTS])
def test_a_damaged_or_missing_model_is_refused(name, tmp_path):
    with pytest.raises(ScaleSplitError, match="no wind model"):
        load_model(tmp_path)
    run = shutil.copytree(SHIPPED, tmp_path / "run")
    (run / name).write_bytes((run / name).read_bytes()[:40])
    with pytest.raises(ScaleSplitError, match="damaged"):
        load_model(run)


def test_districts_are_repeatable_and_a_change_is_local():
    first, second = (draw_district(9, with_change=True) for _ in range(2))
    assert np.array_equal(first.changed.heights, second.changed.heights)
    assert 0 < np.mean(first.changed.heights != first.site.heights) < 0.05
    assert district_set.part_of(9) == "test"


@pytest.mark.parametrize("cell", [1, 2])
def test_windows_are_similar_to_their_example(cell):
    roofs = np.zeros((240 // cell, 180 // cell, 4, 4), np.float32)
    roofs[110 // cell : 130 // cell, 70 // cell : 90 // cell] = 10
    statistics = np.zeros((5, 5, *roofs.shape[:2]), np.float32)
    statistics[0] = log_profile(LEVELS, 0.05, 8)[:, None, None]
    statistics[3] = cell * (np.arange(180 // cell) + 0.5) - 80
    sampler = Sampler([Example(roofs, 0.05, LEVELS, statistics, cell)], 0, torch.float32)
    for _ in range(6):
        street, site, values, _, roughness, weights, _ = (part[0] for part in sampler.draw())
        exact = weights @ torch.tensor(log_profile(LEVELS, float(roughness), 8)).float()
        assert torch.allclose(values[0, :, 0, 0], exact, rtol=0.01)
        # The plan, the heights and the roughness all grow by one factor.
        zoom = float(roughness) / 0.05
        assert float(street[0].sum()) ** 0.5 == pytest.approx(20 * zoom, rel=0.02)
        assert 16 * float(site[-1].max()) == pytest.approx(10 * zoom, rel=1e-3)
        # The cross wind parts at the building's middle, also in a mirror.
        cover = street[0].sum(0)
        middle = float(cover @ (torch.arange(len(cover)) + 0.5) / cover.sum())
        assert cell * int((values[3, 0, 0] < 0).sum()) == pytest.approx(middle, abs=cell)
        assert values[3, 0, 0, -1] > values[3, 0, 0, 0]


def test_a_rebuild_simulates_what_is_missing_and_keeps_drafts_for_training(tmp_path, monkeypatch):
    def simulate(roofs, roughness, *, seed, duration, cell):
        seeds.append(seed)
        return np.full((5, 5, *roofs.shape[:2]), 1 + seed % 2000 // 1000, np.float32)

    seeds, small = [], District(town(), 0.1, town(40))
    monkeypatch.setattr(district_set, "simulate_roofs", simulate)
    monkeypatch.setattr(district_set, "choose_district", lambda number: small)
    for drafts in (1, 2):
        district_set.simulate_districts(tmp_path, 10, drafts)
    assert seeds == [*range(9), 1008, 9, 1009, 9, 1009, 10_000, 10_001]
    training = district_set.load_part(tmp_path, "training", 10, 2)
    assert [one.cell for one in training] == [1] * 8 + [2] * 2
    assert training[-1].roofs.max() == training[0].roofs.max() == 12
    [test] = district_set.load_part(tmp_path, "test", 10, 2, changed=True)
    assert test.roofs.max() == 16 and (test.statistics == 1.5).all()
    assert train_model(training, [test], updates=2).card.format_version == 2


def write_study(path, model, site, factor=1.0, **attributes):
    ratios, axes = model.predict(site, [200, 290], roughness=0.1), ("direction", "y", "x")
    variables = {
        "mean_speed": (axes, 5 * factor * ratios.mean),
        "gust_speed": (axes, 5 * factor * ratios.gust),
        "building_height": (axes[1:], site.heights),
        "approach_speed": ("direction", [5.0, 5.0]),
    }
    places = {"direction": [200, 290], "y": 5e6 + np.arange(96), "x": np.arange(112)}
    attributes = {"roughness": 0.1, "height": 1.5, "reference_height": 10} | attributes
    maps = xarray.Dataset(variables, places, attributes)
    maps.isel(y=slice(None, None, -1)).transpose("x", "direction", "y").to_netcdf(path)
    return str(path)


def test_a_study_is_read_back_onto_the_lattice(model, tmp_path):
    _, (example, _) = read_study(write_study(tmp_path / "a.nc", model, town()))
    exact = model.on_lattice(example.roofs, example.roughness, example.level)[:2]
    assert abs(example.truth - exact)[:, example.streets].mean() < 0.01


def test_a_prediction_is_not_learned_from(model, tmp_path):
    with pytest.raises(ScaleSplitError, match="--simulate"):
        read_study(write_study(tmp_path / "a.nc", model, town(), source="model"))


def test_fine_tuning_moves_towards_the_users_simulations(model, tmp_path, capsys):
    paths = [write_study(tmp_path / f"{tall}.nc", model, town(tall), 1.3) for tall in (30, 24)]
    run = tmp_path / "run"

    def train(*studies):
        with pytest.raises(SystemExit) as stopped:
            main(["train-wind", *studies, "--out", str(run), "--updates", "8"])
        return stopped.value.code

    assert train(paths[0], paths[0]) and "two different sites" in capsys.readouterr().err
    assert not train(*paths)
    old, new = (one.predict(town(27), [200], roughness=0.1) for one in (model, load_model(run)))
    assert 1.05 < np.nanmean(new.mean) / np.nanmean(old.mean) < 1.45
    assert train(*paths) and "--overwrite" in capsys.readouterr().err
