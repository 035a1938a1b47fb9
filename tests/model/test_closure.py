import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.fft import dctn, idctn
from toy_flows import dataset, drifting
from toy_models import untrained

from scalesplit import Grid
from scalesplit.model.closure.bands import Bands
from scalesplit.model.closure.transforms import Transforms
from scalesplit.model.executor import Executor

SHAPES, PERIODIC = st.tuples(*[st.integers(2, 11)] * 3), st.tuples(*[st.booleans()] * 3)
UNCUT = (0.5, 0.5, 0.5)


def transforms_of(shape, periodic):
    grid = Grid.uniform(shape, periodic=periodic)
    return Transforms(Bands(grid, grid, UNCUT), Executor(torch.device("cpu")), 1)


def random_field(shape):
    return torch.randn(1, *shape, generator=torch.Generator().manual_seed(0))


def drawing(frames, periodic):
    child = {"network": {"kind": "local", "width": 4, "depth": 1}, "positions": "distance"}
    model = untrained(dataset(frames, periodic), parent=None, child=child, closure=True)
    for name, value in {"deviation": 0.3, "bias": -0.1, "reflections": 0.5, "locality": 1}.items():
        getattr(model.closure, name).fill_(value)
    return model


@given(shape=SHAPES, periodic=PERIODIC)
def test_a_filter_is_that_of_numpys_and_scipys_transforms(shape, periodic):
    transforms, field = transforms_of(shape, periodic), random_field(shape)
    x, y, z = transforms.bands.waves
    gain = (1 / (1 + x[:, None, None] + 2 * y[:, None] + 3 * z)).float()
    ours = transforms.to_modes(lambda box: field[:, *box])
    found = transforms.to_cells(lambda box: gain * ours.read(0, box), lambda values, _: values)
    wraps, ends = ([a for a in range(3) if periodic[a] == kind] for kind in (True, False))
    longest = max([shape[axis] for axis in wraps], default=0)
    x, y, z = (
        np.abs(np.fft.fftfreq(size)) * longest if periodic[axis] else np.arange(size) / 2
        for axis, size in enumerate(shape)
    )
    modes = np.fft.fftn(dctn(field[0].double().numpy(), axes=ends), axes=wraps)
    modes = modes / (1 + x[:, None, None] + 2 * y[:, None] + 3 * z)
    expected = idctn(np.fft.ifftn(modes, axes=wraps).real, axes=ends)
    np.testing.assert_allclose(found.read(0, np.s_[:, :, :])[0], expected, atol=1e-5)


def test_the_bands_of_a_periodic_box_are_its_shells():
    transforms, field = transforms_of((16, 16, 16), (True,) * 3), random_field((16, 16, 16))
    (found,) = transforms.summed(transforms.to_modes(lambda box: field[:, *box]), torch.square)
    k = np.fft.fftfreq(16, 1 / 16)
    shells = np.rint(np.sqrt(k[:, None, None] ** 2 + k[:, None] ** 2 + k**2)).astype(int)
    power = np.abs(np.fft.fftn(field[0], norm="ortho")) ** 2
    # The second band is for longer waves than the box has, and the last for empty modes.
    np.testing.assert_allclose(
        np.delete(found.numpy(), [1, -1]), np.bincount(shells.ravel(), power.ravel()), rtol=1e-4
    )


def test_a_wave_keeps_its_band_in_a_longer_box():
    trained, longer = (Grid.uniform((size, 8, 8), periodic=(True,) * 3) for size in (8, 16))
    short, long = (
        Bands(grid, trained, UNCUT).of(np.s_[:, :, :]).view(grid.shape)
        for grid in (trained, longer)
    )
    assert torch.equal(long[::4], short[::2])
    assert long[1, 0, 0] not in short


@settings(max_examples=10)
@given(shape=SHAPES, periodic=PERIODIC, cells=st.integers(30, 400))
def test_a_seed_gives_the_same_flow_on_any_tiles(shape, periodic, cells):
    frames = drifting(shape, range(2)) / 4
    model = drawing(frames, periodic)
    *_, whole = model.rollout(frames[1], 3, previous=frames[0], seed=4)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("scalesplit.memory.Budget.block_cells", lambda *_: cells)
        *_, tiled = model.rollout(frames[1], 3, previous=frames[0], seed=4)
    np.testing.assert_allclose(tiled, whole, atol=2e-4 * np.abs(whole).max())


def test_only_a_seed_or_a_previous_frame_changes_the_best_estimate():
    frames = drifting(times=range(2)) / 4
    model = drawing(frames, (True,) * 3)
    best = model.best_from_one_frame().predict(frames[1])
    np.testing.assert_array_equal(model.predict(frames[1]), best)
    np.testing.assert_array_equal(next(model.rollout(frames[1], 1, seed=None)), best)
    recalled = model.predict(frames[1], previous=frames[0])
    np.testing.assert_array_equal(
        next(model.rollout(frames[1], 1, seed=None, previous=frames[0])), recalled
    )
    one, other = next(model.rollout(frames[1], 1, members=2))
    assert min(np.abs(a - b).max() for a, b in [(one, other), (one, best), (recalled, best)]) > 0.01
    state = torch.tensor(frames[1], requires_grad=True)
    model(state, previous=torch.tensor(frames[0])).sum().backward()
    assert state.grad.isfinite().all()
