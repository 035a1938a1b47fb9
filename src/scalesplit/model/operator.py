"""One network with its statistics, taking physical patches to their next state.

Both the Parent and the Child are operators; they differ in grid and settings.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn

from scalesplit.execution import ranks
from scalesplit.execution.frames import Batch, Frames, Values, upload
from scalesplit.execution.pairs import FramePairs
from scalesplit.execution.workspace import Workspace
from scalesplit.grid.patches import Patches
from scalesplit.grid.regions import Region, extent
from scalesplit.grid.symmetry import IDENTITY, Symmetry
from scalesplit.grid.tiling import abutting_layout, assemble, hann_layout
from scalesplit.hardware import LazyCompile, compilable
from scalesplit.memory import keep_freed_memory
from scalesplit.model.networks.backbone import InputSpec
from scalesplit.model.normalization import Normalization
from scalesplit.model.specification import Condition, OperatorSettings, Problem

# Prediction is compiled after this many seconds of it, about what compiling takes.
PATIENCE = 20.0


class Inputs(NamedTuple):
    """Patches in physical units, with their halo."""

    state: Batch
    # Each step's length as a multiple of the usual one.
    ratio: Float[Tensor, "patch 1 1 1 1"]
    static: Batch | None = None
    condition: Batch | None = None
    # Inputs that vary along one axis at most, each ready to be broadcast.
    profiles: tuple[Tensor, ...] = ()


class Operator(nn.Module):
    def __init__(
        self,
        problem: Problem,
        settings: OperatorSettings,
        condition: Condition | None = None,
    ) -> None:
        super().__init__()
        self.problem, self.settings, self.condition = problem, settings, condition
        self.grid, self.has_solids = problem.grid, problem.has_solids
        self.predicts_change = settings.predicts == "change"
        x, y, z = (min(size, settings.patch or size) for size in self.grid.shape)
        self.patch = x, y, z
        self.ranks = tuple(field.rank for field in problem.fields)
        self.cell_sizes = {
            axis: np.log(self.grid.cell_sizes(axis) / self.grid.spacing[axis])
            for axis in range(3)
            if self.grid.is_stretched(axis)
        }
        channels, static = len(problem.channels), len(problem.static_channels)
        self.normalization = Normalization(channels, static)
        profiles = self._profiles(Patches(np.zeros((1, 3), int), self.patch), np.ones(1))
        context = static + sum(profile.shape[1] for profile in profiles)
        x, y, z = (self.grid.periodic[a] and self.patch[a] == self.grid.shape[a] for a in range(3))
        self.wraps = x, y, z
        self.network = settings.network.build(
            InputSpec(channels, context, condition is not None, self.patch, self.wraps, self.ranks)
        )
        self.patience = LazyCompile(PATIENCE)
        keep_freed_memory()

    @property
    def device(self) -> torch.device:
        return self.normalization.peak.device

    @property
    def takes_whole_grid(self) -> bool:
        return self.patch == self.grid.shape and not self.network.halo

    def fit(self, steps: FramePairs, indices: np.ndarray) -> None:
        """Measure the statistics of the picked steps."""
        self.normalization.fit(steps, indices, self.problem.interval, self.has_solids)
        if self.network.equivariant:
            self.normalization.tie_components(self.ranks)

    def inputs(
        self,
        steps: FramePairs,
        indices: np.ndarray,
        patches: Patches,
        symmetry: Symmetry = IDENTITY,
    ) -> Inputs:
        """What the network needs to predict `patches`, one from each picked step."""
        patches = patches.grown(self.network.halo)
        ratio = self._ratio(steps, indices)
        return Inputs(
            self.cut(steps.state, steps.starts[indices], patches, symmetry),
            upload(ratio.reshape(-1, 1, 1, 1, 1), self.device),
            self.cut(steps.static, steps.trajectories[indices], patches) if steps.static else None,
            self.cut(steps.condition, indices, patches, symmetry) if steps.condition else None,
            tuple(
                upload(profile.astype(np.float32), self.device)
                for profile in self._profiles(patches, ratio)
            ),
        )

    def cut(
        self, frames: Frames, rows: np.ndarray, patches: Patches, symmetry: Symmetry = IDENTITY
    ) -> Batch:
        return symmetry.turn(
            frames.cut(rows, patches).to(self.device, non_blocking=True), self.ranks
        )

    def forward(self, inputs: Inputs) -> Batch:
        """The network's output, in normalized units and without the halo."""
        return self.network(*self._normalize(inputs))

    def core(self, inputs: Inputs) -> Inputs:
        """The fields without their halo."""
        inner = (..., *[slice(self.network.halo, -self.network.halo or None)] * 3)
        static, condition = (
            None if field is None else field[inner] for field in (inputs.static, inputs.condition)
        )
        return Inputs(inputs.state[inner], inputs.ratio, static, condition)

    def fluid(self, inputs: Inputs) -> Tensor | None:
        """Which cells are not solid; None where there are no solids."""
        return inputs.static[:, :1] < 0.5 if self.has_solids and inputs.static is not None else None

    def encode(self, following: Batch, core: Inputs) -> Batch:
        """The output that would be exactly right."""
        if self.predicts_change:
            return self.normalization.change((following - core.state) / core.ratio)
        if self.settings.predicts == "residual":
            assert core.condition is not None
            return self.normalization.state.scaled(following - core.condition)
        return self.normalization.state(following)

    def decode(self, output: Batch, core: Inputs) -> Batch:
        """The next state in physical units. Solid cells keep their values."""
        if self.predicts_change:
            following = core.state + core.ratio * self.normalization.change.inverse(output)
        elif self.settings.predicts == "residual":
            assert core.condition is not None
            following = core.condition + output * self.normalization.state.scale
        else:
            following = self.normalization.state.inverse(output)
        fluid = self.fluid(core)
        return following if fluid is None else torch.where(fluid, following, core.state)

    def filled(self, state: Tensor, static: Tensor | None) -> Tensor:
        """The state with solids at the fluid's mean, whatever the file holds in them."""
        if static is None or not self.has_solids:
            return state
        return state - self.normalization.solid_shift * static[..., :1, :, :, :]

    def predict(
        self, steps: FramePairs, index: int, region: Region, workspace: Workspace
    ) -> Values:
        """The state after step `index`, within `region`."""
        cells = workspace.tile_cells(self.network.bytes_per_cell())
        if self.network.halo:
            layout = abutting_layout(region, min(cells, math.prod(extent(region)) // ranks.count()))
        else:
            layout = hann_layout(self.grid, self.patch, self.settings.overlap, region)

        def run(patches: Patches) -> Batch:
            inputs = self.inputs(steps, np.full(len(patches), index), patches)
            with self.patience.watch(self.device, (inputs.state.shape, torch.is_grad_enabled())):
                return self(inputs)

        output = torch.zeros(steps.state.channels, *extent(region), device=self.device)
        assemble(run, layout, output, cells, ranks.share())
        ranks.add_up(output)
        core = Inputs(
            steps.state.read(steps.starts[index], region).to(self.device)[None],
            upload(self._ratio(steps, np.array([index])), self.device),
        )
        if steps.static is not None:
            static = steps.static.read(steps.trajectories[index], region)
            core = core._replace(static=static.to(self.device)[None])
        if self.settings.predicts == "residual" and steps.condition is not None:
            core = core._replace(condition=steps.condition.read(index, region)[None])
        return self.decode(output[None], core)[0]

    @compilable
    def _normalize(self, inputs: Inputs) -> tuple[Batch, Batch | None]:
        normalization = self.normalization
        parts = [normalization.state(self.filled(inputs.state, inputs.static))]
        if inputs.static is not None:
            parts.append(normalization.static(inputs.static))
        patches, _, *shape = inputs.state.shape
        parts += [profile.expand(patches, -1, *shape) for profile in inputs.profiles]
        condition = inputs.condition
        if condition is not None and self.condition == "change":
            condition = normalization.change(condition / inputs.ratio)
        elif condition is not None:
            condition = normalization.state(condition)
        return torch.cat(parts, 1), condition

    def _ratio(self, steps: FramePairs, indices: np.ndarray) -> np.ndarray:
        ratio = steps.intervals[indices] / self.problem.interval
        return (ratio if self.problem.uneven else np.ones_like(ratio)).astype(np.float32)

    def _profiles(self, patches: Patches, ratio: np.ndarray) -> list[np.ndarray]:
        kind, profiles = self.settings.network.kind, []
        for axis, size in enumerate(self.grid.shape):
            positions = patches.positions(axis)
            lines = []
            if not self.grid.periodic[axis]:
                lines.append(positions / (size - 1))
                if kind == "local":
                    lines.append(np.sign(positions - positions.clip(0, size - 1)))
            elif kind == "fourier":
                lines.append((positions - positions[:, :1]) / (patches.shape[axis] - 1))
            if axis in self.cell_sizes:
                lines.append(self.cell_sizes[axis][patches.cells(self.grid)[axis]])
            if lines:
                others = tuple(2 + other for other in range(3) if other != axis)
                profiles.append(np.expand_dims(np.stack(lines, 1), others))
        if self.problem.uneven:
            spread = math.log(self.problem.interval_range[1] / self.problem.interval_range[0])
            profiles.append(np.log(ratio).reshape(-1, 1, 1, 1, 1) / spread)
        return profiles
