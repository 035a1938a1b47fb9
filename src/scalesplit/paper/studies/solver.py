"""The honest rival on our own flows: their solver, run on the stored grid."""

import math

import numpy as np
import torch

from scalesplit.data import splits
from scalesplit.data.dataset import Dataset
from scalesplit.execution.surrogate import Surrogate
from scalesplit.flows.flow import Flow
from scalesplit.grid.regions import whole
from scalesplit.model.executor import Executor
from scalesplit.model.frames import HeldFrames
from scalesplit.model.specification import Architecture, Provenance, Specification
from scalesplit.model.split import Prediction, Sources
from scalesplit.training.recipes.budget import problem_of
from scalesplit.workflows.simulate import EXAMPLES, SIZES


def own_flow(data: Dataset, device: torch.device) -> Flow | None:
    """The example flow with these fields, this grid and this very time step, if it has a rival."""
    if data.shape[0] not in SIZES:
        return None
    steps = np.diff(data.times())
    for example in EXAMPLES.values():
        flow = example.create(size=data.shape[0], seed=0, device=device)
        if (
            flow.step_on_stored_grid is not None
            and (flow.fields, flow.grid.shape) == (data.fields, data.shape)
            and np.allclose(flow.grid.spacing, data.grid.spacing, rtol=1e-4)
            and all(
                math.isclose(value, flow.parameters.get(name, math.inf))
                for trajectory in range(data.trajectory_count)
                for name, value in data.parameters(trajectory).items()
            )
            and np.allclose(steps, flow.interval, rtol=1e-3)
        ):
            return flow
    return None


class Solver(Surrogate):
    """Takes a model's place, with no networks."""

    def __init__(self, data: Dataset, device: torch.device) -> None:
        split = splits.split_pairs(data)
        # With the data's fingerprint, it is scored on the same test set as the models.
        super().__init__(
            Specification(
                problem=problem_of(data, split),
                architecture=Architecture(parent=None, child=None),
                provenance=Provenance(fingerprint=splits.fingerprint(data, split)),
            )
        )
        flow = own_flow(data, device)
        assert flow is not None and flow.step_on_stored_grid is not None
        self.advance, self.lag = flow.step_on_stored_grid, data.lag
        self.to(device)

    def step(self, sources: Sources, executor: Executor) -> Prediction:
        frame = sources["state"].read(0, whole(self.grid.shape)).to(self.device)
        for _ in range(self.lag):
            frame = self.advance(frame)
        return Prediction(HeldFrames(frame[None], self.grid))
