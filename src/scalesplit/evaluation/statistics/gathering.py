"""Gathering a flow's statistics frame by frame. No frame is kept."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from scalesplit.data.fields import Field, channel_slices
from scalesplit.errors import ScaleSplitError
from scalesplit.evaluation.physics import scales, turbulence
from scalesplit.evaluation.physics.gradients import gradient_samples
from scalesplit.evaluation.physics.profiles import Kept, Profiled, Profiler
from scalesplit.evaluation.statistics import densities
from scalesplit.evaluation.statistics.sampling import BATCHES, TimeAverage
from scalesplit.grid.grid import Grid
from scalesplit.grid.regions import whole
from scalesplit.memory import MIB
from scalesplit.model.frames import Frames

# Takes a (channel, x, y, z) frame in physical units, and returns a number or an array.
UserFunction = Callable[[np.ndarray], ArrayLike]

# Samples of more numbers than this are kept in fewer batches.
LARGE_SAMPLE, FEW_BATCHES = 2**14, 16
# Unasked, a profile averages over more axes rather than take more than this.
PROFILE_BYTES = 512 * MIB


def profile_bytes(grid: Grid, kept: Kept, profiler: Profiler) -> int:
    """The batches, and as much again for one sample's work and for the result."""
    size = (profiler.channels + len(profiler.pairs)) * math.prod(grid.shape[axis] for axis in kept)
    return 2 * 8 * size * _batches(size)


def usual_profile(grid: Grid, profiler: Profiler) -> Kept:
    """The axes that are not periodic, or the last of them that fit."""
    kept = tuple(axis for axis in range(3) if not grid.periodic[axis])
    while profile_bytes(grid, kept, profiler) > 2 * PROFILE_BYTES and len(kept) > 1:
        kept = kept[1:]
    return kept


def _batches(size: int) -> int:
    return FEW_BATCHES if size > LARGE_SAMPLE else BATCHES


@dataclass
class FlowStatistics:
    """All that changes is in `averages` and `scales`, which a checkpoint stores."""

    grid: Grid
    fields: Sequence[Field]
    profiler: Profiler
    kept: Kept
    uses_shells: bool
    # Spectra, gradients and densities cost the most, and are taken of every so many frames.
    every: int = 1
    functions: Mapping[str, UserFunction] = field(default_factory=dict)
    averages: dict[str, TimeAverage] = field(default_factory=dict)
    # What samples are measured from or in, which the first frames decide.
    scales: dict[str, np.ndarray] = field(default_factory=dict)

    @property
    def count(self) -> int:
        return self.averages["moments"].count if self.averages else 0

    @property
    def vectors(self) -> dict[str, slice]:
        return {
            one.name: part for one, part in channel_slices(self.fields).items() if one.rank == 1
        }

    def add(self, members: Sequence[Frames], name: str) -> None:
        """The members of an ensemble at one time, whose mean is one sample."""
        profiles = tuple(dict.fromkeys([(), self.kept]))
        measured = [self.profiler.measure(frames, profiles) for frames in members]
        reach = np.max([one.reach for one in measured], 0)
        if not np.isfinite(reach).all():
            raise ScaleSplitError(f"{name} holds NaN or infinite values.")
        if detailed := self.count % self.every == 0:
            self._widen_bins(reach)
        total: dict[str, np.ndarray] = {}
        for frames, profiled in zip(members, measured, strict=True):
            sample = self._moments(profiled) | self._own(frames)
            for key, values in (sample | (self._details(frames) if detailed else {})).items():
                total[key] = total[key] + values if key in total else values
        for key, values in total.items():
            average = self.averages.setdefault(key, TimeAverage(_batches(values.size)))
            average.add(values / len(members) if members[1:] else values)

    def _moments(self, profiled: Profiled) -> dict[str, np.ndarray]:
        moments = profiled.moments[()]
        covariances = self._with_square("covariance", self.profiler.covariances(moments))
        sample = {"moments": moments, "covariance": covariances}
        return sample | ({"profile": profiled.moments[self.kept]} if self.kept else {})

    def _details(self, frames: Frames) -> dict[str, np.ndarray]:
        solids = self.profiler.solids
        sample = {"pdf": densities.volume_shares(frames, self.profiler, self.scales["half_range"])}
        by_field = [
            scales.spectra(frames, channels, solids, self.uses_shells)
            for channels in channel_slices(self.fields).values()
        ]
        for direction, spectrum in by_field[0].items():
            self.scales[f"wavenumbers:{direction}"] = spectrum.wavenumbers
            sample[f"spectrum:{direction}"] = np.stack([one[direction].energy for one in by_field])
        if gradients := [
            turbulence.raw_averages(gradient_samples(frames, channels, solids))
            for channels in self.vectors.values()
        ]:
            sample["gradients"] = np.stack(gradients, 1)
        return sample

    def _own(self, frames: Frames) -> dict[str, np.ndarray]:
        sample = {}
        for name, function in self.functions.items():
            # A copy, since the rollout goes on from the original.
            result = function(frames.read(0, whole(self.grid.shape)).numpy(force=True).copy())
            values, key = np.asarray(result), f"function:{name}"
            if (
                values.dtype.kind not in "biuf"
                or self.scales.get(key, values).shape != values.shape
            ):
                raise ScaleSplitError(
                    f"The function '{name}' must return a real number, or arrays of one shape."
                )
            sample[key] = self._with_square(key, values.astype(np.float64))
        return sample

    def _with_square(self, key: str, values: np.ndarray) -> np.ndarray:
        """Measured from the first sample, so that the variance over time keeps its digits."""
        values = values - self.scales.setdefault(key, np.nan_to_num(values, posinf=0, neginf=0))
        return np.stack([values, values**2])

    def _widen_bins(self, reach: np.ndarray) -> None:
        needed = densities.half_ranges(reach, self.profiler.offset)
        present = self.scales.setdefault("half_range", needed)
        if (needed > present).any():
            self.scales["half_range"] = wider = np.maximum(needed, present)
            pdf = self.averages["pdf"]
            pdf.sums = [densities.widened(shares, wider / present) for shares in pdf.sums]
