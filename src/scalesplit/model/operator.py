"""One network with its statistics, taking physical patches to their next state.

Both the Parent and the Child are operators; they differ in grid and settings.
"""

import copy
import dataclasses
import math
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from scalesplit.errors import ScaleSplitError
from scalesplit.grid.grid import AXES, Grid
from scalesplit.grid.patches import Patches
from scalesplit.grid.regions import Region, extent
from scalesplit.grid.symmetry import IDENTITY, Symmetry
from scalesplit.grid.tiling import abutting_layout, assemble, hann_layout
from scalesplit.hardware import compilable
from scalesplit.model.coordinates import coordinate_features, edges_of
from scalesplit.model.executor import Executor
from scalesplit.model.frames import Batch, Frames, Rows, Values, upload
from scalesplit.model.inputs import INPUTS, Inputs
from scalesplit.model.networks.backbone import InputSpec
from scalesplit.model.normalization import Normalization, fluid_cells
from scalesplit.model.specification import Condition, OperatorSettings, Problem

# What turns the network's output into the next state.
_DECODED_FROM = ("state", "interval", "static", "condition")


class Operator(nn.Module):
    def __init__(
        self,
        problem: Problem,
        settings: OperatorSettings,
        input_ranks: Mapping[str, tuple[int, ...]],
        condition: Condition | None = None,
    ) -> None:
        super().__init__()
        self.problem, self.settings, self.condition = problem, settings, condition
        self.input_ranks, self.ranks = dict(input_ranks), input_ranks["state"]
        self.predicts_change = settings.predicts == "change"
        self.normalization = Normalization(problem)
        self.spec = self._spec()
        self.network = settings.network.build(self.spec)

    @property
    def grid(self) -> Grid:
        return self.problem.grid

    @property
    def patch(self) -> tuple[int, int, int]:
        return self.spec.patch

    @property
    def device(self) -> torch.device:
        return self.normalization.peak.device

    @property
    def takes_whole_grid(self) -> bool:
        return self.patch == self.grid.shape and not self.network.halo

    def on(self, grid: Grid) -> "Operator":
        """The same weights, not copies, on another extent with the same cells."""
        twin = copy.copy(self)
        twin._modules = self._modules.copy()
        twin.problem = self.problem.model_copy(update={"grid": grid})
        twin.spec = dataclasses.replace(twin._spec(), trained_patch=self.spec.trained_patch)
        if twin.spec != self.spec and not self.network.halo:
            if not self.settings.network.takes_any_extent:
                raise ScaleSplitError(
                    f"This model's {self.settings.network.kind} network is tied to its grid; "
                    "the default recipe's models run on any extent."
                )
            with torch.random.fork_rng(devices=[]):
                twin.network = self.settings.network.build(twin.spec).to(self.device)
            twin.network.load_state_dict(self.network.state_dict(keep_vars=True), assign=True)
            twin.network.dtype = self.network.dtype
        return twin

    def cut(
        self,
        sources: Mapping[str, Frames],
        rows: Rows,
        patches: Patches,
        symmetry: Symmetry = IDENTITY,
    ) -> Inputs:
        """What the network needs to predict `patches`, one from each row, with their halo."""
        whole = self._spans(patches)
        patches = patches.grown(self._halos(whole))
        inputs: Inputs = {
            name: self.turned(frames.cut(rows, patches), symmetry, name)
            for name, frames in sources.items()
        }
        # A symmetry maps the grid onto itself, so the turned patch has a place on the same grid.
        places = symmetry.turn_patches(patches, self.grid)
        features = coordinate_features(self.grid, places, self.settings)
        inputs |= {axis: upload(values, self.device) for axis, values in features.items()}
        if self.network.narrow_halo is not None:
            inputs["edges"] = edges_of(self.grid, places, whole, self.device)
        return inputs

    def turned(self, values: Batch, symmetry: Symmetry, name: str = "state") -> Batch:
        ranks = self.ranks if name == "condition" else self.input_ranks.get(name, (0,))
        return symmetry.turn(values.to(self.device, non_blocking=True), ranks)

    def forward(self, inputs: Inputs) -> Batch:
        """The network's output, in normalized units and without the halo."""
        edges = [inputs["edges"]] if "edges" in inputs else []
        return self.network(*self._normalize(inputs), *edges)

    def core(self, inputs: Inputs) -> Inputs:
        """The fields that `encode` and `decode` need, without their halo."""
        halos = self._halos(inputs["edges"].whole if "edges" in inputs else (False,) * 3)
        inner = (..., *(slice(halo, -halo or None) for halo in halos))
        return {
            name: inputs[name] if name == "interval" else inputs[name][inner]
            for name in _DECODED_FROM
            if name in inputs
        }

    def fluid(self, inputs: Inputs) -> Tensor | None:
        """Which cells are not solid; None where there are no solids."""
        return fluid_cells(inputs["static"]) if self.problem.has_solids else None

    def encode(self, following: Batch, core: Inputs) -> Batch:
        """The output that would be exactly right."""
        if self.predicts_change:
            return self.normalization.change((following - core["state"]) / core["interval"])
        if self.settings.predicts == "residual":
            return self.normalization.state.scaled(following - core["condition"])
        return self.normalization.state(following)

    def decode(self, output: Batch, core: Inputs) -> Batch:
        """The next state in physical units. Solid cells keep their values."""
        state = core["state"]
        if self.predicts_change:
            following = state + core["interval"] * self.normalization.change.inverse(output)
        elif self.settings.predicts == "residual":
            following = core["condition"] + output * self.normalization.state.scale
        else:
            following = self.normalization.state.inverse(output)
        fluid = self.fluid(core)
        return following if fluid is None else torch.where(fluid, following, state)

    def predict(
        self, sources: Mapping[str, Frames], row: int, region: Region, executor: Executor
    ) -> Values:
        """The state that follows a row of `sources`, within `region`."""
        network, cells = self.network, executor.tile_cells(self.network.bytes_per_cell())
        if network.halo:
            most = min(cells, math.prod(extent(region)) // executor.share.step)
            layout = abutting_layout(region, most, self.settings.network.fold)
        else:
            layout = hann_layout(self.grid, self.patch, self.settings.overlap, region)

        def run(patches: Patches) -> Batch:
            return self(self.cut(sources, np.full(len(patches), row), patches))

        with network.exactly():
            output = assemble(run, layout, extent(region), cells, executor.share)
        if output is None:
            output = torch.zeros(self.spec.channels, *extent(region), device=self.device)
        executor.add_up(output)
        needed = set(_DECODED_FROM) - {"condition" * (self.settings.predicts != "residual")}
        core = {
            name: frames.read(row, region).to(self.device)[None]
            for name, frames in sources.items()
            if name in needed
        }
        return self.decode(output[None], core)[0]

    def _spans(self, patches: Patches) -> tuple[bool, bool, bool]:
        """The axes along which the patches are the whole domain, so that a narrow halo will do."""
        fold = self.settings.network.fold
        x, y, z = (
            self.network.narrow_halo is not None
            and (side == size if periodic else side == size + -size % fold)
            for side, size, periodic in zip(
                patches.shape, self.grid.shape, self.grid.periodic, strict=True
            )
        )
        return x, y, z

    def _halos(self, whole: tuple[bool, ...]) -> list[int]:
        return [self.network.narrow_halo or 0 if spans else self.network.halo for spans in whole]

    def _spec(self) -> InputSpec:
        grid = self.grid
        x, y, z = (
            self.settings.network.patch_side(size, self.settings.patch) for size in grid.shape
        )
        patch = x, y, z
        features = coordinate_features(grid, Patches(np.zeros((1, 3), int), patch), self.settings)
        inputs = sum(3**rank for ranks in self.input_ranks.values() for rank in ranks)
        channels = len(self.problem.channels)
        context = inputs - channels + sum(values.shape[1] for values in features.values())
        x, y, z = (grid.periodic[a] and patch[a] == grid.shape[a] for a in range(3))
        conditioned = self.condition is not None
        return InputSpec(channels, context, conditioned, patch, (x, y, z), self.ranks, patch)

    @compilable
    def _normalize(self, inputs: Inputs) -> tuple[Batch, Batch | None]:
        normalization = self.normalization
        parts = [
            INPUTS[name].normalize(inputs, normalization, self.problem) for name in self.input_ranks
        ]
        after_static = 1 + ("static" in self.input_ranks)
        parts[after_static:after_static] = [inputs[axis] for axis in AXES if axis in inputs]
        patches, _, *shape = inputs["state"].shape
        parts = [part.expand(patches, -1, *shape) for part in parts]
        condition = inputs.get("condition")
        if condition is not None and self.condition == "change":
            condition = normalization.change(condition / inputs["interval"])
        elif condition is not None:
            condition = normalization.state(condition)
        return torch.cat(parts, 1) if len(parts) > 1 else parts[0], condition
