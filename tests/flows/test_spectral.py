import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from scalesplit.flows.seeding import trajectory_generator
from scalesplit.flows.spectral import Modes, cross, dot, refinements

CPU = torch.device("cpu")


def noise(points, seed):
    return torch.from_numpy(np.random.default_rng(seed).normal(size=(3, points, points, points)))


@given(points=st.integers(6, 15), share=st.floats(0.2, 0.49), seed=st.integers(0, 99))
def test_transforms_are_a_spherical_filter_and_keep_parseval(points, share, seed):
    modes = Modes(points, share * points, CPU, torch.float64)
    values = noise(points, seed)
    line = np.fft.fftfreq(points, 1 / points).round() ** 2
    inside = line[:, None, None] + line[:, None] + line < np.float32(modes.cutoff**2)
    expected = np.fft.ifftn(np.fft.fftn(values, axes=(1, 2, 3)) * inside, axes=(1, 2, 3)).real
    spectrum = modes.from_grid(values)
    np.testing.assert_allclose(modes.to_grid(spectrum), expected, atol=1e-12)
    assert modes.mean_product(spectrum, spectrum) == pytest.approx((expected**2).sum(0).mean())


@given(points=st.integers(6, 12), seed=st.integers(0, 99))
def test_refining_then_filtering_returns_the_field(points, seed):
    coarse = Modes(points, 0.41 * points, CPU, torch.float64)
    fine = Modes(2 * points, 0.82 * points, CPU, torch.float64)
    spectrum = coarse.from_grid(noise(points, seed))
    refined = fine.embed(spectrum, coarse)
    torch.testing.assert_close(fine.to_grid(refined)[:, ::2, ::2, ::2], coarse.to_grid(spectrum))
    torch.testing.assert_close(fine.low_pass(refined, points), coarse.to_grid(spectrum))


def test_low_pass_drops_the_nyquist_mode_and_all_above():
    modes = Modes(16, 7, CPU, torch.float64)
    x = torch.arange(16, dtype=torch.float64) * math.pi / 8
    values = ((3 * x).sin()[:, None, None] + (4 * x).cos()[:, None] + (5 * x).cos())[None]
    expected = (3 * x[::2]).sin()[:, None, None].expand(1, 8, 8, 8)
    torch.testing.assert_close(modes.low_pass(modes.from_grid(values), 8), expected)


def test_products_of_vectors_match_numpy():
    first, second = noise(4, 0), noise(4, 1)
    np.testing.assert_allclose(cross(first, second), np.cross(first, second, axis=0))
    np.testing.assert_allclose(dot(first, second)[0], np.einsum("i...,i...", first, second))


@given(points=st.integers(24, 2048))
def test_refinements_grow_to_the_final_grid(points):
    grids = refinements(points, 24)
    assert grids[-1] == points
    assert all(1.4 <= ratio <= 2.8 for ratio in np.divide(grids[1:], grids[:-1]))


def test_seeds_and_trajectories_share_no_stream():
    seeds = {trajectory_generator(*pair).initial_seed() for pair in np.ndindex(5, 5)}
    assert len(seeds) == 25


@pytest.mark.parametrize("extent", [(2, 1, 1), (1, 3, 2)])
def test_a_longer_box_has_longer_waves_and_the_same_derivatives(extent):
    coarse, fine = (Modes(n, n / 3, CPU, torch.float64, extent) for n in (9, 15))
    x, y, z = torch.meshgrid(
        [torch.arange(9 * n, dtype=torch.float64) * 2 * math.pi / 9 for n in extent], indexing="ij"
    )
    phase = x / extent[0] - 2 * y / extent[1] + z / extent[2]
    spectrum = fine.embed(coarse.from_grid(phase.sin()[None]), coarse)
    expected = torch.stack([k / n * phase.cos() for k, n in zip((1, -2, 1), extent, strict=True)])
    torch.testing.assert_close(fine.low_pass(fine.gradient * spectrum, 9), expected)
