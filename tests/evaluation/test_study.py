import numpy as np
import pytest
import torch
from toy_flows import dataset, drifting
from toy_models import CoarseEcho, Damped, untrained, workspace

from scalesplit import ScaleSplitError
from scalesplit.evaluation.decomposition import ALONE, BLENDED
from scalesplit.evaluation.study import Effort, run_study
from scalesplit.evaluation.verdict.signature import ENERGY, Quantity
from scalesplit.grid.tiling import patch_starts

SHAPE = (12, 10, 8)
FRAMES = drifting(SHAPE, range(4))
DATA = dataset(FRAMES)


def study(model, data=DATA, **effort):
    return run_study(model, data, workspace(), Effort(**{"long_steps": 1, "pairs": 1} | effort))


def nmse(prediction, truth):
    return ((prediction - truth) ** 2).mean((1, 2, 3)) / (truth**2).mean((1, 2, 3))


def test_every_method_is_scored_at_every_step():
    model = untrained(DATA)
    found, parent = study(model), untrained(DATA, child=None)
    parent.parent = model.parent
    rollouts = model.rollout(FRAMES[0], 3), [FRAMES[0]] * 3, parent.rollout(FRAMES[0], 3)
    assert found.methods == ["surrogate", "persistence", "Parent alone"]
    for column, rollout in enumerate(rollouts):
        expected = list(map(nmse, rollout, FRAMES[1:]))
        np.testing.assert_allclose(found.rollouts[0, :, 0, column], expected, rtol=1e-3)


@pytest.mark.parametrize("share", [1.0, 0.25])
def test_the_decomposition_of_a_child_that_repeats_its_condition(share):
    # The coarse grid holds these waves exactly, and the Parent forecasts no change.
    model = untrained(DATA, coarse=(6, 6, 6), condition="change")
    model.parent.network, model.child.network = CoarseEcho(0.0), CoarseEcho(share)
    rho_squared, eta_squared, chi = study(model).decomposition.decompositions[0]
    error = nmse(FRAMES[0], FRAMES[1])
    np.testing.assert_allclose(rho_squared, (1 - share) ** 2 * error, atol=1e-6)
    np.testing.assert_allclose(eta_squared, share**2 * error, atol=1e-6)
    np.testing.assert_allclose(chi, share * (1 - share) * error, atol=1e-6)


class WrongFace(CoarseEcho):
    halo = 0

    def forward(self, inputs, condition=None):
        output = torch.zeros_like(inputs[:, :4])
        output[:, :, 0] += 1
        return output


def test_an_error_on_one_face_of_the_patch_is_found_there():
    frames = np.ones((2, 4, *SHAPE), np.float32)
    frames[1, :, 0, 0, 0] += 1e-6
    data = dataset(frames)
    model = untrained(data, parent=None)
    model.child.network = WrongFace(0.0)
    errors = study(model, data).decomposition.error_by_position
    np.testing.assert_allclose(errors[ALONE].mean((1, 2)), [1, 0, 0, 0, 0, 0], atol=1e-5)
    squares = ((model.predict(frames[0]) - frames[1]) ** 2).mean((0, 2, 3))
    starts = np.array(patch_starts(12, 6, 0.33, True))
    expected = [squares[(starts + place) % 12].mean() for place in range(6)]
    np.testing.assert_allclose(errors[BLENDED].mean((1, 2)), expected, atol=1e-6)


def test_a_child_with_a_halo_has_its_whole_error_everywhere_in_a_tile():
    model = untrained(DATA, parent=None)
    model.child.network = CoarseEcho(0.0)
    ((kind, errors),) = study(model, steps=1, pairs=1).decomposition.error_by_position.items()
    assert kind == ALONE
    assert errors.mean() == pytest.approx(nmse(FRAMES[0], FRAMES[1]).mean(), rel=1e-3)


def test_the_energy_follows_a_known_decay():
    found = study(Damped(DATA, 0.9), long_steps=6)
    energy = found.long_run.series(Quantity(ENERGY, "velocity"))
    expected = 0.81 ** np.arange(1, 7) * FRAMES[0, 1:].var((1, 2, 3)).sum() / 2
    np.testing.assert_allclose(energy, expected, rtol=1e-4)
    energy = found.physics.averages["velocity", "surrogate"][3].energy
    assert energy == pytest.approx(0.9**6 * 1.5 * (FRAMES[0, 1:] ** 2).mean(), rel=1e-4)
    wavenumbers, error = found.physics.spectra["velocity", "shells", 1]["error"]
    expected = 1.5 * ((0.9 * FRAMES[0, 1:] - FRAMES[1, 1:]) ** 2).mean()
    assert error.sum() * wavenumbers[1] == pytest.approx(expected, rel=1e-4)


def test_bad_data_do_not_pass_for_a_diverged_model():
    frames = FRAMES.copy()
    frames[2, 0, 1, 1, 1] = np.nan
    with pytest.raises(ScaleSplitError, match=r"Frame 2 .* NaN"):
        study(Damped(DATA), dataset(frames))


def test_frames_on_disk_give_the_same_study(monkeypatch):
    model = untrained(DATA)
    expected = study(model, long_steps=4)
    monkeypatch.setattr("scalesplit.evaluation.decomposition.MOST_COVERS", 1)
    monkeypatch.setattr(type(workspace()), "_try_holding", lambda *_: None)
    monkeypatch.setattr("scalesplit.memory.Budget.spare", 0)
    monkeypatch.setattr("scalesplit.memory.Budget.block_cells", lambda *_: 500)
    found = study(model, long_steps=4)
    torch.testing.assert_close(found.rollouts, expected.rollouts, rtol=1e-3, atol=0)
    np.testing.assert_allclose(found.views.slices[3][0], expected.views.slices[3][0], atol=1e-3)
    ours, theirs = (one.physics.averages["velocity", "surrogate"][3] for one in (found, expected))
    assert ours == pytest.approx(theirs, rel=1e-3)
    assert expected.physics.uses_shells and not found.physics.uses_shells
