"""The wind that enters a site: measuring it, and what --inflow asks to change about it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from scalesplit.errors import ScaleSplitError
from scalesplit.execution.inflows import SIDES, Vector, entering, inlet_sides
from scalesplit.execution.stores import StoredFrames
from scalesplit.grid.regions import Region, side
from scalesplit.model.frames import Frames
from scalesplit.wind.rollouts.options import WindOptions
from scalesplit.wind.rollouts.site import Site

# A wind that is turned by fewer degrees keeps its own inlets and their eddies.
SLIGHT_TURN = 1.0


@dataclass(frozen=True)
class Inflow:
    """`direction` is where the wind comes from, and `speed` is at the reference height."""

    direction: float
    speed: float
    inlets: tuple[Region, ...]
    # Each channel's mean over the inlets.
    profile: Float[np.ndarray, "channel level"]
    # The mean over all their levels; zero where there is no steady wind.
    velocity: Vector


def measure_inflow(site: Site, frame: Frames, options: WindOptions) -> Inflow:
    """Of row 0. Where no air enters, as in a periodic domain, all the sides stand in."""
    velocity, inlets = entering(frame, site.velocity, site.solids)
    around = [side(site.grid.shape, axis, end) for axis in site.horizontal for end in (0, -1)]
    profile, mean, lowest = level_means(site, frame, inlets or around)
    lowest = max(lowest, site.on_wall)
    reference = site.bottoms[lowest] + options.reference_height
    if reference > site.levels[-1] and options.needs_reference_speed:
        raise ScaleSplitError(
            f"--reference-height {options.reference_height:g} lies above the top of the data."
        )
    speeds = np.linalg.norm(profile[site.velocity][list(site.horizontal)], axis=0)
    speed = np.interp(reference, site.levels[lowest:], speeds[lowest:])
    speed *= site.wall_law(options.reference_height, np.array(lowest), options.roughness)
    direction = site.direction(velocity if velocity.any() else mean[site.velocity], options.north)
    return Inflow(direction, float(speed), inlets, profile, velocity)


def level_means(
    site: Site, frame: Frames, regions: Sequence[Region]
) -> tuple[Float[np.ndarray, "channel level"], Float[np.ndarray, " channel"], int]:
    """The air's mean on each level and over all of them, and the lowest level with any air."""
    sums, counts = np.zeros((frame.channels, len(site.levels))), np.zeros(len(site.levels))
    for region in regions:
        air, values = site.air(region), site.upright(frame.read(0, region).numpy(force=True))
        sums[:, region[site.up]] += values.sum((1, 2), dtype=np.float64, where=air)
        counts[region[site.up]] += air.sum((0, 1))
    if not (airy := counts > 0).any():
        return sums, sums[:, 0], 0
    profile = [np.interp(site.levels, site.levels[airy], row[airy] / counts[airy]) for row in sums]
    return np.array(profile), sums.sum(1) / counts.sum(), int(airy.argmax())


class InflowChange:
    """What --inflow asks of a frame whose inflow is `own`: a turn, a speed and uniform values."""

    def __init__(
        self, site: Site, own: Inflow, channels: Sequence[str], options: WindOptions
    ) -> None:
        self.site, self.own, given = site, own, dict(options.inflow or {})
        if unknown := given.keys() - {"speed", "direction", *channels}:
            raise ScaleSplitError(
                f"--inflow has no '{min(unknown)}'; choose from speed, direction, "
                f"{', '.join(channels)}."
            )
        names = channels[site.velocity]
        self.uniform = bool(given.keys() & set(names))
        if self.uniform and given.keys() & {"speed", "direction"}:
            raise ScaleSplitError("Give --inflow a speed and direction, or components; not both.")
        if not (own.velocity.any() and own.speed):
            raise ScaleSplitError("The starting frame has no steady wind for --inflow to hold.")
        self.fixed = {channels.index(name): given[name] for name in given.keys() & set(channels)}
        self.direction = given.get("direction", own.direction) % 360
        self.factor = given.get("speed", own.speed) / own.speed
        if self.uniform:
            asked = np.array([given.get(*pair) for pair in zip(names, own.velocity, strict=True)])
            level = list(site.horizontal)
            self.direction = site.direction(asked, options.north)
            self.factor = float(np.hypot(*asked[level]) / np.hypot(*own.velocity[level]))
        if not 0 < self.factor < math.inf:
            raise ScaleSplitError("The wind in --inflow must have a positive, level speed.")
        self.turn = (self.direction - own.direction + 180) % 360 - 180
        self.turns = abs(self.turn) >= SLIGHT_TURN
        # The mean velocity that is to enter.
        self.velocity = self.factor * site.turned(own.velocity, self.turn)

    def turned(self, frame: Frames) -> Frames:
        """With the whole wind turned, which is the nearest guess at the flow that is to come."""

        def load(row: int, region: Region) -> np.ndarray:
            values, span = frame.read(row, region).numpy(force=True).copy(), self.site.velocity
            values[span] = self.site.turned(values[span], self.turn)
            return values

        return StoredFrames(load, frame.grid, 1, frame.channels, frame.dtype)

    def planes(self, frame: Frames) -> list[tuple[Region, np.ndarray]]:
        """The outermost cells of the inlets, of a frame that is turned and scaled already."""
        site, inlets, planes = self.site, self.own.inlets, []
        if self.turns:
            places = inlet_sides(site.grid, dict.fromkeys(SIDES, self.velocity))
            inlets = tuple(side(site.grid.shape, *place) for place in places)
        if not inlets and (self.turns or self.fixed or self.factor == 1):
            raise ScaleSplitError("This --inflow enters by no side that is not periodic.")
        profile = level_means(site, frame, self.own.inlets or inlets)[0]
        for region in inlets:
            before = frame.read(0, region).numpy(force=True)
            values = before.copy()
            if self.turns:
                site.upright(values)[:] = profile[:, None, None, region[site.up]]
            for index, value in self.fixed.items():
                values[index] = value
            planes.append((region, np.where(site.solids.read(region), before, values)))
        return planes
