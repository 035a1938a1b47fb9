"""Against the makers' own packages, with the same weights."""

import importlib.util
import sys
from pathlib import Path
from types import ModuleType, SimpleNamespace

import pytest
import torch
from neuralop.losses import H1Loss
from neuralop.models import FNO, TFNO
from toy_flows import dataset
from toy_models import untrained

from scalesplit.model.networks.backbone import InputSpec
from scalesplit.paper.baselines.fno import FnoSettings, MultigridSettings
from scalesplit.paper.baselines.unet import UNetSettings
from scalesplit.training.losses import loss


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@torch.no_grad()
def copy_pointwise(theirs, ours):
    """All but the spectral weights. Their spectral bias is our skip's."""
    blocks = theirs.fno_blocks
    pairs = [(theirs.lifting, ours.lift), (theirs.projection, ours.project)]
    pairs += zip(blocks.channel_mlp, (block.mix for block in ours.blocks), strict=True)
    for source, target in pairs:
        for values, parameter in zip(source.parameters(), target.parameters(), strict=True):
            parameter.copy_(values.view_as(parameter))
    for index, block in enumerate(ours.blocks):
        block.skip.weight.copy_(next(blocks.fno_skips[index].parameters())[..., 0])
        block.skip.bias.copy_(blocks.convs[index].bias.flatten())
        block.gate.copy_(blocks.channel_mlp_skips[index].weight.normal_().flatten())


@torch.no_grad()
def test_the_fno_is_neuraloperators():
    theirs = FNO((6, 6, 4), 4, 4, hidden_channels=8, n_layers=2)
    ours = FnoSettings(width=8, depth=2, modes=3).build(InputSpec(4, 0, False, (12, 10, 8)))
    copy_pointwise(theirs, ours.layers)
    for convolution, block in zip(theirs.fno_blocks.convs, ours.layers.blocks, strict=True):
        dense = torch.fft.ifftshift(convolution.weight.to_tensor(), dim=(2, 3))
        dense = dense.permute(4, 2, 3, 0, 1).flatten(0, 2)
        block.spectral.products.weight.copy_(torch.cat([dense.real, dense.imag], -1))
    values = torch.randn(2, 4, 12, 10, 8)
    torch.testing.assert_close(ours(values), theirs(values), rtol=0, atol=1e-5)


@torch.no_grad()
def test_the_multigrid_network_is_neuraloperators_tfno_on_two_views_of_each_octant():
    theirs = TFNO((6, 6, 6), 8, 4, hidden_channels=8, n_layers=2, rank=0.3)
    settings = MultigridSettings(width=8, depth=2, modes=6, rank=0.3, padding=2)
    ours = settings.build(InputSpec(4, 0, False, (12, 12, 12), (True, True, True)))
    copy_pointwise(theirs, ours.layers)
    for convolution, block in zip(theirs.fno_blocks.convs, ours.layers.blocks, strict=True):
        block.spectral.core.copy_(torch.view_as_real(convolution.weight.core))
        for axis, factor in enumerate(convolution.weight.factors):
            factor = torch.fft.ifftshift(factor, 0) if axis in (2, 3) else factor
            block.spectral.factors[axis].copy_(torch.view_as_real(factor))
    values = torch.randn(2, 4, 12, 12, 12)
    # The octant at (6, 0, 6), in the middle copy of a periodic tiling.
    tiled = values.repeat(1, 1, 3, 3, 3)
    views = tiled[..., 16:26, 10:20, 16:26], tiled[..., 11:31:2, 5:25:2, 11:31:2]
    expected = theirs(torch.cat(views, 1))[..., 2:-2, 2:-2, 2:-2]
    torch.testing.assert_close(ours(values)[..., 6:, :6, 6:], expected, rtol=0, atol=1e-5)


def test_the_h1_loss_is_neuraloperators():
    network = {"kind": "fno", "width": 4, "modes": 2}
    child = untrained(dataset(), parent=None, child={"network": network, "predicts": "state"}).child
    state, output, target = torch.randn(3, 1, 4, 12, 10, 8)
    ours = loss("h1", child, output, {"state": state, "interval": torch.ones(1)}, target)
    assert ours.item() == pytest.approx(H1Loss(d=3, reduction="mean")(output, target).item(), 1e-5)


@torch.no_grad()
def test_the_unet_is_the_wells_but_for_its_activation(monkeypatch):
    # Its package imports other models and a mixin for a model hub, which need more libraries.
    hub = SimpleNamespace(PyTorchModelHubMixin=type("Mixin", (), {}))
    monkeypatch.setitem(sys.modules, "huggingface_hub", hub)
    folder = Path(importlib.util.find_spec("the_well").origin).parent / "benchmark"
    for name, path in (("benchmark", folder), ("benchmark.models", folder / "models")):
        package = ModuleType(name)
        package.__path__ = [str(path)]
        monkeypatch.setitem(sys.modules, f"the_well.{name}", package)
    from the_well.benchmark.models.unet_classic import UNetClassic

    theirs = UNetClassic(4, 4, 3, (32, 32, 32), init_features=2)
    ours = UNetSettings(width=2).build(InputSpec(4, 0, False, (32, 32, 32)))
    for stage in (*ours.encoders, *ours.decoders):
        stage[2] = stage[5] = torch.nn.Tanh()
    rising = [part for pair in zip(ours.doublings, ours.decoders, strict=True) for part in pair]
    in_their_order = torch.nn.ModuleList([*ours.encoders, *rising, ours.project])
    # Their last, pointwise layer is a transposed convolution.
    theirs_in_order = [*theirs.parameters()]
    theirs_in_order[-2] = theirs.conv.weight.transpose(0, 1)
    for values, parameter in zip(theirs_in_order, in_their_order.parameters(), strict=True):
        parameter.copy_(values)
    values = torch.randn(1, 4, 32, 32, 32)
    torch.testing.assert_close(ours(values), theirs(values), rtol=0, atol=1e-4)
