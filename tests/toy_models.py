"""Models whose predictions are known, for the tests of what measures them."""

from types import SimpleNamespace

import torch

from scalesplit.data.splits import Split
from scalesplit.execution.pairs import FramePairs
from scalesplit.execution.surrogate import Surrogate
from scalesplit.execution.workspace import Workspace
from scalesplit.memory import Budget
from scalesplit.model.networks.backbone import Backbone
from scalesplit.model.specification import Architecture, Problem, Provenance, Specification
from scalesplit.model.split import Prediction
from scalesplit.training.lineage import record_of

NETWORK = {"kind": "fourier", "width": 4, "depth": 1, "modes": 2}


def workspace():
    return Workspace(Budget(), torch.device("cpu"))


def problem(data):
    return Problem(
        grid=data.grid,
        fields=data.fields,
        static_channels=data.static_channels,
        forcing=data.forcing_fields,
    )


def pairs_of(data, pairs=None):
    return FramePairs.of(data, pairs or data.pairs(), problem(data))


def specification(data, **changes):
    parts = {"coarse": 6, "parent": {"network": NETWORK}, "child": {"network": NETWORK, "patch": 6}}
    return Specification(problem=problem(data), architecture=Architecture(**parts | changes))


def untrained(data, **architecture):
    """Small random weights, and statistics of zero mean and unit deviation."""
    model = Surrogate(specification(data, **architecture)).use_precision("float32")
    generator = torch.Generator().manual_seed(0)
    for parameter in model.parameters():
        parameter.data.normal_(0, 0.2, generator=generator)
    for operator in model.operators:
        operator.normalization.peak.fill_(100.0)
    return model


class Damped(Surrogate):
    """Multiplies all channels but the first by a factor each step."""

    def __init__(self, data, factor=1.0):
        super().__init__(specification(data, parent=None))
        self.factors = torch.full((len(data.channels), 1, 1, 1), factor)
        self.factors[0] = 1
        self.child.normalization.peak.fill_(100.0)

    def step(self, sources, executor):
        def damped(_, region):
            return self.factors * sources["state"].read(0, region)

        regions = executor.regions(self.grid, len(self.channels))
        return Prediction(executor.collect(damped, self.grid, 1, regions))


class CoarseEcho(Backbone):
    """A network with a halo that predicts a share of its condition, or no change without one."""

    halo = 1

    def __init__(self, share):
        super().__init__()
        self.share = share

    def forward(self, inputs, condition=None):
        return (
            self.share * (inputs[:, :4] if condition is None else condition)[..., 1:-1, 1:-1, 1:-1]
        )

    def bytes_per_cell(self):
        return 64


def taught(model, data, pairs=None):
    """With the record of a run that trained on these pairs; by default, on all."""
    pairs = pairs or [pair for index in range(data.trajectory_count) for pair in data.pairs(index)]
    request = SimpleNamespace(data_fingerprint="")
    record = record_of(data, Split(pairs, [], []), request, Provenance())
    spans = {name: (value, value) for name, value in data.parameters().items()}
    changes = {
        "provenance": record,
        "problem": model.problem.model_copy(update={"parameters": spans}),
    }
    model.specification = model.specification.model_copy(update=changes)
    return model
