"""Which other winds a model can answer for."""

import numpy as np

from scalesplit.data.dataset import Dataset
from scalesplit.data.naming import plain
from scalesplit.execution import inflows
from scalesplit.execution.inflows import SPEED_TOLERANCE, Vector, Vectors
from scalesplit.execution.limits import Limits
from scalesplit.model.split import SplitModel
from scalesplit.wind.climate.comfort import Climate
from scalesplit.wind.climate.sectors import angle_between
from scalesplit.wind.rollouts.inflow import InflowChange
from scalesplit.wind.rollouts.options import WindOptions
from scalesplit.wind.rollouts.similarity import OF_THE_WIND, obstacle
from scalesplit.wind.rollouts.site import Site

# How far the mean wind of the whole domain may stray from the one that it was given: in degrees,
# and as a share of its speed.
MOST_VEERING, MOST_SLACKENING = 7.5, 0.1
# How far a uniform inflow may lie from the data's profile, as a share of the wind's speed.
PROFILE_TOLERANCE = 0.15


class InflowLimits:
    """`learned` is None if neither the run nor any data show the training frames' inflows."""

    def __init__(
        self,
        model: SplitModel,
        data: Dataset,
        learned: Vectors | None,
        limits: Limits,
        options: WindOptions,
    ) -> None:
        self.model, self.data, self.learned = model, data, learned
        self.limits, self.north = limits, options.north
        varied = model.problem.varied
        self.varied_physics = [name for name in varied if not OF_THE_WIND.fullmatch(plain(name))]

    def covers(self, velocity: Vector) -> bool:
        return self.learned is None or inflows.covers_direction(self.learned, velocity)

    def admit(self, change: InflowChange) -> bool:
        """Hold a change against the limits. True if its speed is to come from similarity."""
        learned = change.own.velocity[None] if self.learned is None else self.learned
        if change.turns and not inflows.covers_direction(learned, change.velocity):
            self.limits.exceed(
                f"Wind from {change.direction:.0f}° is outside the trained range: "
                f"{self._directions(change.site)}."
            )
        self._require_usual_values(change)
        why = obstacle(self.model, self.data)
        similar = why is None or _is_near(change.factor)
        direct = not similar and inflows.covers_speed(learned, change.velocity)
        if not (similar or direct):
            scale = change.own.speed / np.linalg.norm(change.own.velocity)
            speeds = scale * np.linalg.norm(learned, axis=1)
            span = dict.fromkeys(f"{speed:.2g}" for speed in (speeds.min(), speeds.max()))
            self.limits.exceed(
                f"The model learned a wind of {' to '.join(span)} m/s, not "
                f"{change.factor * change.own.speed:.3g}, and its flow cannot be scaled: {why}."
            )
        problem = self.model.problem
        told = [*(field.name for field in problem.forcing), *problem.varied]
        told = [name for name in told if name not in self.varied_physics]
        if told and (direct or abs(change.turn) > inflows.ANGLE_TOLERANCE):
            self.limits.exceed(
                f"The model is also told its wind through '{told[0]}', which --inflow leaves as "
                "it is; start from a frame that has the wind that you want."
            )
        return not direct

    def require_followed(self, site: Site, first: Vector, now: Vector, *, in_speed: bool) -> None:
        """A model may drift back to the wind that it knows best, whatever enters."""
        veered = angle_between(site.direction(first, 0), site.direction(now, 0)) > MOST_VEERING
        slackened = abs(np.linalg.norm(now) / np.linalg.norm(first) - 1) > MOST_SLACKENING
        if veered or (slackened and in_speed):
            self.limits.exceed(
                "The model does not keep the wind of --inflow: its mean flow drifts to another "
                f"{'direction' if veered else 'speed'}. Train it on winds nearer to this one."
            )

    def _require_usual_values(self, change: InflowChange) -> None:
        site, own = change.site, change.own
        if change.uniform:
            profile = change.factor * site.turned(own.profile[site.velocity], change.turn)
            misfit = [
                profile[index - site.velocity.start] - value
                for index, value in change.fixed.items()
                if site.velocity.start <= index < site.velocity.stop
            ]
            allowed = PROFILE_TOLERANCE * np.linalg.norm(change.velocity)
            if np.linalg.norm(misfit, axis=0).mean() > allowed:
                self.limits.exceed(
                    "The model learned an inflow with another profile than this uniform one; "
                    "--inflow speed=VALUE,direction=DEGREES keeps the profile."
                )
        (lowest, highest), (_, spread) = self.model.envelope.cpu().numpy()
        for index, value in change.fixed.items():
            usual = [lowest[index], highest[index], own.profile[index].mean()]
            low, high = min(usual) - spread[index] / 2, max(usual) + spread[index] / 2
            if not (site.velocity.start <= index < site.velocity.stop or low <= value <= high):
                self.limits.exceed(
                    f"--inflow has {self.model.channels[index]} = {value:.6g}, but the model "
                    f"learned about {low:.6g} to {high:.6g}."
                )

    def _directions(self, site: Site) -> str:
        if self.learned is None:
            return "the run does not record it, and its training data are not where it read them"
        found = {
            5 * round(site.direction(velocity, self.north) / 5) % 360
            for velocity in inflows.directions(self.learned)
        }
        listed = ", ".join(f"{direction}°" for direction in sorted(found))
        return f"the model learned {f'wind from about {listed}' if found else 'no steady wind'}"


def require_scalable(model: SplitModel, data: Dataset, climate: Climate, limits: Limits) -> None:
    """A rose with speeds scales each wind's map to all of them."""
    others = any(
        sector.has_speeds
        and not (
            sector.speeds
            and sector.weibull is None
            and all(_is_near(speed / wind.speed) for speed in sector.speeds if wind.speed)
        )
        for wind, sectors in zip(climate.inflows, climate.sectors, strict=True)
        for sector in sectors
    )
    if others and (why := obstacle(model, data)):
        limits.exceed(
            "The wind rose has other speeds than the simulated wind, and this flow cannot be "
            f"scaled to them: {why}. A rose of directions and frequencies alone needs no scaling."
        )


def _is_near(factor: float) -> bool:
    return 1 / (1 + SPEED_TOLERANCE) <= factor <= 1 + SPEED_TOLERANCE
