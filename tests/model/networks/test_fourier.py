import copy

import numpy as np
import pytest
import torch

from benchmarks import plain
from scalesplit import ScaleSplitError
from scalesplit.hardware import can_compile, compilation
from scalesplit.model.networks.backbone import InputSpec
from scalesplit.model.networks.fourier import FourierSettings
from scalesplit.model.networks.spectral import Transform
from scalesplit.training.optimizers.optimizer import Optimizer
from scalesplit.training.recipes.recipe import Stage

RENAMED = {"mlp.0": "first", "mlp.2": "second", "project.0": "widen", "project.2": "project"}


def translated(reference, pick=lambda parameter: parameter.detach()):
    """The plain network's weights (or their gradients) in our layout."""
    result = {}
    for name, parameter in reference.named_parameters():
        if "corners" in name:
            continue
        for old, new in RENAMED.items():
            name = name.replace(old, new)
        if name.startswith("inject."):
            _, index, kind = name.split(".")
            name = f"blocks.{int(index) - 1}.inject.{kind}" if int(index) else f"inject.{kind}"
        result[name] = pick(parameter).flatten(1) if parameter.ndim > 1 else pick(parameter)
    for index, block in enumerate(reference.blocks):
        a, b, c, d = map(pick, block.spectral.corners)
        modes = torch.cat([torch.cat([a, b], 3), torch.cat([c, d], 3)], 2).permute(4, 2, 3, 0, 1)
        result[f"blocks.{index}.spectral.weight"] = torch.cat([modes.real, modes.imag], -1).flatten(
            0, 2
        )
    return result


def twins(shape, width=6, depth=2, modes=3, channels=2):
    torch.manual_seed(0)
    reference = plain.FNO(channels, width, depth, modes)
    for name, parameter in reference.named_parameters():
        if "corners" in name or "inject" in name or "condition" in name:
            parameter.data = torch.randn_like(parameter) / width
    ours = FourierSettings(width=width, depth=depth, modes=modes).build(
        InputSpec(channels, 3, True, shape)
    )
    ours.load_state_dict(translated(reference))
    state, condition, target = torch.randn(3, 3, channels, *shape)
    axes = torch.stack(torch.meshgrid(*(torch.linspace(0, 1, n) for n in shape), indexing="ij"))
    inputs = torch.cat([state, axes.expand(3, -1, -1, -1, -1)], 1)
    return reference, ours, (state, condition), (inputs, condition), target


def distance(actual, expected):
    return ((actual.detach().cpu() - expected).norm() / expected.norm()).item()


def check_against_plain(shape, device="cpu", **sizes):
    reference, ours, plain_inputs, inputs, target = twins(shape, **sizes)
    expected = reference(*plain_inputs)
    actual = ours.to(device)(*(tensor.to(device) for tensor in inputs))
    assert distance(actual, expected) < 1e-4
    plain.nrmse(expected, target).backward()
    plain.nrmse(actual, target.to(device)).backward()
    gradients = translated(reference, lambda parameter: parameter.grad)
    for name, parameter in ours.named_parameters():
        assert distance(parameter.grad, gradients[name]) < 1e-4, name


@pytest.mark.parametrize("shape", [(6, 6, 6), (8, 8, 8), (7, 10, 9)])
def test_outputs_and_gradients_match_plain(shape):
    check_against_plain(shape)


def test_the_published_width_and_modes_match_plain():
    check_against_plain((16, 16, 16), width=64, depth=1, modes=8, channels=7)


def test_compiled_outputs_and_gradients_match_plain():
    if not can_compile("cpu"):
        pytest.skip("no compiler")
    with compilation(True):
        check_against_plain((6, 8, 7))


@pytest.mark.cuda
@pytest.mark.parametrize("shape", [(8, 8, 8), (7, 10, 9)])
def test_cuda_matches_plain_on_the_cpu(shape):
    check_against_plain(shape, "cuda")


def test_updates_inside_the_backward_pass_match_torch_adamw(monkeypatch):
    monkeypatch.setattr("scalesplit.model.networks.spectral.CPU_PIECE", 1000)
    _, ours, _, inputs, target = twins((6, 8, 7))
    reference = copy.deepcopy(ours)
    stock = torch.optim.AdamW(reference.parameters(), weight_decay=0.1)
    with Optimizer(ours, Stage(share=1, batch=3, learning_rate=1, weight_decay=0.1)) as optimizer:
        for rate in np.linspace(2e-3, 1e-3, 10).tolist():
            stock.param_groups[0]["lr"] = rate
            optimizer.rate.fill_(rate)
            stock.zero_grad()
            for network, stepper in ((reference, stock), (ours, optimizer)):
                plain.nrmse(network(*inputs), target).backward()
                stepper.step()
    assert distance(ours(*inputs), reference(*inputs)) < 1e-4
    # The mean's weights are left out: normalization removes it, so their gradient is rounding.
    ours, reference = (network.blocks[0].spectral.weight[1:] for network in (ours, reference))
    assert distance(ours, reference) < 1e-4


def test_a_fresh_condition_pathway_changes_nothing():
    network = FourierSettings(width=4, depth=2, modes=2).build(InputSpec(2, 0, True, (5, 6, 4)))
    state, condition = torch.randn(2, 3, 2, 5, 6, 4)
    torch.testing.assert_close(network(state, condition), network(state))


@pytest.mark.parametrize(
    ("wave", "passes"),
    [
        ((1, -1, 1), True),
        ((-2, 1, 1), True),
        ((2, 1, 1), False),
        ((0, 3, 1), False),
        ((0, 0, 2), False),
    ],
)
def test_which_plane_waves_pass(wave, passes):
    transform = Transform((7, 8, 6), (2, 2, 2))
    z, x, y = torch.meshgrid(*(torch.arange(n) / n for n in (6, 7, 8)), indexing="ij")
    field = torch.cos(2 * torch.pi * (wave[0] * x + wave[1] * y + wave[2] * z) + 0.4)
    result = transform.inverse(transform(field[..., None, None])).view(field.shape)
    torch.testing.assert_close(result, field * passes, atol=1e-5, rtol=0)


def test_too_many_modes_is_an_error():
    with pytest.raises(ScaleSplitError, match="9 modes need 18 points"):
        FourierSettings(width=4, depth=1, modes=9).build(InputSpec(1, 0, False, (16, 16, 16)))
