import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from scalesplit.evaluation.errors import ErrorSums
from scalesplit.grid.regions import blocks


def fields(seed, offset=0.0, scale=1.0):
    truth, noise = torch.randn(2, 3, 7, 6, 5, generator=torch.Generator().manual_seed(seed))
    return offset + scale * (truth + 0.3 * noise), offset + scale * truth


def summed(prediction, truth, cells=1000, fluid=None):
    sums = ErrorSums(len(truth))
    for region in blocks(truth.shape[1:], cells):
        sums.add(
            prediction[:, *region], truth[:, *region], None if fluid is None else fluid[region]
        )
    return sums


@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (290, 0.5), (0, 1e-4), (1, 0)])
def test_vrmse_is_that_of_the_well(offset, scale):
    spatial = pytest.importorskip("the_well.benchmark.metrics.spatial")
    prediction, truth = fields(0, offset, scale)
    prediction += 1e-3
    channels_last = (values.double().movedim(0, -1) for values in (prediction, truth))
    expected = spatial.VRMSE()(*channels_last, type("Metadata", (), {"n_spatial_dims": 3}))
    torch.testing.assert_close(summed(prediction, truth, 40).vrmse, expected, rtol=1e-6, atol=0)


@given(st.integers(0, 999), st.integers(5, 300), st.floats(-300, 300))
def test_any_cut_gives_the_plain_measures_of_the_fluid(seed, cells, offset):
    prediction, truth = fields(seed, offset)
    fluid = fields(seed + 1)[0][0] > -0.5
    ours, theirs = prediction[:, fluid].double().numpy(), truth[:, fluid].double().numpy()
    truth[:, ~fluid] = torch.nan
    sums = summed(prediction, truth, cells, fluid)
    nmse = ((ours - theirs) ** 2).sum(1) / (theirs**2).sum(1)
    np.testing.assert_allclose(sums.nmse, nmse, rtol=1e-6)
    np.testing.assert_allclose(sums.nrmse, nmse**0.5, rtol=1e-6)
    np.testing.assert_allclose(sums.correlation, np.corrcoef(ours, theirs).diagonal(3), rtol=1e-6)


def test_constants_have_no_correlation():
    prediction, truth = fields(0)
    truth[0], truth[1], prediction[2] = 0, 290.1, 3.3
    sums = summed(prediction, truth)
    np.testing.assert_array_equal(sums.correlation, [np.nan, np.nan, 0])
    assert sums.nmse.isnan().tolist() == [True, False, False]
