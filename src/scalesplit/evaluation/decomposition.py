"""Where a step's error comes from: the Parent's forecast, or a place in the Child's patch."""

import math
from collections import defaultdict
from dataclasses import replace

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from scalesplit.evaluation.driver import SURROGATE, RolloutStep
from scalesplit.evaluation.errors import Difference, ErrorSums, compare, fluid_in
from scalesplit.execution.surrogate import Surrogate
from scalesplit.execution.workspace import Workspace
from scalesplit.grid.patches import Patches
from scalesplit.grid.regions import blocks
from scalesplit.grid.resampling import multiply_axes
from scalesplit.grid.tiling import patch_starts
from scalesplit.model.split import Sources

# A network with a halo takes tiles of any size; it is examined on tiles of this side.
TILE = 16
# The cells that the Child is given from each pair of frames, halos included.
SAMPLED_CELLS = 2**18
# A small grid has nothing more to show once it has been covered this often.
MOST_COVERS = 16
ALONE, BLENDED = "single patches", "after blending"


class ErrorDecomposition:
    """Gathers both over the first steps of rollouts. The model must have a Child."""

    def __init__(self, model: Surrogate, workspace: Workspace) -> None:
        assert model.child is not None
        self.model, self.child, self.workspace = model, model.child, workspace
        fold = self.child.settings.network.fold
        x, y, z = (min(size, TILE) // fold * fold for size in model.grid.shape)
        self.patch = (x, y, z) if self.child.network.halo else self.child.patch
        self.takes_whole_grid = self.child.takes_whole_grid
        self.patch_count = 0
        self.decompositions: list[Float[Tensor, "rho2_eta2_chi channel"]] = []
        # The sums of errors and of fluid cells at each place in a patch.
        self._sums: defaultdict[str, Float[Tensor, "2 x y z"]] = defaultdict(
            lambda: torch.zeros(2, *self.patch, dtype=torch.float64)
        )
        self._generator = np.random.default_rng(0)

    @property
    def error_by_position(self) -> dict[str, Float[np.ndarray, "x y z"]]:
        """The NMSE at each place in a patch: ALONE and, where patches overlap, BLENDED."""
        return {kind: (errors / cells).numpy() for kind, (errors, cells) in self._sums.items()}

    @torch.no_grad()
    def add(self, moment: RolloutStep, *, places: bool = True) -> None:
        step = moment.given.sources(self.model, 0, moment.interval)
        if self.model.closure is not None and moment.given.previous is not None:
            # The networks' own error, before the closure corrects it from the previous frame.
            assert moment.truth is not None
            made = {**moment.predictions, SURROGATE: self.model.step(step, self.workspace).state}
            errors = compare(made, moment.truth, moment.solids, self.workspace)
            moment = replace(moment, predictions=made, errors=errors)
        if self.model.coarse_shape is not None:
            coarse = self.model.coarsened(step, self.workspace)
            self.decompositions.append(self._decompose(moment, step, coarse))
            step["condition"] = self.model.conditions(coarse, self.workspace)
        if places and not self.takes_whole_grid:
            self._locate(moment, step)
            if not self.child.network.halo:
                self._fold(moment)

    def _decompose(self, moment: RolloutStep, step: Sources, coarse: Sources) -> Tensor:
        """Appendix E.5, in the norm of the NMSE: the Child is told the true coarse future."""
        assert moment.truth is not None
        model, workspace, device = self.model, self.workspace, self.model.device
        future = workspace.coarsen(moment.truth, coarse["state"].grid.shape)
        step = {**step, "condition": model.conditions(coarse, workspace, future)}
        residual, change = ErrorSums(future.channels), ErrorSums(future.channels)
        for region in workspace.regions(model.grid, future.channels):
            ideal = self.child.predict(step, 0, region, workspace)
            fluid = fluid_in(moment.solids, region, device)
            residual.add(ideal, moment.truth.read(0, region).to(device), fluid)
            change.add(moment.predictions[SURROGATE].read(0, region).to(device), ideal, fluid)
        rho, eta = residual.nmse, residual.relative(change.error)
        return torch.stack([rho, eta, (moment.errors[SURROGATE].nmse - rho - eta) / 2])

    def _locate(self, moment: RolloutStep, step: Sources) -> None:
        """The Child's error in randomly placed patches."""
        assert moment.truth is not None
        child = self.child
        cells = math.prod(size + 2 * child.network.halo for size in self.patch)
        count = max(min(SAMPLED_CELLS, MOST_COVERS * math.prod(child.grid.shape)) // cells, 1)
        batch = max(self.workspace.tile_cells(child.network.bytes_per_cell()) // cells, 1)
        for first in range(0, count, batch):
            rows = np.zeros(min(batch, count - first), int)
            patches = Patches.random(
                child.grid, self.patch, len(rows), self._generator, fold=child.settings.network.fold
            )
            inputs = child.cut(step, rows, patches)
            core = child.core(inputs)
            error = child.decode(child(inputs), core) - moment.truth.cut(rows, patches).to(
                child.device
            )
            self._sums[ALONE] += _weighed(error, child.fluid(core), moment).sum(1)
        self.patch_count += count

    def _fold(self, moment: RolloutStep) -> None:
        """The assembled prediction's error, summed over the places where its patches lie."""
        assert moment.truth is not None
        grid, folds = self.model.grid, []
        for size, side, periodic in zip(grid.shape, self.patch, grid.periodic, strict=True):
            starts = torch.tensor(patch_starts(size, side, self.child.settings.overlap, periodic))
            cells = (torch.arange(side)[:, None] + starts) % size
            folds.append(torch.nn.functional.one_hot(cells, size).sum(1).double())
        for region in blocks(grid.shape, SAMPLED_CELLS):
            error = Difference(moment.predictions[SURROGATE], moment.truth).read(0, region)
            sums = _weighed(error, fluid_in(moment.solids, region, error.device), moment)
            parts = [fold[:, span] for fold, span in zip(folds, region, strict=True)]
            self._sums[BLENDED] += multiply_axes(sums, parts)


def _weighed(
    error: Float[Tensor, "*patch channel x y z"], fluid: Tensor | None, moment: RolloutStep
) -> Float[Tensor, "2 *patch x y z"]:
    """Each cell's NMSE, averaged over the channels, and whether it counts."""
    sums = moment.errors[SURROGATE]
    scale = sums.relative(torch.full_like(sums.truth, sums.cells))[:, None, None, None]
    error = (error.cpu().double().square() * scale).nanmean(-4)
    weight = torch.ones_like(error) if fluid is None else fluid.cpu().reshape(error.shape).double()
    return torch.stack([error * weight, weight])
