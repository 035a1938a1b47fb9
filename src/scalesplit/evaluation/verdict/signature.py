"""The statistics of one frame that a long rollout is judged on, and the tolerance of each."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch

from scalesplit.data.fields import MAGNETIC_FIELD, VELOCITY, Field, channel_slices
from scalesplit.evaluation.errors import fluid_in
from scalesplit.evaluation.physics import scales, turbulence
from scalesplit.evaluation.physics.checkerboard import checkerboard
from scalesplit.evaluation.physics.gradients import BLOCK_CELLS, gradient_samples
from scalesplit.evaluation.physics.profiles import CPU, Profiler, RawMoments
from scalesplit.grid.grid import AXES
from scalesplit.grid.regions import blocks
from scalesplit.model.frames import Frames
from scalesplit.model.specification import Problem


class Topic(NamedTuple):
    """With `is_ratio`, the tolerance is a share of the value; without, of a reading's scale."""

    name: str
    tolerance: float
    is_ratio: bool = True
    # Whether too little is never wrong.
    one_sided: bool = False


ENERGY = Topic("energy", 0.1)
VARIANCE = Topic("variance", 0.2)
MEAN = Topic("mean", 0.1, is_ratio=False)
CHANGE = Topic("squared change in a step", 0.5)
SPECTRUM = Topic("spectrum", 0.2)
# The pressure's variance goes as the square of the energy, so its errors are twice as large.
SCALAR_SPECTRUM = Topic("spectrum", 0.4)
CHECKERBOARD = Topic("checkerboard", 1.0, one_sided=True)
ENSTROPHY = Topic("enstrophy", 0.2)
SKEWNESS = Topic("gradient skewness", 0.15, is_ratio=False)
FLATNESS = Topic("gradient flatness", 0.15)
MEAN_PROFILE = Topic("mean profile", 0.1, is_ratio=False)
VARIANCE_PROFILE = Topic("variance profile", 0.2)
FLUX = Topic("flux", 0.03, is_ratio=False)
# A plane that is not periodic mixes places that differ, and its slow eddies do not average out.
LOOSE = {
    topic: topic._replace(tolerance=tolerance)
    for topic, tolerance in ((MEAN_PROFILE, 0.2), (VARIANCE_PROFILE, 0.5), (FLUX, 0.3))
}
DIVERGENCE = Topic("divergence", 1.0, one_sided=True)
WALL = Topic("boundary variance", 3.0, one_sided=True)
FLUCTUATION = Topic("fluctuation of the flux", 0.5)

# Shares below which a value counts as nothing: of a spectrum's peak, of a profile's, and of a
# field's variance.
RESOLVED, FAINT, STILL = 1e-4, 0.05, 1e-6
# Scales for a skewness near zero, and for a flux between channels that hardly correlate.
LEAST_SKEWNESS, LEAST_CORRELATION = 0.2, 0.3


class Quantity(NamedTuple):
    topic: Topic
    # A field or a channel.
    subject: str
    # The name of the axis that its values lie along, if it has several.
    axis: str = ""


class Reading(NamedTuple):
    values: np.ndarray
    # For a ratio, the least value that matters; else what the tolerance is a share of.
    scale: float


Signature = dict[Quantity, Reading]


class Signer:
    """Measures frames on one grid alike, whether they are simulated or predicted."""

    def __init__(
        self, problem: Problem, first: Frames, solids: Frames | None, uses_shells: bool
    ) -> None:
        self.problem, self.solids, self.uses_shells = problem, solids, uses_shells
        self.profiler, self.fields = (
            Profiler(problem.fields, first, solids),
            channel_slices(problem.fields),
        )
        self.axes = [axis for axis in range(3) if not problem.grid.periodic[axis]]
        # Where the values lie, by the name of each axis of a quantity.
        self.places = {AXES[axis]: np.array(problem.grid.coordinates[axis]) for axis in self.axes}
        rounding = 16 * torch.finfo(problem.dtype).eps * self.profiler.offset
        self.least_variances = rounding**2 + np.finfo(float).tiny

    def measure(self, frames: Frames, before: Frames, interval: float) -> Signature:
        """`before` is the frame one step of `interval` earlier."""
        profiler = self.profiler
        moments = profiler.measure(frames, [(), *((axis,) for axis in self.axes)]).moments
        means = profiler.means(moments[()])
        variances = profiler.covariances(moments[()])[: profiler.channels]
        changes = self._changes(frames, before) / self.problem.ratio(interval) ** 2
        alternating = checkerboard(frames, self.solids)
        found: list[tuple[Quantity, float | np.ndarray, float]] = []
        # Components share a scale, so that one that is almost zero is not held to its own size.
        sizes = np.empty(profiler.channels)
        for field, channels in self.fields.items():
            least, name = self.least_variances[channels].sum(), field.name
            variance = variances[channels].sum()
            sizes[channels] = np.sqrt(max(variance, least) / len(field.channels))
            topic, half = (ENERGY, 0.5) if field.rank else (VARIANCE, 1.0)
            pattern = np.fmax.reduce(alternating[channels].sum(0))
            found += [
                (Quantity(topic, name), half * variance, least),
                (Quantity(CHANGE, name), changes[channels].sum(), STILL * variance + least),
                (Quantity(CHECKERBOARD, name), pattern, RESOLVED * variance + least),
                *self._spectra(frames, field, least),
                *self._gradients(frames, field, least),
            ]
        for channel, name in enumerate(self.problem.channels):
            found.append((Quantity(MEAN, name), means[channel], sizes[channel]))
        for axis in self.axes:
            found += self._profiles(axis, moments[axis,], sizes)
        return {key: Reading(np.atleast_1d(values), scale) for key, values, scale in found}

    def _changes(self, frames: Frames, before: Frames) -> np.ndarray:
        squares, cells = torch.zeros(frames.channels, dtype=torch.float64), 0
        for region in blocks(frames.grid.shape, BLOCK_CELLS):
            change = frames.read(0, region).cpu() - before.read(0, region).cpu()
            fluid = fluid_in(self.solids, region, CPU)
            change = change if fluid is None else torch.where(fluid, change, 0)
            squares += change.flatten(1).double().square_().sum(1)
            cells += change[0].numel() if fluid is None else int(fluid.sum())
        return (squares / cells).numpy()

    def _spectra(
        self, frames: Frames, field: Field, least: float
    ) -> Iterator[tuple[Quantity, np.ndarray, float]]:
        spectra = scales.spectra(frames, self.fields[field], self.solids, self.uses_shells)
        for direction, (wavenumbers, energy) in spectra.items():
            axis, count = "k" if direction == scales.SHELLS else f"k along {direction}", len(energy)
            if direction == scales.SHELLS:
                # Shells past the coarsest axis's last wave hold few modes, and are left out.
                count = int(np.sum(wavenumbers < 1.001 * np.pi / max(frames.grid.spacing)))
            self.places[axis], energy = wavenumbers[1:count], energy[1:count]
            floor = RESOLVED * energy.max() + least / wavenumbers[1]
            topic = SPECTRUM if field.rank else SCALAR_SPECTRUM
            yield Quantity(topic, field.name, axis), energy, floor

    def _gradients(
        self, frames: Frames, field: Field, least: float
    ) -> Iterator[tuple[Quantity, float, float]]:
        if field.rank == 1 and field.name in (VELOCITY, MAGNETIC_FIELD):
            found = turbulence.averages(gradient_samples(frames, self.fields[field], self.solids))
            floor = STILL * found.deviation**2 + least / min(frames.grid.spacing) ** 2
            yield Quantity(ENSTROPHY, field.name), found.enstrophy, floor
            # In a flow without stretching, these would be the moments of rounding errors.
            shape = 1.0 if found.deviation**2 > STILL * found.enstrophy + floor else np.nan
            scale = max(abs(found.skewness), LEAST_SKEWNESS)
            yield Quantity(SKEWNESS, field.name), shape * found.skewness, scale
            yield Quantity(FLATNESS, field.name), shape * found.flatness, 1.0
            yield Quantity(DIVERGENCE, field.name), found.divergence, RESOLVED

    def _profiles(
        self, axis: int, moments: RawMoments, sizes: np.ndarray
    ) -> Iterator[tuple[Quantity, float | np.ndarray, float]]:
        names, along = self.problem.channels, AXES[axis]
        means, covariances = self.profiler.means(moments), self.profiler.covariances(moments)
        velocity = self.fields.get(Field(VELOCITY, 1))
        mean, variance, flux = LOOSE.values() if len(self.axes) > 1 else LOOSE
        carrier = None if velocity is None else velocity.start + axis
        for (one, other), profile in zip(self.profiler.pairs, covariances, strict=True):
            peak = float(np.fmax.reduce(np.abs(profile)))
            if one == other:
                yield Quantity(mean, names[one], along), means[one], sizes[one]
                floor = FAINT * peak + RESOLVED * sizes[one] ** 2 + self.least_variances[one]
                yield Quantity(variance, names[one], along), profile, floor
                floor = RESOLVED**2 * sizes[one] ** 2 + self.least_variances[one]
                for end in (0, -1):
                    subject = f"{names[one]} at {along} = {self.places[along][end]:.6g}"
                    yield Quantity(WALL, subject), profile[end], floor
            elif carrier in (one, other):
                scale = max(peak, LEAST_CORRELATION * sizes[one] * sizes[other])
                name = names[one + other - carrier]
                yield Quantity(flux, name, along), profile, scale
                # Over all heights together, the sampling error is smaller.
                yield Quantity(flux, f"{name} along {along}"), np.nanmean(profile), scale
