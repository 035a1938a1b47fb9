"""Flow statistics of the simulation and the surrogate along one rollout."""

import math
from collections import defaultdict

from scalesplit.data.fields import MAGNETIC_FIELD, VELOCITY, channel_slices
from scalesplit.evaluation.driver import ERROR, SIMULATION, SURROGATE, RolloutStep
from scalesplit.evaluation.errors import Difference
from scalesplit.evaluation.physics import scales, turbulence
from scalesplit.evaluation.physics.gradients import gradient_samples
from scalesplit.grid.grid import AXES
from scalesplit.memory import Budget
from scalesplit.model.frames import Frames
from scalesplit.model.specification import Problem

# Averages are taken at about this many steps.
AVERAGED_STEPS = 15


class Physics:
    """Keeps curves only, never a frame. Sources are SIMULATION, SURROGATE and ERROR."""

    def __init__(self, problem: Problem, compared: int, budget: Budget) -> None:
        """The rollout has `compared` steps."""
        grid = problem.grid
        self.vectors = {
            field.name: channels
            for field, channels in channel_slices(problem.fields).items()
            if field.rank == 1 and field.name in (VELOCITY, MAGNETIC_FIELD)
        }
        self.axes = scales.even_axes(grid)
        needed = scales.shell_bytes(grid, problem.dtype, problem.has_solids)
        self.suits_shells = needed > 0
        self.uses_shells = self.suits_shells and 1.5 * needed <= budget.spare
        # The memory that held frames must leave free.
        self.reserve = needed * self.uses_shells
        self.detailed_steps = sorted({1, compared})
        self._averaged_steps = {1, *range(compared, 0, -math.ceil(compared / AVERAGED_STEPS))}
        # By (field, source), then step.
        self.averages: dict[tuple[str, str], dict[int, turbulence.Averages]] = defaultdict(dict)
        # By (field, SHELLS or an axis's name, step), then source.
        self.spectra: dict[tuple[str, str, int], dict[str, scales.Spectrum]] = defaultdict(dict)
        # Of the velocity: by (axis's name, step) or by step, then source.
        self.structure: dict[tuple[str, int], dict[str, scales.StructureFunctions]]
        self.structure = defaultdict(dict)
        self.densities: dict[int, dict[str, turbulence.Densities]] = defaultdict(dict)

    def add(self, moment: RolloutStep) -> None:
        step, solids = moment.step, moment.solids
        candidates = {SIMULATION: moment.truth, SURROGATE: moment.predictions.get(SURROGATE)}
        sources = {source: frames for source, frames in candidates.items() if frames is not None}
        for field, channels in self.vectors.items():
            for source, frames in sources.items():
                if step in self._averaged_steps:
                    samples = gradient_samples(frames, channels, solids)
                    self.averages[field, source][step] = turbulence.averages(samples)
                if step in self.detailed_steps:
                    self._add_spectra(field, source, frames, moment)
                if step in self.detailed_steps and field == VELOCITY:
                    self._add_details(source, frames, moment)
            if step in self.detailed_steps and len(sources) == 2:
                error = Difference(sources[SURROGATE], sources[SIMULATION])
                self._add_spectra(field, ERROR, error, moment)

    def _add_spectra(self, field: str, source: str, frames: Frames, moment: RolloutStep) -> None:
        spectra = scales.spectra(frames, self.vectors[field], moment.solids, self.uses_shells)
        for direction, spectrum in spectra.items():
            self.spectra[field, direction, moment.step][source] = spectrum

    def _add_details(self, source: str, frames: Frames, moment: RolloutStep) -> None:
        channels, step = self.vectors[VELOCITY], moment.step
        for axis in self.axes:
            functions = scales.structure_functions(frames, channels, moment.solids, axis)
            self.structure[AXES[axis], step][source] = functions
        reference = self.averages[VELOCITY, SIMULATION][step]
        if reference.deviation > 0 and reference.enstrophy > 0:
            samples = gradient_samples(frames, channels, moment.solids)
            self.densities[step][source] = turbulence.densities(samples, reference)
