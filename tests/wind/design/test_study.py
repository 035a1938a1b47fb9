"""Whole studies with a model whose answers are known: their numbers, files and page."""

import io
import shutil
import sys

import numpy as np
import pandas as pd
import pyproj
import pytest
import rasterio
import trimesh
import xarray
from browser import opened, requested
from PIL import Image
from scipy import ndimage
from selenium.webdriver import ActionChains
from selenium.webdriver.support.select import Select

import scalesplit
from scalesplit import ScaleSplitError
from scalesplit.cli.main import main
from scalesplit.wind import pedestrian
from scalesplit.wind.design import outputs

NAME = "=1+1<img src=x onerror=alert(1)><script>温度"
EAST, NORTH = 500_000, 5_700_000
TIMES = pd.date_range("2021-01-01", "2021-12-31 23:00", freq="5h")
RANDOM = np.random.default_rng(0)
DIRECTIONS = RANDOM.choice([0, 90, 270], len(TIMES), p=[0.1, 0.2, 0.7])
SPEEDS = (RANDOM.weibull(2, len(TIMES)) * np.where(TIMES.month.isin([12, 1, 2]), 7, 4)).round(1)


class Jet:
    """A ratio of 0.3, and more in a patch 25 m downwind of the tallest building."""

    def __init__(self):
        self.errors = {"mean_error": 0.12, "gust_error": 0.1, "test_districts": 7}

    def require_in_range(self, site, **question):
        if site.heights.max() > 100:
            raise ScaleSplitError("Too tall; use --simulate.")

    def predict(self, site, directions, **question):
        top = site.heights.max()
        y, x = np.indices(site.heights.shape) * site.cell
        row, column = np.multiply(ndimage.center_of_mass(site.heights == top), site.cell)
        angles = np.radians(directions)[:, None, None]
        distance = np.hypot(x - column + 25 * np.sin(angles), y - row + 25 * np.cos(angles))
        mean = (0.3 + top / 30 * np.exp(-((distance / 8) ** 2))).round(2)
        mean = np.where(site.heights > 0, np.nan, mean).astype(np.float32)
        bounds = [(0.8 * values, 1.2 * values) for values in (mean, 1.7 * mean)]
        return pedestrian.SpeedRatios(mean, 0.2 * mean, *bounds)


@pytest.fixture(scope="module", autouse=True)
def model():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pedestrian, "load_model", lambda run: Jet())
        yield


def tower(path, top, east=EAST, north=NORTH):
    trimesh.creation.box(bounds=[(east - 9, north - 5, 0), (east + 10, north + 6, top)]).export(
        path
    )
    return path


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    tower(folder / "<i>design.stl", 30)
    tower(folder / "before.stl", 6)
    weather = {"time": TIMES, "speed": SPEEDS, "direction": DIRECTIONS}
    pd.DataFrame(weather).to_csv(folder / "weather.csv", index=False)
    return folder


def assess(files, out=None, **options):
    """The site is as rough as the station, so speeds pass unchanged."""
    usual = {"weather": files / "weather.csv", "roughness": 0.03, "sectors": 4}
    return scalesplit.assess_wind(files / "<i>design.stl", out, **usual | options)


@pytest.fixture(scope="module")
def study(files):
    longitude, latitude = pyproj.Transformer.from_crs(32631, 4326, always_xy=True).transform(
        EAST - 40.5, NORTH + 30.5
    )
    probes = [f"{NAME}={EAST + 25.5},{NORTH + 0.5}", f"{longitude},{latitude}"]
    return assess(
        files, files / "out", before=files / "before.stl", probes=probes, crs="EPSG:32631"
    )


def status(*arguments):
    with pytest.raises(SystemExit) as stop:
        main(["wind", *map(str, arguments)])
    return stop.value.code or 0


def test_one_wind_is_mapped_on_the_buildings_coordinates(files, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert status(files / "<i>design.stl", "--out", "~/a", "--direction", "N", "--speed", 10) == 0
    assert f"reaches 13.0 m/s, at x = {EAST + 0.5}, y = {NORTH - 24.5}" in capsys.readouterr().out
    maps = xarray.load_dataset(tmp_path / "a" / "wind.nc")
    assert maps["mean_speed"].dims == maps["gust_speed"].dims == ("direction", "y", "x")
    assert maps.x[0] <= EAST - 9 - 60 and maps.y[-1] >= NORTH + 6 + 60
    inside = (abs(maps.y - NORTH - 0.5) < 5.5) & (abs(maps.x - EAST - 0.5) < 9.5)
    assert (maps["mean_speed"].isnull() == inside).all()
    assert maps["gust_speed"][0, 0, 0] == pytest.approx(1.7 * 3)
    assert "comfort_class" not in maps


def test_a_turned_site_turns_the_wind(files):
    maps = assess(files, weather=None, direction=0, north=90).maps
    # +y points east, so a north wind blows towards +x.
    assert maps["mean_speed"].sel(x=EAST + 25.5, y=NORTH + 0.5) == pytest.approx(5 * 1.3)


def counted(chosen, speed):
    """At the centre of the west wind's patch."""
    return np.mean((SPEEDS * np.where(DIRECTIONS == 270, 1.3, 0.3))[chosen] > speed + 1e-5)


def test_comfort_is_that_of_the_worst_season_and_safety_that_of_the_year(study):
    place = study.maps.sel(x=EAST + 25.5, y=NORTH + 0.5)
    winter = [counted(TIMES.month.isin([12, 1, 2]), speed) for speed in (2.5, 4, 6, 8)]
    assert place["comfort_exceedance"].values == pytest.approx(winter)
    assert place["safety_exceedance"].item() == pytest.approx(counted(TIMES.month > 0, 15))
    # Before, the ratio was 0.5, and 5% of the winter passed 5.6 m/s: the class for standing.
    assert (place["comfort_class"], place["safety_class"], place["comfort_change"]) == (4, 1, 2)
    assert study.maps["approach_speed"].sel(direction=90) == pytest.approx(
        SPEEDS[(DIRECTIONS == 90) & (SPEEDS > 0)].mean()
    )


def test_a_season_and_hours_narrow_comfort(files):
    maps = assess(files, season="Summer", hours="8-20", criterion="NEN8100").maps
    chosen = TIMES.month.isin([6, 7, 8]) & (TIMES.hour >= 8) & (TIMES.hour < 20)
    found = maps["comfort_exceedance"].sel(x=EAST + 25.5, y=NORTH + 0.5).item()
    assert found == pytest.approx(counted(chosen, 5))
    assert maps.attrs["height"] == 1.75


def test_a_rougher_site_is_calmer_than_its_station(files, study):
    rough = assess(files, roughness=0.3).maps["approach_speed"] / study.maps["approach_speed"]
    assert rough.values == pytest.approx(0.715, abs=1e-3)


def test_spots_and_probes_name_their_winds(study):
    spots, probes = (
        pd.DataFrame(study.tables[name].rows, columns=study.tables[name].columns)
        for name in ("spots", "probes")
    )
    assert list(spots["caused by the wind from"][:2]) == ["W (100%)", "E (100%)"]
    assert spots["x (m)"][0] == pytest.approx(EAST + 25.5, abs=1)
    assert list(probes["comfort"]) == ["uncomfortable", "occasional sitting"]
    assert probes["x (m)"][1] == pytest.approx(EAST - 40.5)
    winter = 0.3 * np.percentile(SPEEDS[TIMES.month.isin([12, 1, 2])], 95)
    assert probes["exceeded 5% of the time (m/s)"][1] == pytest.approx(winter, abs=0.05)


def test_the_interval_brackets_the_class(study):
    low, best, high = (study.maps[f"comfort_class{end}"].fillna(0) for end in ("_low", "", "_high"))
    assert ((low <= best) & (best <= high)).all()
    # In the open, 5% of the winter passes 3.6 m/s, give or take 20%, and a class ends at 4 m/s.
    assert (low[0, 0], best[0, 0], high[0, 0]) == (1, 1, 2)
    # The quartiles of that interval are 9% lower and 8% higher.
    speeds = study.maps["mean_speed"].sel(direction=270, x=slice(EAST + 30, None), y=NORTH + 0.5)
    winter = TIMES.month.isin([12, 1, 2])
    for place in speeds:
        ratio = np.where(DIRECTIONS == 270, place.item() / SPEEDS[DIRECTIONS == 270].mean(), 0.3)
        exceeded = np.percentile((ratio * SPEEDS)[winter], 95, method="higher")
        lower, own, upper = np.searchsorted(
            (2.5, 4, 6, 8), exceeded * np.array([0.9126, 1, 1.0776])
        )
        doubt = study.maps["comfort_class_doubt"].sel(x=place.x, y=place.y)
        assert doubt == (lower < own) + 2 * (upper > own)


def test_every_file_holds_the_same_place(study, files):
    point = {"x": EAST + 0.5, "y": NORTH - 24.5}
    place = xarray.load_dataset(files / "out" / "wind.nc").sel(point)
    xarray.testing.assert_equal(place, study.maps.sel(point))
    for name in ("mean_speed", "comfort_class"):
        with rasterio.open(files / "out" / f"{name}.tif") as file:
            assert file.crs.to_epsg() == 32631
            assert (next(file.sample([tuple(point.values())])) == place[name].values).all()
    row = pd.read_csv(files / "out" / "wind_map.csv", index_col=["x", "y"]).loc[*point.values()]
    assert row["comfort_class"] == place["comfort_class"]
    average = float(place["mean_speed"] @ place["direction_share"])
    assert row["mean_speed"] == pytest.approx(average, abs=1e-3)
    assert pd.read_csv(files / "out" / "wind_probes.csv")["name"][0] == f"'{NAME}"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_overwriting_takes_only_our_files_and_only_on_success(study, files, tmp_path, monkeypatch):
    out = shutil.copytree(files / "out", tmp_path / "out")
    (out / "notes.txt").write_text("mine")
    earlier = contents(out)
    with pytest.raises(ScaleSplitError, match="--overwrite"):
        assess(files, out)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(outputs, "render_page", lambda study: 1 / 0)
        assess(files, out, overwrite=True)
    assert contents(out) == earlier

    assess(files, out, overwrite=True, weather=None)
    ours = {"wind.nc", "wind.html", "wind_map.csv", "mean_speed.tif", "gust_speed.tif"}
    assert set(contents(out)) == {"notes.txt", *ours}
    (out / "comfort_class.tif").write_text("mine too")
    with pytest.raises(ScaleSplitError, match=r"comfort_class\.tif was not written by"):
        assess(files, out, overwrite=True)


def test_a_plain_installation_is_told_what_it_lacks(files, tmp_path, monkeypatch, capsys):
    for name in ("rasterio", "shapely", "pyogrio", "pyproj"):
        monkeypatch.setitem(sys.modules, name, None)
    assert status(files / "before.stl", "--out", tmp_path, "--direction", 0) == 0
    assert "No GeoTIFF files were written" in capsys.readouterr().err
    (tmp_path / "site.geojson").write_text("{}")
    assert status(tmp_path / "site.geojson", "--out", tmp_path / "other") == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "pip install '.[gis]'" in line


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"criterion": "davenport"}, "--criterion: choose from"),
        ({"direction": "up"}, "compass points"),
        ({"speed": float("nan")}, "--speed"),
        ({"height": 0.02}, "scale model"),
        ({"season": "monsoon"}, "--season takes"),
        ({"hours": "noon"}, "--hours takes"),
        ({"weather": None, "season": "winter"}, "needs --weather"),
        ({"weather": "absent.epw"}, "no file absent.epw"),
        ({"probes": {"door": (EAST, NORTH)}}, "inside a building"),
        ({"probes": "door=1,2"}, "outside the map"),
        ({"simulate": True, "model": "run"}, "not both"),
    ],
)
def test_bad_options_are_named_and_write_nothing(files, tmp_path, options, message):
    with pytest.raises(ScaleSplitError, match=message):
        assess(files, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_the_existing_site_is_checked_too(files, tmp_path):
    with pytest.raises(ScaleSplitError, match="Too tall"):
        assess(files, before=tower(tmp_path / "tall.stl", 120))
    with pytest.raises(ScaleSplitError, match="different places"):
        assess(files, before=tower(tmp_path / "local.stl", 10, 0, 0))


def test_a_simulation_serves_any_site_and_marks_nothing_as_uncertain(tmp_path, files, monkeypatch):
    def simulate(site, directions, **question):
        ratios = Jet().predict(site, directions)
        return pedestrian.SpeedRatios(ratios.mean, ratios.deviation)

    monkeypatch.setattr(pedestrian, "simulate_site", simulate)
    study = assess(files, tmp_path, before=tower(tmp_path / "tall.stl", 101), simulate=True)
    assert study.maps.attrs["source"] == "simulation" and "comfort_class_low" not in study.maps
    assert 'id="uncertain"' not in (tmp_path / "wind.html").read_text("utf-8")


def test_the_page_in_a_browser(study, files):
    with opened(files / "out" / "wind.html") as browser:
        text = browser.find_element("tag name", "body").text
        assert NAME in text and "<i>design.stl" in text and "screening tool" in text

        def colour_at(x, y):
            """Of the comfort map, as it is drawn."""
            frame = browser.find_element("css selector", "#comfort-map .border")
            image = Image.open(io.BytesIO(frame.screenshot_as_png)).convert("RGB")
            east, north = study.maps.x.values, study.maps.y.values
            across, down = (x - east[0]) / np.ptp(east), (north[-1] - y) / np.ptp(north)
            return image.getpixel((int(across * image.width), int(down * image.height)))

        assert colour_at(EAST + 23, NORTH - 2) == (0xD7, 0x19, 0x1C)
        assert colour_at(EAST, NORTH + 25) != colour_at(EAST, NORTH - 25)
        assert colour_at(EAST, NORTH + 25) == colour_at(EAST + 50, NORTH + 50)
        choice = Select(browser.find_element("css selector", "#comfort-map select"))
        choice.select_by_visible_text("summer (June to August)")
        assert colour_at(EAST + 50, NORTH + 50) == (0x45, 0x75, 0xB4)

        frame, bar = (
            browser.find_element("css selector", f"#safety-map {name}")
            for name in (".border", ".bar")
        )
        metres = len(study.maps.x) * bar.rect["width"] / frame.rect["width"]
        assert metres == pytest.approx(float(bar.text.removesuffix(" m")), rel=0.05)
        ActionChains(browser).move_to_element(frame).perform()
        readout = browser.find_element("css selector", "#safety-map output").text
        assert readout.startswith(f"x = {EAST}.")

        assert browser.get_log("browser") == []
        assert requested(browser) == {browser.current_url}
