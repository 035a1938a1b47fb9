import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import map_coordinates

from scalesplit.model.networks.backbone import InputSpec
from scalesplit.model.networks.hybrid import Filter, HybridSettings
from scalesplit.model.networks.local import LocalSettings
from scalesplit.model.networks.warp import DISPLACEMENT_SCALE, Windows


def built(settings, shape, periodic=(False,) * 3):
    torch.manual_seed(0)
    network = settings.build(InputSpec(2, 1, False, shape, periodic))
    torch.nn.init.normal_(network.project.weight)
    return network


@given(
    depth=st.integers(1, 3),
    sweep=st.integers(0, 3),
    fold=st.integers(1, 2),
    start=st.tuples(*[st.integers(0, 2)] * 3),
)
def test_a_block_of_cells_depends_on_its_halo_alone(depth, sweep, fold, start):
    network = built(LocalSettings(width=4, depth=depth, sweep=sweep, fold=fold), (4, 4, 4))
    side, start = 2 * network.halo + fold, [fold * first for first in start]
    field = 3 * torch.randn(1, 3, side + 4, side + 6, side + 8)
    alone = network(field[:, :, *(slice(first, first + side) for first in start)])
    within = network(field)[:, :, *(slice(first, first + fold) for first in start)]
    torch.testing.assert_close(alone, within, rtol=1e-3, atol=1e-3)


@given(
    seed=st.integers(0, 99), reach=st.integers(1, 3), fold=st.integers(1, 2), learning=st.booleans()
)
def test_sweeps_sample_where_scipy_does(seed, reach, fold, learning):
    generator = np.random.default_rng(seed)
    shape = np.array([3, 4, 2])
    state = generator.normal(size=(2, *(fold * shape + 2 * reach)))
    shifts = generator.normal(size=(2, *shape, 6))
    with torch.set_grad_enabled(learning):
        windows = Windows(torch.tensor(state).float()[..., None], fold)
    differences = windows.upstream_differences(torch.tensor(shifts), reach)[1]
    actual = (differences @ windows.arranged(torch.eye(2 * fold**3)).T).unflatten(-1, (2, -1))
    for head, (index, offset) in itertools.product(range(2), enumerate(np.ndindex(*[fold] * 3))):
        aims = shifts[1, ..., 3 * head : 3 * head + 3]
        cells = reach * np.tanh(DISPLACEMENT_SCALE * aims / reach)
        here = fold * np.indices(shape) + reach + np.reshape(offset, (3, 1, 1, 1))
        places = here + np.moveaxis(cells[..., ::-1], -1, 0)
        expected = map_coordinates(state[1], places, order=1) - state[1][tuple(here)]
        np.testing.assert_allclose(actual[..., head, index], expected, atol=1e-4)


@pytest.mark.parametrize("sweep", [0, 3])
def test_the_parent_commutes_with_shifts_along_periodic_axes(sweep):
    shape = (8, 2, 5)
    network = built(HybridSettings(width=4, depth=2, sweep=sweep), shape, (True, True, False))
    field = torch.randn(1, 3, *shape)
    shifted = network(field.roll((3, 1), (2, 3)))
    torch.testing.assert_close(shifted, network(field).roll((3, 1), (2, 3)), rtol=1e-3, atol=1e-3)


def test_the_filter_can_be_the_pressure_projection():
    """One profile is k_x k_y / k², which only scales a plane wave."""
    shape = (8, 6, 10)
    layer = Filter(2, shape, (True,) * 3)
    with torch.no_grad():
        layer.weight.zero_()[0, 7] = 1
        layer.narrow.weight.copy_(torch.tensor([[1.0, 0]]))
        layer.widen.weight.copy_(torch.tensor([[0.0], [1]]))
    frequency = np.array([2, -1, 3]) / shape
    wave = np.cos(2 * np.pi * np.tensordot(frequency, np.indices(shape), 1) + 0.3)
    result = layer(torch.tensor(np.stack([wave, 0 * wave], -1)).float()[None])[0, ..., 1]
    gain = frequency[0] * frequency[1] / (frequency @ frequency)
    np.testing.assert_allclose(result.detach(), gain * wave, atol=1e-5)
