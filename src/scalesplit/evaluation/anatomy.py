"""Where a step's error comes from: the Parent's forecast, or a place in the Child's patch."""

import math
from dataclasses import replace

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from scalesplit.evaluation.errors import ErrorSums, fluid_cells
from scalesplit.evaluation.following import PERSISTENCE, SURROGATE, Moment
from scalesplit.grid.patches import Patches
from scalesplit.grid.regions import whole
from scalesplit.surrogate.frames import HeldFrames, Interpolated
from scalesplit.surrogate.model import Surrogate
from scalesplit.surrogate.steps import Steps
from scalesplit.surrogate.workspace import Workspace

# A network with a halo takes tiles of any size; it is examined on tiles of this side.
TILE = 16
# The cells that the Child is given from each pair of frames, halos included.
SAMPLED_CELLS = 2**18


class Anatomy:
    """Gathers both over the first steps of rollouts. The model must have a Child."""

    def __init__(self, model: Surrogate, workspace: Workspace) -> None:
        assert model.child is not None
        self.model, self.child, self.workspace = model, model.child, workspace
        x, y, z = (min(size, TILE) for size in model.grid.shape)
        self.patch = (x, y, z) if self.child.network.halo else self.child.patch
        self.patch_count = 0
        self.decompositions: list[Float[Tensor, "rho2_eta2_chi channel"]] = []
        self._errors, self._counts = torch.zeros(2, *self.patch, dtype=torch.float64)
        self._generator = np.random.default_rng(0)

    @property
    def error_by_position(self) -> Float[np.ndarray, "x y z"]:
        """The NMSE of unblended patches at each place in them, averaged over channels."""
        return (self._errors / self._counts).numpy()

    @torch.no_grad()
    def add(self, moment: Moment) -> None:
        step = Steps(moment.predictions[PERSISTENCE], moment.static, np.array([moment.interval]))
        if self.model.parent is not None:
            coarse = step.coarsened(self.model.parent.grid.shape, self.workspace)
            self.decompositions.append(self._decompose(moment, step, coarse))
            step = self.model.conditioned(step, coarse, self.workspace)
        self._locate(moment, step)

    def _decompose(self, moment: Moment, step: Steps, coarse: Steps) -> Tensor:
        """Appendix E.5, in the norm of the NMSE: the Child is told the true coarse future."""
        assert moment.truth is not None
        model, workspace, device = self.model, self.workspace, self.model.device
        future = workspace.coarsen(moment.truth, coarse.state.grid.shape)
        told = model.as_condition(future.read(0, whole(future.grid.shape)).to(device), coarse, 0)
        held = HeldFrames(told[None], future.grid)
        step = replace(step, condition=Interpolated(held, model.grid, device))
        residual, change = ErrorSums(future.channels), ErrorSums(future.channels)
        for region in workspace.regions(model.grid, future.channels):
            ideal = self.child.predict(step, 0, region, workspace)
            fluid = fluid_cells(moment.solids, region, device)
            residual.add(ideal, moment.truth.read(0, region).to(device), fluid)
            change.add(moment.predictions[SURROGATE].read(0, region).to(device), ideal, fluid)
        rho, eta = residual.nmse, residual.relative(change.error)
        return torch.stack([rho, eta, (moment.errors[SURROGATE].nmse - rho - eta) / 2])

    def _locate(self, moment: Moment, step: Steps) -> None:
        assert moment.truth is not None
        child, sums = self.child, moment.errors[SURROGATE]
        cells = math.prod(size + 2 * child.network.halo for size in self.patch)
        count = max(SAMPLED_CELLS // cells, 1)
        batch = max(self.workspace.tile_cells(child.network.bytes_per_cell()) // cells, 1)
        scale = sums.relative(torch.full_like(sums.truth, sums.cells))[:, None, None, None]
        for first in range(0, count, batch):
            rows = np.zeros(min(batch, count - first), int)
            patches = Patches.random(child.grid, self.patch, len(rows), self._generator)
            inputs = child.inputs(step, rows, patches)
            core = child.core(inputs)
            error = child.decode(child(inputs), core) - child.cut(moment.truth, rows, patches)
            error = (error.cpu().double().square() * scale).nanmean(1)
            fluid = child.fluid(core)
            weight = torch.ones_like(error) if fluid is None else fluid[:, 0].cpu()
            self._errors += (error * weight).sum(0)
            self._counts += weight.sum(0)
        self.patch_count += count
