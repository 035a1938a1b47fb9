"""The wind that enters a site: measuring it, and holding it during a rollout."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float

from scalesplit.errors import ScaleSplitError
from scalesplit.grid.regions import Region, side
from scalesplit.model.frames import Frames, Values
from scalesplit.wind.rollouts.options import WindOptions
from scalesplit.wind.rollouts.site import Site

# Air enters by a side if it crosses it at this share of the wind's speed, an angle of 3 degrees.
ENTERING = 0.05


@dataclass(frozen=True)
class Inflow:
    """`direction` is where the wind comes from, and `speed` is at the reference height."""

    direction: float
    speed: float
    inlets: tuple[Region, ...]
    # Each channel's mean over the inlets.
    profile: Float[np.ndarray, "channel level"]


def measure_inflow(site: Site, frame: Frames, options: WindOptions) -> Inflow:
    """Of row 0. Where no air enters, as in a periodic domain, all the sides stand in."""
    means = {
        (axis, end): level_means(site, frame, [side(site.grid.shape, axis, end)])[1][site.velocity]
        for axis in range(3)
        for end in (0, -1)
    }
    inlets = _inlets(site, means)
    around = [side(site.grid.shape, axis, end) for axis in site.horizontal for end in (0, -1)]
    profile, mean, lowest = level_means(site, frame, inlets or around)
    reference = site.bottoms[lowest] + options.reference_height
    if reference > site.levels[-1] and (options.rose or "speed" in (options.inflow or {})):
        raise ScaleSplitError(
            f"--reference-height {options.reference_height:g} lies above the top of the data."
        )
    speeds = np.linalg.norm(profile[site.velocity][list(site.horizontal)], axis=0)
    speed = float(np.interp(reference, site.levels, speeds))
    return Inflow(site.direction(mean[site.velocity], options.north), speed, inlets, profile)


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


def _inlets(site: Site, means: dict[tuple[int, int], np.ndarray]) -> tuple[Region, ...]:
    least = ENTERING * max(float(np.linalg.norm(mean)) for mean in means.values())
    return tuple(
        side(site.grid.shape, axis, end)
        for (axis, end), mean in means.items()
        if not site.grid.periodic[axis] and (-1 if end else 1) * mean[axis] > least
    )


class HeldInflow:
    """Values for the outermost cells of the sides that the wind enters by."""

    def __init__(
        self, site: Site, start: Frames, channels: Sequence[str], options: WindOptions
    ) -> None:
        given = dict(options.inflow or {})
        if unknown := given.keys() - {"speed", "direction", *channels}:
            raise ScaleSplitError(
                f"--inflow has no '{min(unknown)}'; choose from speed, direction, "
                f"{', '.join(channels)}."
            )
        components = given.keys() & set(channels[site.velocity])
        if components and given.keys() & {"speed", "direction"}:
            raise ScaleSplitError("Give --inflow a speed and direction, or components; not both.")
        if given.get("speed", 1) <= 0:
            raise ScaleSplitError("The speed in --inflow must be positive.")
        inflow = measure_inflow(site, start, options)
        if not components and not (inflow.inlets and inflow.speed):
            raise ScaleSplitError("No air enters by a side of the starting frame to be held.")
        fixed = {channels.index(name): given[name] for name in given.keys() & set(channels)}
        profile, inlets = inflow.profile.copy(), inflow.inlets
        turned = bool(components) or "direction" in given
        if "direction" in given:
            speeds = np.linalg.norm(profile[site.velocity], axis=0)
            profile[site.velocity] = np.outer(
                site.heading(given["direction"], options.north), speeds
            )
        if turned:
            wind = np.array([fixed.get(index, row.mean()) for index, row in enumerate(profile)])
            sides = [(axis, end) for axis in range(3) for end in (0, -1)]
            inlets = _inlets(site, dict.fromkeys(sides, wind[site.velocity]))
        if not inlets:
            raise ScaleSplitError("This --inflow enters by no side that is not periodic.")

        self.planes: list[tuple[Region, Values]] = []
        for region in inlets:
            before = start.read(0, region).numpy(force=True)
            values = before.copy()
            if turned:
                site.upright(values)[:] = profile[:, None, None, region[site.up]]
            if "speed" in given:
                values[site.velocity] *= given["speed"] / inflow.speed
            for index, value in fixed.items():
                values[index] = value
            values = np.where(site.solids.read(region), before, values)
            self.planes.append((region, torch.from_numpy(values)))

    def impose(self, frame: Frames) -> None:
        for region, values in self.planes:
            frame.write(0, region, values)
