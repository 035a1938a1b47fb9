"""A linear stochastic model of what the networks' forecast leaves out.

A best estimate lacks whatever one frame cannot show: a hidden force, and the finest eddies. Step
after step, that drains a rollout. So each band of modes gets back a multiple of the forecast, and
noise of the size that was missed in training. The slow modes' noise is correlated in time.

Every coefficient is a constant: nothing here looks at how far the flow is from any level.
"""

import math
from typing import NamedTuple

import torch
from jaxtyping import Bool, Float
from torch import Tensor, nn

from scalesplit.grid.grid import Grid
from scalesplit.grid.regions import Region, extent
from scalesplit.model.closure.bands import NYQUIST, Bands, bands_of
from scalesplit.model.closure.transforms import Transforms, band_sums
from scalesplit.model.executor import Executor
from scalesplit.model.frames import Frames, HeldFrames, Values
from scalesplit.model.normalization import PerChannel, fluid_cells
from scalesplit.model.specification import Problem

ByBand = Float[Tensor, "channel band"]
Slow = Float[Tensor, "channel slow_mode"]
TINY = 1e-30
# Over the usual activity. Noise makes a place active, and so would feed on itself without a limit.
MOST_ACTIVITY = 25.0


class Step(NamedTuple):
    """Row 0 of each: where a step began, and what the networks made of it."""

    state: Frames
    forecast: Frames
    static: Frames | None


class Closure(nn.Module):
    # The units in which it works. A field's components share a scale.
    centre: PerChannel
    scale: PerChannel
    # In cycles a cell: above these, the data hold nothing.
    cutoffs: Float[Tensor, "3"]
    # A step's residual, as multiples of its forecast and, in slow means, of its change.
    bias: ByBand
    change_bias: ByBand
    # The further multiple of the forecast that long rollouts need.
    balance: ByBand
    # Of what is left of the residual, and its partial autocorrelations one and two steps back.
    deviation: ByBand
    reflections: Float[Tensor, "2 channel band"]
    # The usual mean square of a step's change. The noise's variance follows powers of it: from
    # step to step, and from place to place.
    activity: Float[Tensor, " channel"]
    exponent: Float[Tensor, " channel"]
    locality: Float[Tensor, " channel"]
    # The squared frequencies between which a field's energy is conserved; zeros for none.
    stirred: Float[Tensor, "2 channel"]
    # Whether a random step also removes a divergence that other steps leave.
    projects: Bool[Tensor, ""]
    # The share of a step's error that the frame before it explains.
    hindsight: Float[Tensor, ""]
    # Averages over the components of each field.
    pooling: Float[Tensor, "channel channel"]

    def __init__(self, problem: Problem) -> None:
        super().__init__()
        self.problem = problem
        channels = len(problem.channels)
        table = channels, Bands(problem.grid, problem.grid, (NYQUIST,) * 3).count
        self.register_buffer("centre", torch.zeros(channels, 1, 1, 1, dtype=problem.dtype))
        self.register_buffer("scale", torch.ones(channels, 1, 1, 1))
        self.register_buffer("cutoffs", torch.full((3,), NYQUIST, dtype=torch.float64))
        for name in ("bias", "change_bias", "balance", "deviation"):
            self.register_buffer(name, torch.zeros(table))
        self.register_buffer("reflections", torch.zeros(2, *table))
        self.register_buffer("activity", torch.ones(channels))
        for name in ("exponent", "locality"):
            self.register_buffer(name, torch.zeros(channels))
        self.register_buffer("stirred", torch.zeros(2, channels, dtype=torch.float64))
        self.register_buffer("projects", torch.tensor(False))
        self.register_buffer("hindsight", torch.zeros(()))
        sizes = [3**field.rank for field in problem.fields]
        pooling = torch.block_diag(*(torch.full((size, size), 1 / size) for size in sizes))
        self.register_buffer("pooling", pooling, persistent=False)

    def transforms(self, grid: Grid, executor: Executor) -> Transforms:
        bands = bands_of(grid, self.problem.grid, tuple(self.cutoffs.tolist()))
        return Transforms(bands, executor, 2 * len(self.scale))

    def pooled(self, sums: Tensor, bands: Bands) -> Tensor:
        """Over each field's components; but their means differ in kind, and stay apart."""
        pooled = self.pooling.to(sums) @ sums
        return torch.where(bands.uniform.to(sums.device), sums, pooled)

    def scaled(
        self, frames: Frames, less: Frames | None, static: Frames | None, region: Region
    ) -> Values:
        """`frames` less others, or less the centre. Solid cells are zero."""
        device = self.scale.device
        origin = self.centre if less is None else less.read(0, region).to(device)
        values = (frames.read(0, region).to(device) - origin).float()
        inverse = torch.where(self.scale > 0, self.scale, torch.inf).reciprocal()
        return self._in_fluid(values * inverse, static, region)

    def forecast(self, step: Step, region: Region) -> Values:
        return self.scaled(step.forecast, None, step.static, region)

    def slow_change(self, step: Step, transforms: Transforms) -> Slow:
        """Only means need it, beside their forecast."""
        return transforms.lowest_modes(
            lambda region: self.scaled(step.forecast, step.state, step.static, region),
            transforms.bands.corner,
        ).flatten(1)

    def compared(self, step: Step, truth: Frames, transforms: Transforms) -> Frames:
        """The modes of a step's residual, and then those of its forecast."""

        def both(region: Region) -> Values:
            residual = self.scaled(truth, step.forecast, step.static, region)
            return torch.cat([residual, self.forecast(step, region)])

        return transforms.to_modes(both)

    def explained(self, forecast: Slow, change: Slow, bands: Bands) -> Slow:
        corner = bands.of_corner.to(forecast.device)
        return self.bias[:, corner] * forecast + self.change_bias[:, corner] * change

    def recall(self, step: Step, truth: Frames, executor: Executor) -> Frames:
        """The memory after a step whose true end is known."""
        transforms = self.transforms(truth.grid, executor)
        residual, forecast = self.slow_parts(
            self.compared(step, truth, transforms), transforms.bands
        )
        explained = self.explained(forecast, self.slow_change(step, transforms), transforms.bands)
        return _memory([residual - explained], transforms.bands)

    def slow_parts(self, modes: Frames | None, bands: Bands) -> tuple[Tensor, ...]:
        """Of each field of all channels that `modes` holds."""
        if modes is None:
            return ()
        return modes.read(0, bands.corner).to(self.scale.device).flatten(1).split(len(self.scale))

    def complete(
        self, step: Step, memory: Frames | None, draws: Frames | None, executor: Executor
    ) -> tuple[Frames, Frames]:
        """The forecast with what it left out, and the next memory.

        With white noise as `draws` this is one realization, and without it the best estimate.
        """
        transforms = self.transforms(step.state.grid, executor)
        bands, device, channels = transforms.bands, self.scale.device, len(self.scale)
        corner, past = bands.of_corner.to(device), self.slow_parts(memory, bands)
        slow, unknown = self._expected(past, corner)
        if draws is None:
            modes, gain = transforms.to_modes(lambda box: self.forecast(step, box)), self.bias
        else:
            modes, size = self._with_noise(step, draws, transforms)
            (forecast, fresh), is_slow = self.slow_parts(modes, bands), bands.slow.to(device)
            deviation = self.deviation * size[:, None]
            slow = slow + (deviation * is_slow)[:, corner] * unknown.sqrt() * fresh
            # Noise that lingers would pump energy in, which the forecast has already done.
            along, whole = self.pooled(
                band_sums(forecast * torch.stack([slow, forecast]), corner, bands.count), bands
            )
            slow = slow - (along / whole.clamp(min=TINY))[:, corner] * forecast
            gain = torch.cat([self.bias + self.balance, deviation * ~is_slow])
        added = slow + self.change_bias[:, corner] * self.slow_change(step, transforms)
        added = added.view(-1, *extent(bands.corner))

        def weighted(region: Region) -> Values:
            own = transforms.pencils.read(modes, region)
            own = own * gain.index_select(1, bands.of(region).to(device)).view_as(own)
            own = own if draws is None else own[:channels].add_(own[channels:])
            part = added[:, *region]
            own[:, *map(slice, part.shape[1:])] += part
            return own

        def completed(values: Values, region: Region) -> Values:
            values = self._in_fluid(values * self.scale, step.static, region)
            return step.forecast.read(0, region).to(device) + values

        return transforms.to_cells(weighted, completed), _memory([slow, *past[:1]], bands)

    def local_activity(self, step: Step, region: Region) -> Values:
        """The square of the forecast change, over each field's components."""
        squares = self.scaled(step.forecast, step.state, step.static, region).square_()
        return (self.pooling @ squares.flatten(1)).view_as(squares)

    def _expected(self, past: tuple[Tensor, ...], corner: Tensor) -> tuple[Slow, Slow]:
        """By Levinson's recursion: the next slow residual, and the share that stays unknown."""
        first, second = self.reflections[:, :, corner]
        if not past:
            return torch.zeros_like(first), torch.ones_like(first)
        if len(past) == 1:
            return first * past[0], 1 - first**2
        return first * (1 - second) * past[0] + second * past[1], (1 - first**2) * (1 - second**2)

    def _with_noise(
        self, step: Step, draws: Frames, transforms: Transforms
    ) -> tuple[Frames, Float[Tensor, " channel"]]:
        """The modes of the forecast and of noise that is loud where the flow changes fast.

        Also a factor for each channel's noise, which depends on the whole field.
        """
        usual, power = (each[:, None, None, None] for each in (self.activity, self.locality / 2))
        sums = []

        def both(region: Region) -> Values:
            activity = self.local_activity(step, region).div_(usual)
            total = activity.sum((2, 3))
            loudness = activity.clamp_(TINY, MOST_ACTIVITY).log_().mul_(power).exp_()
            squares = torch.linalg.vector_norm(loudness, dim=(2, 3)).square()
            sums.append(torch.stack([total, squares]).double().sum(2))
            noise = loudness.mul_(draws.read(0, region).to(loudness.device))
            return torch.cat([self.forecast(step, region), noise])

        modes = transforms.to_modes(both)
        means = torch.stack(sums).sum(0) / math.prod(transforms.grid.shape)
        activity, variance = means.float().clamp(min=TINY)
        return modes, (activity**self.exponent / variance).sqrt()

    def _in_fluid(self, values: Values, static: Frames | None, region: Region) -> Values:
        if static is None or not self.problem.has_solids:
            return values
        return torch.where(fluid_cells(static.read(0, region).to(values.device)), values, 0)


def _memory(residuals: list[Tensor], bands: Bands) -> Frames:
    """The latest steps' slow residuals as channels, the newest first."""
    shape = extent(bands.corner)
    return HeldFrames(torch.cat(residuals).view(1, -1, *shape), Grid.uniform(shape))
