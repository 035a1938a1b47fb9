"""Our own flows' solvers: recognizing their data, and running one in a model's place."""

import functools
import math
from collections.abc import Mapping

import numpy as np
import torch

from scalesplit.data import splits
from scalesplit.data.dataset import Dataset
from scalesplit.data.fields import Field
from scalesplit.errors import ScaleSplitError
from scalesplit.execution.surrogate import Surrogate
from scalesplit.flows.flow import FORCE_FIELD, Flow
from scalesplit.flows.restart import Restart
from scalesplit.grid.grid import Grid
from scalesplit.grid.regions import whole
from scalesplit.model.executor import Executor
from scalesplit.model.frames import HeldFrames
from scalesplit.model.specification import Architecture, Provenance, Specification
from scalesplit.model.split import Prediction, Sources
from scalesplit.training.recipes.budget import problem_of
from scalesplit.workflows.simulate import EXAMPLES, SIZES


def flow_for(
    fields: tuple[Field, ...], grid: Grid, parameters: Mapping[str, float], device: torch.device
) -> Flow | None:
    """The example flow with these fields, cells and parameters."""
    for kind, example in EXAMPLES.items():
        options: dict = {name: parameters[name] for name in example.parameters & parameters.keys()}
        width = grid.spacing[0]
        size = round(64 * (3 / width) ** 2 if kind == "urban" else 2 * math.pi / width)
        if size not in SIZES:
            continue
        create = functools.partial(example.create, size=size, seed=0, device=device, **options)
        try:
            extent = np.maximum(np.floor_divide(grid.shape, create().grid.shape), 1)
            flow = create(extent=tuple(extent.tolist()))
        except ScaleSplitError:
            continue
        if (
            (flow.fields, flow.grid.shape, flow.grid.periodic)
            == (fields, grid.shape, grid.periodic)
            and np.allclose(flow.grid.spacing, grid.spacing, rtol=1e-4)
            and all(
                math.isclose(value, parameters.get(name, math.inf), rel_tol=1e-6)
                for name, value in flow.parameters.items()
                # Readers leave these out, since a frame shows its own buildings and wind.
                if not name.startswith(("layouts", "wind_direction"))
            )
        ):
            return flow
    return None


def own_flow(data: Dataset, device: torch.device, trajectory: int = 0) -> Flow | None:
    """The example flow that made this trajectory, if the data still hold all of its frames."""
    flow = flow_for(data.fields, data.grid_of(trajectory), data.parameters(trajectory), device)
    if (
        flow is not None
        and data.forcing_fields in ((), () if flow.static_channels else (FORCE_FIELD,))
        and data.static_channels == flow.static_channels
        and np.allclose(np.diff(data.times(trajectory)), flow.interval, rtol=1e-3)
    ):
        return flow
    return None


def has_solver(data: Dataset, device: torch.device) -> bool:
    return all(own_flow(data, device, index) for index in range(data.trajectory_count))


class Solver(Surrogate):
    """Takes a model's place, with no networks. It runs on the stored grid."""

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
        self.restarts: dict[tuple, tuple[Restart, float]] = {}
        self.to(device)

    def step(self, sources: Sources, executor: Executor) -> Prediction:
        given = {
            name: sources[name].read(0, whole(self.grid.shape)).to(self.device)
            for name in ("state", "static", "forcing", "parameters")
            if name in sources
        }
        varied = given["parameters"][:, 0, 0, 0].tolist() if self.problem.varied else []
        solver, interval = self._restart(varied)
        solver.load(given["state"].float(), given.get("static"))
        if "forcing" in given:
            solver.drive(given["forcing"].float())
        for _ in range(round(self.interval / interval)):
            steps = solver.safe_steps(interval)
            for _ in range(steps):
                solver.step(interval / steps)
        return Prediction(HeldFrames(solver.frame()[None], self.grid))

    def _restart(self, varied: list[float]) -> tuple[Restart, float]:
        problem, key = self.problem, (self.grid.shape, *varied)
        if key not in self.restarts:
            parameters = {name: low for name, (low, _) in problem.parameters.items()}
            parameters |= zip(problem.varied, varied, strict=True)
            flow = flow_for(problem.fields, self.grid, parameters, self.device)
            assert flow is not None
            self.restarts[key] = flow.restart(1), flow.interval
        return self.restarts[key]
