"""What defines each architecture."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import quad
from toy_flows import dataset, drifting

import scalesplit
from scalesplit.grid.grid import Grid
from scalesplit.grid.symmetry import grid_symmetries
from scalesplit.model.networks.backbone import InputSpec
from scalesplit.paper.baseline_recipes import BASELINES
from scalesplit.paper.baselines import elements
from scalesplit.paper.baselines.base import Convolution
from scalesplit.paper.baselines.eddyformer import Convolutions, EddyFormerSettings
from scalesplit.paper.baselines.p3d import Attention
from scalesplit.paper.baselines.revit import RevitSettings
from scalesplit.paper.baselines.unet import UNetSettings
from scalesplit.paper.baselines.windows import from_windows, to_windows

PERIODIC = (True, True, True)
SMALL = {
    "unet": {"width": 4, "depth": 2},
    "fno": {"width": 4, "depth": 1, "modes": 3},
    "mg-tfno": {"width": 4, "depth": 1, "modes": 6, "padding": 1, "checkpointing": True},
    "eddyformer": {"width": 8, "depth": 1, "modes": 7, "elements": 2},
    "p3d": {"width": 4, "depth": 1},
    "revit": {"width": 8, "depth": 1, "heads": 2, "checkpointing": True},
}


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def weights(name, size, channels):
    with torch.device("meta"):
        settings = getattr(BASELINES[name], size).network
        network = settings.build(InputSpec(channels, 0, False, (64, 64, 64), PERIODIC))
    return sum(parameter.numel() for parameter in network.parameters())


def test_the_published_sizes():
    assert round(weights("unet", "mhd64", 7) / 1e6, 1) == 90.3
    assert round(weights("unet", "jhtdb256", 4) / 1e6, 1) == 5.6
    assert round(weights("fno", "mhd64", 7) / 1e6) == round(2 * 4 * 4 * 16**3 * 48**2 / 1e6)
    assert round(weights("eddyformer", "jhtdb256", 3) / 1e6, 1) == 2.3
    # p3d-surrogate 0.0.4 without its conditioning layers, and with a last norm in their place.
    assert weights("p3d", "mhd64", 7) == 152_182_487 + 1024
    assert weights("p3d", "jhtdb256", 4) == 38_088_428 + 512


def reach(network, values, cell):
    """Which cells along x the output at `cell` depends on."""
    values.requires_grad_()
    network(values)[(0, 0, *cell)].backward()
    return values.grad[0].abs().sum((0, 2, 3)).nonzero().flatten().tolist()


def test_a_unet_sees_as_far_as_its_levels_reach():
    network = UNetSettings(width=4, depth=1).build(InputSpec(1, 0, False, (32, 8, 8))).eval()
    # Two cells each for the encoder and the decoder, and two pairs at half resolution.
    assert reach(network, torch.randn(1, 1, 32, 8, 8), (16, 4, 4)) == list(range(8, 26))


@pytest.mark.parametrize("depth", [1, 2, 3])
@pytest.mark.parametrize("stride", [1, 2])
def test_a_thin_field_has_the_right_gradient_in_bfloat16(depth, stride):
    layer, values = Convolution(32, 64, stride), torch.randn(1, 32, depth, 4, 4)
    full = torch.nn.functional.conv3d(values, layer.weight, stride=stride, padding=1)
    with torch.autocast("cpu", torch.bfloat16):
        reduced = layer(values)
    gradients = [torch.autograd.grad(output.sum(), layer.weight) for output in (reduced, full)]
    torch.testing.assert_close(*gradients, rtol=0.02, atol=0.1)


def test_p3d_attends_within_windows_of_four():
    def attend(values):
        return Attention(8, 2)(values.movedim(1, -1)).movedim(-1, 1)

    assert reach(attend, torch.randn(1, 8, 12, 4, 4), (5, 0, 0)) == [4, 5, 6, 7]


@given(st.tuples(*[st.integers(1, 3)] * 3), st.tuples(*[st.integers(1, 3)] * 3))
def test_windows_are_boxes_and_join_again(window, counts):
    shape = np.multiply(window, counts).tolist()
    tokens = torch.randn(2, *shape, 3)
    windows = to_windows(tokens, window)
    assert torch.equal(windows[0], tokens[0, : window[0], : window[1], : window[2]].reshape(-1, 3))
    assert torch.equal(from_windows(windows, window, shape), tokens)


@torch.no_grad()
def test_revit_commutes_with_the_24_rotations_and_has_no_detail_below_a_token():
    ranks, grid = (0, 1, 1), Grid.uniform((16, 16, 16))
    settings = RevitSettings(width=8, depth=2, heads=2)
    network = settings.build(InputSpec(7, 0, False, grid.shape, PERIODIC, ranks)).double()
    network.forward = network.compute
    torch.set_default_dtype(torch.float64)
    try:
        values = torch.randn(1, 7, *grid.shape)
        output = network(values)
        rotations = [turn for turn in grid_symmetries(grid) if np.linalg.det(turn.matrix) > 0]
        assert len(rotations) == 24
        for turn in rotations:
            turned = network(turn.turn(values, ranks))
            torch.testing.assert_close(turned, turn.turn(output, ranks), rtol=0, atol=1e-5)
    finally:
        torch.set_default_dtype(torch.float32)
    assert output[0, 1:].std() > 0.01
    lines = output.movedim(2, -1).reshape(-1, 16)
    assert torch.linalg.matrix_rank(lines, rtol=1e-5) == 8


def test_revit_is_given_vectors_that_are_scaled_alike(tmp_path):
    frames = drifting() * np.float32([1, 1, 2, 3]).reshape(4, 1, 1, 1) + 5
    settings = {"child.network": SMALL["revit"], "fine_tuning.steps": 1}
    model = scalesplit.train(dataset(frames), tmp_path, recipe="revit", settings=settings)
    state = model.child.normalization.state
    assert state.mean.flatten().tolist() == pytest.approx([frames[:, 0].mean(), 0, 0, 0], abs=0.1)
    assert state.scale.flatten()[1:].tolist() == pytest.approx(
        [np.sqrt(np.square(frames[:, 1:]).mean())] * 3, rel=0.02
    )


@pytest.mark.parametrize("periodic", [True, False])
def test_a_smooth_line_survives_the_trip_through_the_elements(periodic):
    line = np.sin(2 * np.pi * np.linspace(0, 3, 40, endpoint=not periodic) + 1)
    there, back = (step(40, 4, 13, periodic) for step in (elements.from_grid, elements.to_grid))
    np.testing.assert_allclose(back @ there @ line, line, atol=1e-3)


@given(st.integers(3, 13), st.integers(3, 13))
def test_changing_order_keeps_the_ends_and_every_polynomial_that_fits(old, new):
    matrix, degree = elements.change_order(old, new), min(old, new) - 1
    np.testing.assert_allclose(matrix[[0, -1]], np.eye(old)[[0, -1]], atol=1e-9)
    expected = elements.nodes(new) ** degree
    np.testing.assert_allclose(matrix @ elements.nodes(old) ** degree, expected, atol=1e-9)


@torch.no_grad()
def test_the_element_convolution_is_an_integral_over_one_element_each_way():
    layer = Convolutions(1, 1, 13, PERIODIC)
    # The kernel sin(π d) along x, on the field cos(π x / 2) of four elements.
    layer.weight.zero_()[0, 13] = 1
    x = (np.arange(4)[:, None] + elements.nodes(13)).ravel()
    field = torch.tensor(np.cos(np.pi * x / 2)).float().view(1, -1, 1, 1, 1).repeat(1, 1, 13, 13, 1)
    expected = [
        quad(lambda d, at=at: np.sin(np.pi * d) * np.cos(np.pi * (at + d) / 2), -1, 1)[0]
        for at in x
    ]
    np.testing.assert_allclose(layer(field)[0][0, :, 0, 0, 0], expected, atol=1e-5)


def test_eddyformer_sees_far_elements_only_through_attention():
    settings = EddyFormerSettings(width=8, depth=1, modes=7, elements=8)
    network = settings.build(InputSpec(1, 0, False, (8, 8, 8), PERIODIC))
    for parameter in network.parameters():
        parameter.data.normal_(0, 0.3)
    attention, mixer = network.coarse_layers[0]
    for layer, cells in ((mixer, range(6, 15)), (attention, range(24))):
        seen = reach(
            lambda values, layer=layer: layer(values.movedim(1, -1)).movedim(-1, 1),
            torch.randn(1, 8, 24, 24, 24),
            (10, 0, 0),
        )
        assert seen == list(cells)


@pytest.mark.parametrize("name", SMALL)
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_each_learns_on_an_odd_open_grid_and_is_saved_whole(name, device, tmp_path):
    data = dataset(drifting((13, 10, 7)), periodic=(True, True, False))
    settings = {"child.network": SMALL[name], "fine_tuning.steps": 12}
    model = scalesplit.train(data, tmp_path, recipe=name, settings=settings, device=device)
    first, last = scalesplit.training.run_folder.read_history(tmp_path).records
    assert last.validation < first.validation
    scores = scalesplit.evaluate(model, data, split="validation")
    assert scores["one_step_nmse"] / scores["persistence_nmse"] == pytest.approx(
        last.validation / last.persistence, rel=0.2
    )
