"""Refusing questions that a model was not taught, unless the user means to extrapolate."""

import math
from collections.abc import Collection, Mapping
from numbers import Real

import torch

from scalesplit.data.fields import channel_names
from scalesplit.errors import DivergedError, ScaleSplitError
from scalesplit.execution.moments import Moments
from scalesplit.model.frames import Frames, Values
from scalesplit.model.specification import INTERVAL_TOLERANCE, Problem
from scalesplit.model.split import SplitModel

# How far past the shortest and longest training interval an uneven model may be used.
INTERVAL_MARGIN = 1.25
# A starting state may vary this many times more, or less, than any training frame did. Its mean
# may lie so many of the largest spread outside the training frames' means.
STRONGER, CALMER, SHIFTED = 2.0, 3.0, 2.0
# A rollout has diverged once it lies this many times farther from the mean than any training value.
DIVERGENCE_FACTOR = 20
# Parameters are often typed, or stored, with few digits.
PARAMETER_TOLERANCE = 1e-4


class Limits:
    """With `extrapolate`, what would be refused is listed in `exceeded`, which outputs record."""

    def __init__(self, extrapolate: bool = False) -> None:
        self.extrapolate = extrapolate
        self.exceeded: list[str] = []

    def exceed(self, problem: str) -> None:
        if not self.extrapolate:
            raise ScaleSplitError(
                f"{problem} If you mean to extrapolate, pass --extrapolate (extrapolate=True)."
            )
        if problem not in self.exceeded:
            self.exceeded.append(problem)

    def require_interval(self, problem: Problem, interval: float, name: str) -> None:
        if not (isinstance(interval, Real) and 0 < interval < math.inf):
            raise ScaleSplitError(f"{name} needs a positive time step, not {interval!r}.")
        if mismatch := interval_mismatch(problem, interval, name):
            self.exceed(mismatch)

    def require_parameters(
        self, problem: Problem, values: Mapping[str, float], typed: Collection[str], name: str
    ) -> None:
        """A file may hold numbers that the model never heard of, but a `typed` one is a slip."""
        known = ", ".join(problem.parameters) or "none"
        if unknown := sorted(set(typed) - set(problem.parameters)):
            raise ScaleSplitError(f"The model has no parameter '{unknown[0]}'; it knows {known}.")
        for parameter, (low, high) in problem.parameters.items():
            learned = f"{low:.6g} to {high:.6g}" if low < high else f"{low:.6g} alone"
            if parameter not in values:
                if low < high:
                    raise ScaleSplitError(
                        f"{name} lacks the parameter '{parameter}', which the model learned from "
                        f"{learned}; give it as --parameter {parameter}=VALUE (parameters=)."
                    )
                continue
            value = values[parameter]
            if not math.isfinite(value) or value <= 0 < low < high:
                raise ScaleSplitError(f"The parameter '{parameter}' cannot be {value}.")
            slack = PARAMETER_TOLERANCE * abs(value)
            if not low - slack <= value <= high + slack:
                source = "You asked for" if parameter in typed else f"{name} has"
                self.exceed(f"{source} {parameter} = {value:.6g}, but the model learned {learned}.")

    def require_state(
        self, model: SplitModel, state: Frames, static: Frames | None, name: str
    ) -> None:
        solids = static if model.problem.has_solids else None
        means, spreads = Moments.of(state, 0, solids).mean_and_spread()
        if not means.isfinite().all():
            raise ScaleSplitError(f"{name} holds NaN or infinite values.")
        (lowest, highest), (calmest, strongest) = model.envelope.cpu()
        rounding = 16 * torch.finfo(model.problem.dtype).eps * means.abs()
        margin = SHIFTED * strongest + rounding
        odd_spread = (spreads > STRONGER * strongest + rounding) | (spreads < calmest / CALMER)
        odd_mean = (means < lowest - margin) | (means > highest + margin)
        for what, odd, values, low, high in (
            ("standard deviation", odd_spread, spreads, calmest, strongest),
            ("mean", odd_mean, means, lowest, highest),
        ):
            if odd.any():
                index = int(odd.int().argmax())
                return self.exceed(
                    f"{name} is far outside the training data: the {what} of "
                    f"{model.channels[index]} is {values[index]:.4g}, where training had "
                    f"{low[index]:.4g} to {high[index]:.4g}."
                )
        return None

    def checked_forcing(self, model: SplitModel, forcing: Frames, step: int) -> Frames:
        normalization = model.operators[-1].normalization
        mean, peak = normalization.forcing.mean.cpu(), normalization.forcing_peak.cpu()
        farthest = Moments.of(forcing, 0).farthest_from(mean.flatten())
        if not farthest.isfinite().all():
            raise ScaleSplitError(f"The forcing at step {step} holds NaN or infinite values.")
        rounding = 16 * torch.finfo(forcing.dtype).eps * mean.abs()
        if (odd := (farthest > STRONGER * peak + rounding).flatten()).any():
            name = channel_names(model.problem.forcing)[int(odd.int().argmax())]
            self.exceed(f"The forcing {name} lies far outside the values that training had.")
        return forcing

    def require_geometry(self, model: SplitModel, digest: str, name: str) -> None:
        """One layout teaches a model nothing about what moving a building does."""
        seen = set(model.specification.provenance.seen_geometries)
        if len(seen) == 1 and digest not in seen:
            self.exceed(
                f"{name} has other buildings than the one layout that the model learned from; "
                "train it on several layouts."
            )


def interval_mismatch(problem: Problem, interval: float, name: str) -> str | None:
    shortest, longest = problem.interval_range
    margin = INTERVAL_MARGIN if problem.uneven else 1 + 2 * INTERVAL_TOLERANCE
    if shortest / margin <= interval <= longest * margin:
        return None
    learned = f"{shortest:.4g} to {longest:.4g}" if problem.uneven else f"{problem.interval:.4g}"
    return f"{name} has a time step of {interval:.4g}, but the model learned {learned}."


def require_bounded(model: SplitModel, values: Values, step: int) -> None:
    """Raise `DivergedError` for a frame that has blown up."""
    lowest, highest = values.amin((1, 2, 3)).cpu(), values.amax((1, 2, 3)).cpu()
    bounded = (highest - lowest).isfinite()
    for operator in model.operators[-1:]:
        mean = operator.normalization.state.mean.flatten().cpu()
        # The mean's own size enters for constant channels, which have no range but do round.
        rounding = 1000 * torch.finfo(values.dtype).eps * mean.abs()
        limit = DIVERGENCE_FACTOR * operator.normalization.peak.flatten().cpu() + rounding
        bounded &= (highest - mean <= limit) & (mean - lowest <= limit)
    if not bounded.all():
        channel = model.channels[int(bounded.int().argmin())]
        raise DivergedError(
            f"The rollout diverged at step {step}: {channel} is far outside the training data."
        )
