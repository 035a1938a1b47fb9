import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.polynomial import chebyshev
from toy_flows import dataset, drifting, quick_train
from toy_models import problem, specification, untrained
from toy_walls import LENGTHS, convection, periodic_curl, staggered

from scalesplit import Grid, evaluate, export, load
from scalesplit.data.constraints.choices import choose_constraints
from scalesplit.execution import workspace
from scalesplit.execution.keeping import keeping
from scalesplit.execution.surrogate import Surrogate
from scalesplit.grid.regions import blocks, whole
from scalesplit.memory import Budget
from scalesplit.model.constraints.imposing import impose
from scalesplit.model.constraints.means import ConservedMeans
from scalesplit.model.executor import Executor
from scalesplit.model.frames import HeldFrames

CPU = torch.device("cpu")
FLOWS = {
    "spectral": lambda: periodic_curl("spectral"),
    "central": lambda: periodic_curl("central"),
    "staggered": lambda: periodic_curl("staggered"),
    "gauss": convection,
    "lobatto": lambda: convection("lobatto"),
    "cells": lambda: staggered(np.sin(np.linspace(0, np.pi / 2, 19)[:-2]) / np.sin(4 * np.pi / 9)),
}


def held(values, grid):
    return HeldFrames(torch.tensor(values)[None], grid)


def imposed(data, values, *changes, executor=None):
    """With the means of frame 0."""
    constraints = choose_constraints(data, data.pairs(), changes).held
    state, executor = held(data.frame(0), data.grid), executor or Executor(CPU)
    frames, _ = impose(
        held(values, data.grid), {"state": state}, constraints, problem(data), executor
    )
    means = ConservedMeans(4)
    means.steady[:, 0, 0, 0] = torch.tensor(
        [constraints.means.get(c, False) for c in data.channels]
    )
    frames, _ = means.hold(frames, state, constraints, data.channels, executor)
    return frames.read(0, whole(data.shape)).numpy()


def noisy(data, size=0.05, seed=0):
    return np.float32(
        data.frame(4) + size * np.random.default_rng(seed).normal(size=(4, *data.shape))
    )


def constrained(data):
    """Random networks under the data's constraints."""
    constraints = choose_constraints(data, data.pairs(), ())
    network = {"network": {"kind": "local", "width": 4, "depth": 1}, "patch": 6}
    design = {"parent": None, "child": network, "bulk": True}
    model = Surrogate(specification(data, **design).model_copy(update={"constraints": constraints}))
    model.load_state_dict(untrained(data, **design).state_dict())
    model.bulk.steady[1] = 1
    model.child.normalization.change.scale.fill_(0.05)
    return model.use_precision("float32")


def chebyshev_measures(values, grid):
    """The relative divergence and the values at both walls, by NumPy's own transforms."""
    z = 2 * np.array(grid.coordinates[2]) - 1
    series = chebyshev.chebfit(z, values.reshape(-1, len(z)).T.astype(float), len(z) - 1)
    terms = [2 * chebyshev.chebval(z, chebyshev.chebder(series)).reshape(values.shape)[3]]
    for axis in range(2):
        k = 2j * np.pi * np.fft.fftfreq(grid.shape[axis], grid.spacing[axis])
        spectrum = np.fft.fft(values[1 + axis].astype(float), axis=axis)
        terms.append(np.fft.ifft(spectrum * k.reshape(-1, *[1] * (2 - axis)), axis=axis).real)
    walls = chebyshev.chebval([-1, 1], series).reshape(4, -1, 2)
    return np.linalg.norm(sum(terms)) / np.linalg.norm(terms), walls


def assert_convection_is_kept(values, grid):
    divergence, walls = chebyshev_measures(values, grid)
    assert divergence < 3e-6
    walls[0, :, 0] -= 1
    assert np.abs(walls).max() < 2e-5
    assert 0 <= values[0].min() <= values[0].max() <= 1


@pytest.mark.parametrize("flow", FLOWS)
def test_true_frames_stay_and_errors_only_shrink(flow):
    truth = (data := FLOWS[flow]()).frame(4)
    change = np.linalg.norm(truth - data.frame(3))
    assert (
        np.linalg.norm(imposed(data, truth) - truth) < (1e-2 if flow == "cells" else 1e-5) * change
    )
    errors = [np.linalg.norm(v[1:] - truth[1:]) for v in (noisy(data), imposed(data, noisy(data)))]
    assert errors[1] < 0.9 * errors[0]


def test_the_periodic_projection_is_that_of_helmholtz():
    values = noisy(data := periodic_curl("spectral", (11, 9, 7)))
    k = np.stack(np.meshgrid(*map(np.fft.fftfreq, data.shape), indexing="ij"))
    spectrum = np.fft.fftn(values[1:].astype(float), axes=(1, 2, 3))
    spectrum -= k * (k * spectrum).sum(0) / np.maximum((k**2).sum(0), 1e-30)
    expected = np.fft.ifftn(spectrum, axes=(1, 2, 3)).real
    np.testing.assert_allclose(imposed(data, values)[1:], expected, atol=3e-6)


@settings(max_examples=6, deadline=None)
@given(st.sampled_from(["gauss", "lobatto"]), st.floats(1e-4, 0.02), st.integers(0, 99))
def test_all_constraints_hold_at_once(kind, size, seed):
    data = convection(kind)
    values = imposed(data, noisy(data, size, seed), "mean:velocity")
    assert_convection_is_kept(values, data.grid)
    np.testing.assert_allclose((values - data.frame(0))[1:].mean((1, 2, 3)), 0, atol=3e-7)


def test_a_mean_is_restored_without_crossing_a_bound():
    data = dataset(np.maximum(drifting(), 0))
    values = imposed(data, noisy(data, 0.3), "none", "bounds:pressure:0:inf", "mean:pressure")
    assert values[0].min() == 0
    assert values[0].mean() == pytest.approx(data.frame(0)[0].mean(), rel=1e-6)


def test_a_steady_wall_keeps_the_values_that_it_was_given():
    frames = drifting()
    frames[..., 0, :, :] = frames[0, :, 0]
    values = imposed(data := dataset(frames, periodic="yz"), noisy(data))
    np.testing.assert_allclose(values[:, 0], frames[0, :, 0], atol=1e-6)
    np.testing.assert_array_equal(values[:, 1:], noisy(data)[:, 1:])


def test_bounds_leave_solid_cells_alone():
    solid = np.zeros((12, 10, 8), bool)
    solid[3:6, 3:6, :3] = True
    frames = np.where(solid, np.float32(-7), drifting())
    data = dataset(frames, solid=solid)
    constraints = choose_constraints(data, data.pairs(), ["bounds:pressure:0:1"])
    sources = {"static": held(data.read_static(whole(data.shape)), data.grid)}
    result, _ = impose(
        held(frames[1], data.grid), sources, constraints.held, problem(data), Executor(CPU)
    )
    np.testing.assert_array_equal(result.values[0, 0], np.where(solid, -7, frames[1, 0].clip(0, 1)))


@pytest.mark.parametrize("flow", ["gauss", "cells"])
def test_small_pieces_on_disk_give_the_same(flow, monkeypatch):
    data, changes, largest = FLOWS[flow](), ["mean:velocity_x"], []
    pieces = workspace.Workspace(Budget(), CPU)
    monkeypatch.setattr(pieces, "regions", lambda grid, _: blocks(grid.shape, 300))
    monkeypatch.setattr(pieces, "_try_holding", lambda *_: None)
    read = workspace.ScratchFrames.read

    def watched(*arguments):
        largest.append((values := read(*arguments))[0].numel())
        return values

    monkeypatch.setattr(workspace.ScratchFrames, "read", watched)
    values = imposed(data, noisy(data), *changes, executor=pieces)
    np.testing.assert_allclose(values, imposed(data, noisy(data), *changes), atol=3e-6)
    assert max(largest[:-1]) <= 330


def test_derivatives_and_batches_pass_through():
    model = constrained(data := convection())
    state = torch.tensor(data.frame(2))
    direction, weights = torch.randn(2, *state.shape, generator=torch.Generator().manual_seed(0))
    direction[0] = weights[0] = 0
    _, tangent = torch.func.jvp(model, (state,), (direction,))
    difference = (model(state + 1e-2 * direction) - model(state - 1e-2 * direction)) / 2e-2
    assert (tangent - difference)[1:].norm() < 1e-2 * tangent.norm()
    leaf = state.clone().requires_grad_()
    (model(leaf) * weights).sum().backward()
    assert float((leaf.grad * direction).sum()) == pytest.approx(
        (tangent * weights).sum().item(), rel=1e-3
    )
    torch.testing.assert_close(
        torch.func.vmap(model)(state.expand(2, *state.shape))[1], model(state)
    )


def test_they_hold_on_a_longer_box():
    model = constrained(data := convection())
    _, y, z = data.grid.coordinates
    longer = Grid((np.arange(24) * LENGTHS[0] / 12, y, z), "xy")
    state = np.concatenate([data.frame(2), data.frame(9)], 1)
    assert_convection_is_kept(model.on(longer).predict(state), longer)


def test_onnx_holds_them_too(tmp_path):
    pytest.importorskip("onnxruntime")
    assert export(constrained(convection()), tmp_path / "step.onnx") < 1e-3


def test_keeping_tells_which_constraint_a_frame_breaks():
    model = constrained(data := convection())
    start = data.frame(2)

    def broken(values):
        verdicts = keeping(model, held(values, data.grid), held(start, data.grid))
        return {each.description.split(" at the")[0] for each in verdicts if not each.kept}

    good, z = model.predict(start), np.float32(data.grid.coordinates[2])
    wave = np.float32(np.sin(2 * np.pi * np.arange(12) / 12))[:, None, None]
    assert not broken(good)
    for channel, damage, expected in (
        (2, 0.01 * wave, "velocity_y = 0"),
        (1, 0.01 * wave * z * (1 - z), "zero divergence of velocity (spectral)"),
        (0, 4 * wave * z * (1 - z), "temperature from 0 to 1"),
        (1, 0.01 * z * (1 - z), "the mean of velocity_x"),
    ):
        values = good.copy()
        values[channel] += damage
        assert broken(values) == {expected}


def test_a_trained_run_keeps_them_and_reports_its_corrections(tmp_path):
    quick_train(data := convection(), tmp_path, "default")
    model = load(tmp_path)
    *_, last = model.rollout(data.frame(9), 5)
    assert_convection_is_kept(last, data.grid)
    corrections = evaluate(model, data)["constraint_corrections"]
    assert corrections["divergence"].keys() == {"velocity_x", "velocity_y", "velocity_z"}
    assert corrections["wall"]["temperature"]["per_step"] > 0


@pytest.mark.parametrize(
    ("recipe", "changes"), [("paper", {}), ("default", {"constraints": "none"})]
)
def test_the_papers_recipe_and_none_hold_nothing(recipe, changes, tmp_path):
    model = quick_train(convection(), tmp_path, recipe, changes)
    assert not model.constraints.every
    assert model.bulk is None or not model.bulk.steady.any()
