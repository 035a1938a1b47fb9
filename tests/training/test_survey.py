import numpy as np
import pytest
from toy_flows import dataset
from toy_models import pairs_of

from scalesplit.grid.symmetry import Symmetry
from scalesplit.training import survey

SIDE = 16
WAVENUMBERS = np.stack(np.meshgrid(*[np.fft.fftfreq(SIDE)] * 3, indexing="ij"))


def smooth(generator, *leading):
    spectrum = np.fft.fftn(generator.normal(size=(*leading, SIDE, SIDE, SIDE)), axes=(-3, -2, -1))
    field = np.fft.ifftn(spectrum * np.exp(-20 * (WAVENUMBERS**2).sum(0)), axes=(-3, -2, -1)).real
    return field / field.std()


def surveyed(frames):
    data = dataset(np.float32(frames))
    pairs = [pair for index in range(data.trajectory_count) for pair in data.pairs(index)]
    return pairs_of(data, pairs), np.arange(len(pairs))


def stratified(state, change):
    change[:, 3] += state[:, 0]


def rotating(state, change):
    change[:, 1] += state[:, 2]
    change[:, 2] -= state[:, 1]


def windy(state, change):
    state[:, 1] += 1


@pytest.mark.parametrize(
    ("force", "count", "broken"),
    [
        (lambda *_: None, 48, None),
        (stratified, 8, Symmetry(signs=(1, 1, -1))),
        (rotating, 8, Symmetry(signs=(-1, 1, 1))),
        (windy, 8, Symmetry(signs=(-1, 1, 1))),
    ],
)
def test_only_the_symmetries_that_the_physics_has_are_kept(force, count, broken):
    generator = np.random.default_rng(0)
    state, change = smooth(generator, 16, 4), smooth(generator, 16, 4)
    force(state, change)
    found = survey.data_symmetries(*surveyed(np.stack([state, state + 0.1 * change], 1)), (0, 1))
    assert len(found) == count
    assert broken not in found


@pytest.mark.parametrize("cells", [1, 2])
def test_travel_is_how_far_a_pattern_moves(cells):
    field = 1e-9 * smooth(np.random.default_rng(1), 4)
    frames = np.stack([np.roll(field, cells * time, axis=2) for time in range(4)])
    assert survey.travel(*surveyed(frames)) == pytest.approx(cells, rel=0.2)
