"""What a report says, and leaves out, for models and flows of every kind."""

import base64
import io
import json

import numpy as np
import pytest
from matplotlib import colormaps
from PIL import Image
from toy_flows import FIELDS, dataset, drifting
from toy_models import NETWORK, CoarseEcho, Damped, untrained
from toy_town import GRID, block, town, wind

from scalesplit import Field, Grid, build_report, from_arrays, wind_options
from scalesplit.model.frames import HeldFrames
from scalesplit.model.split import Prediction
from scalesplit.report import rendering
from scalesplit.report.sections.accuracy import steps_above
from scalesplit.report.sections.sources import parent_readout

FRAMES = drifting(times=range(3))
DATA = dataset(FRAMES)
PARENT, POSITION = "Would a better Parent help?", "Error by position in the Child's patch"

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")


@pytest.fixture(autouse=True)
def _small_pictures(monkeypatch):
    monkeypatch.setattr(rendering, "PIXELS", 24)


def reported(model, data=DATA, long_steps=3, **options):
    report = build_report(model, data, long_steps=long_steps, **options)
    left_out = {part.title: part.left_out for part in report.sections if part.left_out}
    assert "run's folder" in left_out.pop("Training")
    assert json.loads(report.to_json())["summary"]
    return report, left_out


def verdicts(report):
    return {finding.topic: (finding.verdict, finding.alarming) for finding in report.findings}


class Exact(Damped):
    def step(self, sources, executor):
        rolled = sources["state"].read(0, np.s_[:, :, :]).roll(1, 1)
        return Prediction(HeldFrames(rolled[None], self.grid))


def test_an_exact_model_is_not_faulted_and_stays_correlated():
    data = dataset(np.stack([np.roll(FRAMES[0], shift, 1) for shift in range(3)]))
    found = verdicts(reported(Exact(data), data, 5)[0])
    assert found["After one step"] == ("∞× less error", False)
    assert found["Correlated above 0.9"] == ("at least 2 steps", False)
    assert found["Long rollout"] == ("unproven", False)


@pytest.mark.parametrize(
    "architecture", [{"child": None}, {"parent": None, "child": {"network": NETWORK}}]
)
def test_a_lone_network_on_the_whole_grid_has_no_decomposition_or_patches(architecture):
    report, left_out = reported(untrained(DATA, **architecture))
    assert left_out.keys() == {PARENT, POSITION}
    assert list(report.curves["nmse"].lines) == ["surrogate", "persistence"]


def test_a_child_with_a_halo_and_a_magnetic_field():
    fields = (Field("magnetic_field", 1), Field("velocity", 1))
    frames = drifting(times=range(3), channels=6)
    data = dataset(frames, fields=fields)
    model = untrained(data, condition="change")
    model.child.network = CoarseEcho(0.1)
    report, left_out = reported(model, data)
    assert not left_out
    assert "position_after_blending" not in report.curves
    energy = report.curves["magnetic_energy"].lines["simulation"][0]
    assert energy == pytest.approx(1.5 * (frames[1, :3] ** 2).mean(), rel=1e-5)
    assert list(report.curves["long_spectrum_magnetic_field_k"].lines)[:2] == [
        "simulation",
        "surrogate",
    ]


@pytest.mark.parametrize(("factor", "step"), [(1e4, 1), (30.0, 2)])
def test_a_divergence_is_said_and_the_page_is_still_made(factor, step):
    report, left_out = reported(Damped(DATA, factor))
    assert verdicts(report)["Long rollout"] == ("diverges", True)
    assert ("Slices" in left_out) == (step == 1)
    if step == 1:
        assert "one diverged at step 1" in report.to_html()


def test_without_a_velocity_the_physics_are_left_out_with_the_reason():
    data = dataset(FRAMES[:, :2] * [[[[0]]], [[[1]]]], fields=(Field("empty"), Field("dye")))
    report, left_out = reported(Damped(data), data)
    assert sum("no vector field named velocity" in reason for reason in left_out.values()) == 4
    assert verdicts(report)["After one step"] == ("no gain", True)


def test_stretched_axes_have_no_spectrum():
    x, y, z = (np.array(points) for points in DATA.grid.coordinates)
    grid = Grid((tuple(x), tuple(y**1.5), tuple(z**1.2)), (True, False, False))
    data = from_arrays(FRAMES, fields=FIELDS, grid=grid)
    report, _ = reported(Damped(data), data)
    assert [name for name in report.figures if "spectrum" in name] == ["velocity_spectrum_x"]
    assert "Left out along y, z" in report.to_json()


def test_the_viewer_shows_the_data_with_the_vertical_upwards():
    # The toy town with y up, so that its speed grows with y.
    values = wind(270, block(), 3)[:, [0, 1, 3, 2]].swapaxes(3, 4)
    x, y, z = GRID.coordinates
    grid = Grid((x, z, y), GRID.periodic)
    data = from_arrays(values, fields=town().fields, grid=grid, solid=block().swapaxes(1, 2))
    viewer = reported(Damped(data), data, wind=wind_options(steps=2))[0].viewer
    assert [plane["axes"] for plane in viewer["planes"]] == [["x", "z"], ["x", "y"], ["z", "y"]]
    assert viewer["planes"][1]["edges"] == ["100", "148", "0", "16"]
    channel = viewer["channels"][viewer["featured"]]
    strip = Image.open(io.BytesIO(base64.b64decode(channel["strips"][1][0].split(",")[1])))
    low, high = map(float, channel["range"])
    expected = colormaps["viridis"]((values[1, 1, :, ::-1, 5].T - low) / (high - low))[..., :3]
    expected[-3:, 4:7] = 0.6
    np.testing.assert_allclose(np.array(strip.convert("RGB"))[:8] / 255, expected, atol=0.04)


def test_the_wind_study_takes_the_frames_of_the_long_rollout(monkeypatch):
    data, options = town(frames=4), wind_options(steps=3)
    alone = reported(Damped(data, 0.9), data, 1, wind=options, steps=1)[0]
    monkeypatch.delattr("scalesplit.wind.rollouts.study.gather")
    shared = reported(Damped(data, 0.9), data, 4, wind=options)[0]
    assert shared.tables["wind_agreement"] == alone.tables["wind_agreement"]
    assert verdicts(shared)["Wind at pedestrian height"][1]


def test_correlation_counts_until_it_first_falls():
    assert [steps_above(np.array([0.95, 0.85, 0.92, 0.7]), limit) for limit in (0.9, 0.8)] == [1, 3]


@pytest.mark.parametrize(
    ("ideal", "verdict"),
    [(0.5, "would help"), (0.9, "would help a little"), (1.2, "would not help")],
)
def test_the_decomposition_is_read_out(ideal, verdict):
    assert parent_readout(ideal, 1.0).verdict == verdict


def test_a_sphere_is_drawn_as_a_disc_in_its_place():
    lengths, centre = np.array([4.0, 3.0, 2.0]), np.array([1.0, -0.5, 0.2])
    points = np.meshgrid(*((np.arange(40) / 40 - 0.4875) * side for side in lengths), indexing="ij")
    inside = 0.6 - np.linalg.norm(np.stack(points, -1) - centre, axis=-1)
    picture, (left, right, bottom, top) = rendering.render(inside[None], ["blue"], lengths, 150)
    pixel = np.array([right - left, top - bottom]) / picture.shape[1::-1]
    places = (np.argwhere(picture.min(-1).T < 1) + 0.5) * pixel + [left, bottom]
    assert len(places) * pixel.prod() == pytest.approx(np.pi * 0.6**2, rel=0.03)
    np.testing.assert_allclose(places.mean(0), rendering.SCREEN.numpy() @ centre, atol=0.01)
