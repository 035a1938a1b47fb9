import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scalesplit.grid.distance import signed_distance

OPEN = (False, False, False)


def distance_to_every_cell(solid, spacing, periodic):
    centres = np.array(list(itertools.product(*map(range, solid.shape))))
    apart = np.abs(centres[:, None] - centres)
    apart = np.where(periodic, np.minimum(apart, solid.shape - apart), apart)
    gaps = np.linalg.norm(np.maximum(apart - 0.5, 0) * spacing, axis=-1)
    gaps[solid.reshape(-1, 1) == solid.ravel()] = np.inf
    return gaps.min(axis=1).reshape(solid.shape)


@pytest.mark.parametrize("axis", range(3))
def test_a_flat_wall_is_exact(axis):
    spacing = (4.0, 1.0, 2.5)
    index = np.indices((7, 7, 7))[axis]
    distance = signed_distance(index < 3, spacing, OPEN)
    assert distance.dtype == np.float32
    np.testing.assert_allclose(distance, (index - 2.5) * spacing[axis])


def test_only_periodic_axes_wrap():
    solid = np.indices((8, 2, 2))[0] == 0
    assert signed_distance(solid, (1, 1, 1), (True, False, False))[-1, 0, 0] == 0.5
    assert signed_distance(solid, (1, 1, 1), (False, True, True))[-1, 0, 0] == 6.5


@pytest.mark.parametrize(("fill", "expected"), [(0.0, 13.0), (1.0, -13.0)])
def test_without_a_surface_the_diagonal_stands_in(fill, expected):
    assert (signed_distance(np.full((3, 4, 6), fill), (1, 1, 2), OPEN) == expected).all()


@given(
    st.integers(0, 1000),
    st.tuples(*[st.floats(0.25, 4)] * 3),
    st.tuples(*[st.booleans()] * 3),
)
def test_matches_a_search_of_every_cell(seed, spacing, periodic):
    solid = np.random.default_rng(seed).uniform(size=(6, 5, 4)) < 0.05
    solid[1, 2, 3] = True
    distance = signed_distance(solid, spacing, periodic)
    excess = np.abs(distance) - distance_to_every_cell(solid, spacing, periodic)
    assert np.array_equal(distance < 0, solid)
    assert -1e-5 < excess.min() <= excess.max() < np.linalg.norm(spacing) / 2
