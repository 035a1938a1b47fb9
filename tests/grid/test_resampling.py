import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import fft

from scalesplit.grid.grid import Grid
from scalesplit.grid.resampling import (
    coarse_shape,
    coarsen_grid,
    interpolation_matrices,
    multiply_axes,
    restrict,
)

shapes = st.tuples(*[st.integers(6, 15)] * 3)
periodicities = st.tuples(*[st.booleans()] * 3)


def smooth(grid, positions):
    """The longest wave of each axis, at positions counted in fine cells."""
    x, y, z = (
        np.sin(2 * np.pi * at / n + 0.3) if periodic else np.cos(np.pi * (at + 0.5) / n)
        for at, n, periodic in zip(positions, grid.shape, grid.periodic, strict=True)
    )
    return (2 + x[:, None, None] * y[:, None] * z)[None]


@given(shapes, st.tuples(*[st.integers(3, 6)] * 3), periodicities, st.integers(20, 4000))
def test_a_smooth_field_is_sampled_and_recovered_exactly(shape, coarse, periodic, cells):
    grid = Grid.uniform(shape, periodic=periodic)
    field = smooth(grid, map(np.array, grid.coordinates))
    restricted = restrict(lambda region: field[:, *region], grid, coarse, cells)
    expected = smooth(grid, map(np.array, coarsen_grid(grid, coarse).coordinates))
    np.testing.assert_allclose(restricted, expected, atol=1e-6)
    recovered = multiply_axes(restricted, interpolation_matrices(grid, coarse))
    np.testing.assert_allclose(recovered, field, atol=1e-5)


@pytest.mark.parametrize("periodic", [True, False])
def test_restriction_then_interpolation_is_an_ideal_low_pass(periodic):
    shape, coarse = (16, 13, 10), (6, 5, 7)
    grid = Grid.uniform(shape, periodic=(periodic,) * 3)
    field = np.random.default_rng(0).normal(size=shape)
    restricted = restrict(lambda region: field[None][:, *region], grid, coarse, 10**6)
    actual = multiply_axes(restricted, interpolation_matrices(grid, coarse))[0]
    x, y, z = (
        2 * np.abs(fft.fftfreq(n, 1 / n)).round() < r if periodic else np.arange(n) < r
        for n, r in zip(shape, coarse, strict=True)
    )
    forward, inverse = (fft.fftn, fft.ifftn) if periodic else (fft.dctn, fft.idctn)
    expected = inverse(forward(field) * x[:, None, None] * y[:, None] * z).real
    np.testing.assert_allclose(actual, expected, atol=1e-6)


def test_a_disturbance_at_the_outlet_does_not_reach_the_inlet():
    grid = Grid.uniform((64, 8, 8), periodic=(False, True, True))
    field = np.zeros((1, *grid.shape))
    field[:, -2:] = 1
    coarse = restrict(lambda region: field[:, *region], grid, (16, 8, 8), 10**6)
    assert abs(coarse[0, 0]).max() < 0.01 * coarse[0, -1].max()


def test_thin_axes_keep_their_points():
    assert coarse_shape((64, 64, 64), 24) == (24, 24, 24)
    assert coarse_shape((40, 40, 4), 15) == (15, 15, 4)
