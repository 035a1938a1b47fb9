import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scalesplit.errors import ScaleSplitError
from scalesplit.wind.pedestrian import HeightMap, choose_resolution, simulate_site
from scalesplit.wind.pedestrian.similarity import TurnedSite, typical_width


def block(width=20, height=20.0, cell=1.0):
    return HeightMap(np.pad(np.full((width, width), height), 20), cell)


@given(st.floats(-360, 720), st.floats(1, 4))
def test_the_lattice_runs_downwind_and_keeps_the_volume(direction, resolution):
    site = block()
    turned = TurnedSite(site, direction, resolution)
    assert turned.roofs.mean(axis=(2, 3)).sum() * resolution**3 == pytest.approx(8000, rel=0.1)
    ramp = np.indices(turned.roofs.shape[:2])[:1] * resolution
    restored = turned.restore(ramp)[0]
    north, east = restored[9, 8] - restored[8, 8], restored[8, 9] - restored[8, 8]
    angle = np.radians(direction)
    assert (east, north) == pytest.approx((-np.sin(angle), -np.cos(angle)), abs=1e-3)
    assert np.array_equal(np.isnan(restored), site.heights > 0)


@given(st.floats(0, 360))
def test_turning_undoes_restoring(direction):
    turned = TurnedSite(HeightMap(np.zeros((41, 60)), 1.0), direction, 2.5)
    y, x = np.indices((41, 60))
    back = turned.restore(turned.turn((x + 2.0 * y)[None]))[0]
    assert np.allclose(back[6:-6, 6:-6], (x + 2 * y)[6:-6, 6:-6], atol=1e-3)


@given(st.floats(1e-3, 1e2), st.integers(6, 60), st.floats(3, 300))
def test_the_cell_scales_with_the_site(scale, width, height):
    cell = choose_resolution(block(width, height), 1.5)
    scaled = choose_resolution(block(width, height * scale, scale), 1.5 * scale)
    assert scaled == pytest.approx(cell * scale)
    assert 0.3 - 1e-9 <= 1.5 / cell <= 2.1


def test_a_squares_typical_width_is_its_side():
    assert typical_width(block(30)) == pytest.approx(30, rel=0.03)


@pytest.mark.parametrize(
    ("site", "changes", "message"),
    [
        (block(), {"directions": []}, "directions"),
        (block(), {"directions": [np.nan]}, "directions"),
        (block(), {"roughness": 0}, "roughness must be positive"),
        (block(), {"roughness": 30}, "too large"),
        (block(), {"resolution": 0.1}, "give the wind from"),
        (block(cell=1000), {}, "Check the units"),
        (block(height=0.2, cell=0.01), {}, "too narrow"),
    ],
)
def test_meaningless_questions_are_refused(site, changes, message):
    with pytest.raises(ScaleSplitError, match=message):
        simulate_site(site, **{"directions": [270], "roughness": 0.1} | changes)


@pytest.mark.parametrize("heights", [np.zeros(3), [[np.nan]], [[-1.0]]])
def test_bad_height_maps_are_refused(heights):
    with pytest.raises(ScaleSplitError):
        HeightMap(heights, 1.0)
