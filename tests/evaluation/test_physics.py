"""Each flow statistic on fields for which it is known in closed form."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy import cos, pi, sin
from numpy.testing import assert_allclose

from scalesplit import Grid
from scalesplit.evaluation.physics import scales, turbulence
from scalesplit.evaluation.physics.gradients import gradient_samples
from scalesplit.evaluation.physics.turbulence import GRADIENT_EDGES, Q_EDGES, R_EDGES, centres
from scalesplit.model.frames import HeldFrames

VECTOR = slice(1, 4)
WALLS = (False, False, False)


def box(shape=(32, 24, 20), lengths=(2 * pi,) * 3, periodic=(True, True, True)):
    return Grid.uniform(shape, tuple(np.divide(lengths, shape)), periodic)


def stretched(seed, shape=(9, 8, 7)):
    random = np.random.default_rng(seed)
    return Grid(tuple(tuple(np.cumsum(random.uniform(0.1, 0.3, n))) for n in shape), WALLS)


def frames(grid, formula):
    """A scalar that no statistic may touch, then the vector."""
    points = np.meshgrid(*grid.coordinates, indexing="ij")
    values = np.broadcast_arrays(np.full(grid.shape, np.nan), *formula(*points))
    return HeldFrames(torch.tensor(np.stack(values), dtype=torch.float32)[None], grid)


def with_solids(field, solid):
    field.values[0, :, solid] = 1e3
    return field, HeldFrames(torch.from_numpy(solid).float()[None, None], field.grid)


def averages(field, solids=None, cells=10**6):
    return turbulence.averages(gradient_samples(field, VECTOR, solids, cells))


def taylor_green(x, y, z):
    return sin(x) * cos(y) * cos(z), -cos(x) * sin(y) * cos(z), 0


def linear(matrix):
    return lambda *points: np.tensordot(matrix, points, 1)


@pytest.mark.parametrize("cells", [10**6, 2000])
def test_averages_of_the_taylor_green_vortex(cells):
    found = averages(frames(box(), taylor_green), cells=cells)
    # du/dx = -dv/dy = cos x cos y cos z, whose second and fourth moments are 1/8 and 27/512.
    variance, fourth = 2 / 3 / 8, 2 / 3 * 27 / 512
    expected = 1 / 8, 3 / 8, 0, variance**0.5, 0, fourth / variance**2
    assert_allclose(found, expected, rtol=1e-3, atol=1e-4)


def test_skewness_flatness_and_divergence_of_a_steepened_wave():
    def wave(*points):
        return [sin(point) - sin(2 * point) / 2 for point in points]

    found = averages(frames(box((40, 40, 40)), wave))
    # cos x - cos 2x has the moments 1, -3/4 and 9/4, and no rotation.
    assert_allclose(found[1:], (0, 1, 1, -3 / 4, 9 / 4), atol=1e-3)


@given(st.integers(0, 999), st.integers(64, 600))
def test_quartics_are_differentiated_exactly_on_stretched_axes_with_walls(seed, cells):
    grid = stretched(seed)
    field = frames(grid, lambda x, y, z: (x, y**4 + x * z, z**3 - x**2 * y))
    for vector, _, gradient, _ in gradient_samples(field, VECTOR, None, cells):
        assert_allclose(gradient[0], [[1], [0], [0]] * np.ones(vector.shape), atol=1e-3)
    ((_, _, gradient, _),) = gradient_samples(field, VECTOR, None)
    x, y, z = (axis.ravel() for axis in np.meshgrid(*grid.coordinates, indexing="ij"))
    assert_allclose(gradient[1:], [[z, 4 * y**3, x], [-2 * x * y, -(x**2), 3 * z**2]], atol=1e-3)
    assert_allclose(averages(field, cells=cells), averages(field), rtol=1e-4)


def test_averages_weigh_by_volume_on_a_stretched_axis():
    # Poiseuille flow, with the points crowded at the walls as in a channel simulation.
    x, _, z = box((4, 4, 4)).coordinates
    grid = Grid((x, tuple(-cos(pi * np.arange(65) / 64)), z), (True, False, True))
    found = averages(frames(grid, lambda x, y, z: (1 - y**2, 0, 0)))
    assert_allclose(found[:3], (4 / 15, 2 / 3, 0), rtol=3e-3, atol=1e-5)


def test_a_periodic_axis_may_be_stretched():
    even = 2 * pi * np.arange(48) / 48
    _, y, z = box((4, 4, 4)).coordinates
    grid = Grid((tuple(even + 0.3 * sin(even)), y, z), (True, True, True))
    found = averages(frames(grid, lambda x, y, z: (0, sin(x), 0)))
    assert_allclose(found[:2], (1 / 4, 1 / 4), rtol=3e-3)


@given(st.integers(0, 999))
def test_solids_never_enter_a_gradient(seed):
    random, grid = np.random.default_rng(seed), stretched(seed)
    matrix, solid = random.normal(size=(3, 3)), random.random(grid.shape) < 0.1
    found = averages(*with_solids(frames(grid, linear(matrix)), solid), cells=200)
    assert found.enstrophy == pytest.approx(((matrix - matrix.T) ** 2).sum() / 4, rel=1e-3)
    assert found.divergence == pytest.approx(abs(matrix.trace()) / np.linalg.norm(matrix), abs=1e-4)
    uniform = with_solids(frames(grid, lambda *_: (1, 2, 2)), solid)
    assert averages(*uniform).energy == pytest.approx(4.5)


@given(st.integers(0, 999))
def test_q_and_r_are_coefficients_of_the_characteristic_polynomial(seed):
    matrix = np.random.default_rng(seed).normal(size=(3, 3))
    q, r = turbulence.invariants(torch.from_numpy(matrix)[..., None])
    expected = np.poly(matrix - np.eye(3) * matrix.trace() / 3)[2:]
    assert_allclose([q.item(), r.item()], expected, atol=1e-9)


def test_a_stretched_vortex_has_one_place_in_the_q_r_plane():
    strain, swirl = 0.6, 1.5
    matrix = [[-strain, -swirl, 0], [swirl, -strain, 0], [0, 0, 2 * strain]]
    field = frames(stretched(0), linear(matrix))
    found = turbulence.densities(gradient_samples(field, VECTOR, None), averages(field))
    ((r, q),) = np.argwhere(found.invariants)
    # A quarter of the squared vorticity is the square of the swirl.
    assert R_EDGES[r] < -2 * strain * (strain**2 + swirl**2) / swirl**3 < R_EDGES[r + 1]
    assert Q_EDGES[q] < (swirl**2 - 3 * strain**2) / swirl**2 < Q_EDGES[q + 1]
    assert found.invariants[r, q] * np.diff(R_EDGES)[0] * np.diff(Q_EDGES)[0] == pytest.approx(1)
    # Pooled, the gradients are -1, -1 and 2 strains: their deviation is the root of 2.
    (filled,) = found.gradient.nonzero()
    assert_allclose(centres(GRADIENT_EDGES)[filled], [-(0.5**0.5), 2**0.5], atol=1 / 6)
    assert_allclose(found.gradient[filled] * np.diff(GRADIENT_EDGES)[0], [2 / 3, 1 / 3])


def test_the_gradient_of_a_sine_follows_the_arcsine_law():
    field = frames(box((2001, 4, 4)), lambda x, y, z: (sin(x), 0, 0))
    reference = averages(field)._replace(enstrophy=1.0)
    found = turbulence.densities(gradient_samples(field, VECTOR, None), reference).gradient
    expected = np.diff(np.arcsin((GRADIENT_EDGES * reference.deviation).clip(-1, 1))) / pi / 3
    # The other two thirds of the gradients are zero.
    beside = np.abs(centres(GRADIENT_EDGES)) > 1 / 3
    assert_allclose((found * np.diff(GRADIENT_EDGES))[beside], expected[beside], atol=1e-3)


def test_waves_land_in_their_shells_in_a_box_of_unequal_sides():
    grid = box((16, 12, 15), (4 * pi, 2 * pi, 2 * pi))
    field = frames(grid, lambda x, y, z: (2 * sin(3 * y + 4 * z), cos(2 * x), 3))
    wavenumbers, energy = scales.shell_spectrum(field, VECTOR)
    assert_allclose(wavenumbers[:6], np.arange(6))
    assert_allclose(energy[:7], [4.5, 0, 1 / 4, 0, 0, 1, 0], atol=1e-6)


@given(st.tuples(*[st.integers(4, 9)] * 3), st.tuples(*[st.floats(0.5, 9)] * 3), st.integers(0, 2))
def test_spectra_integrate_to_the_energy(shape, lengths, axis):
    noise = np.random.default_rng(0).normal(size=(3, *shape))
    field = frames(box(shape, lengths), lambda *_: noise)
    for wavenumbers, energy in (
        scales.shell_spectrum(field, VECTOR),
        scales.line_spectrum(field, VECTOR, None, axis),
    ):
        assert energy.sum() * wavenumbers[1] == pytest.approx(1.5 * (noise**2).mean(), rel=1e-5)


def test_the_ends_of_an_open_line_do_not_pass_for_small_scales():
    grid = box((64, 4, 4), periodic=WALLS)
    wave = frames(grid, lambda x, y, z: (5 + sin(6.5 * x), 0, 0))
    wavenumbers, energy = scales.line_spectrum(wave, VECTOR, None, 0)
    assert energy[5:9].sum() == pytest.approx(1 / 4, rel=0.01)
    assert energy[wavenumbers > 16].max() < 1e-6


def test_line_spectra_weigh_by_area_and_skip_solids():
    x, _, z = box((16, 4, 4)).coordinates
    grid = Grid((x, (0.0, 1.0, 2.0, 6.0), z), (True, False, True))
    solid = np.zeros(grid.shape, bool)
    solid[3, 1] = True
    field, solids = with_solids(frames(grid, lambda x, y, z: (0, y * sin(2 * x), 0)), solid)
    assert scales.even_axes(grid) == [0, 2]
    # The cells at y = 0, 2 and 6 are 1, 2.5 and 4 high.
    expected = np.average([0, 4, 36], weights=[1, 2.5, 4]) / 4
    assert_allclose(
        scales.line_spectrum(field, VECTOR, solids, 0)[1][:4], [0, 0, expected, 0], atol=1e-5
    )


@pytest.mark.parametrize("axis", range(3))
def test_structure_functions_of_waves(axis):
    def along(wave):
        return frames(box(), lambda *points: map(wave, points))

    r, (second, third, fourth) = scales.structure_functions(along(sin), VECTOR, None, axis)
    assert_allclose(
        [second, third, fourth], [1 - cos(r), 0 * r, 1.5 * (1 - cos(r)) ** 2], atol=1e-5
    )
    steep = along(lambda x: sin(x) - sin(2 * x) / 2)
    third = scales.structure_functions(steep, VECTOR, None, axis).moments[1]
    assert_allclose(third, -3 * sin(r / 2) ** 2 * sin(r), atol=1e-5)


def test_increments_neither_wrap_round_an_open_axis_nor_end_in_a_solid():
    grid = box((12, 5, 4), periodic=WALLS)
    solid = np.random.default_rng(0).random(grid.shape) < 0.2
    field, solids = with_solids(frames(grid, lambda x, y, z: (-2 * x + y, 0, 0)), solid)
    r, moments = scales.structure_functions(field, VECTOR, solids, 0)
    assert_allclose(moments, [(-2 * r) ** order for order in scales.ORDERS], rtol=1e-5)
